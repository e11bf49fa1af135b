"""Which of the true objects, such as lesions or nuclei, were found, and which marked ones are false."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Indices
from voxlearn.algorithms.volumes.boxes import bounding_box
from voxlearn.algorithms.volumes.regions import connected_pieces, piece_sizes
from voxlearn.images.image import Image
from voxlearn.images.region_table import detection_scores, size_unit
from voxlearn.runtime.checks import check_amount
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import warn
from voxlearn.runtime.results import Row

Overlap = float | Literal["lesion"]

_BYTES_A_VOXEL = 16
_LEAST_LESION = 3  # voxels
_MARKED_PART = 10  # a lesion is found if one part in so many is marked
_FEWEST_NUMBERED = 8  # fewer labels could be classes
_GOOD_DICE, _MANY_MISSED = 0.5, 3


@dataclass(frozen=True, eq=False)
class Objects:
    """One image's objects: each voxel's number, and for each number from 1 its size and its fate."""

    numbers: NDArray[np.int32]
    sizes: Indices
    matched: Flags

    def voxels(self, *, matched: bool) -> Flags:
        return np.append(False, self.matched == matched)[self.numbers]


@dataclass(frozen=True, eq=False)
class ObjectScores:
    """The marked and the true objects of a grid, matched by the rule `overlap`."""

    grid: Image
    marked: Objects
    true: Objects
    overlap: Overlap

    def totals(self) -> Row:
        return _detection(self.true.matched, self.marked.matched)

    def by_size(self) -> list[Row]:
        """The same for sizes from 1, 3, 10, 30 and so on. Each object counts at its own size."""
        unit, size = size_unit(self.grid)
        edges = np.array([float(f"{digit}e{power}") for power in range(-24, 16) for digit in (1, 3)])
        true, marked = (
            np.searchsorted(edges, each.sizes * size * 1.00001) - 1 for each in (self.true, self.marked)
        )
        return [
            {f"from_{unit}": edges[place].item(), f"to_{unit}": edges[place + 1].item()}
            | _detection(self.true.matched[true == place], self.marked.matched[marked == place])
            for place in np.union1d(true, marked)
        ]

    def summary(self) -> dict[str, Any]:
        return {"overlap": self.overlap, **self.totals(), "by_size": self.by_size()}


def match_objects(marked: NDArray[Any], true: NDArray[Any], grid: Image, overlap: Overlap) -> ObjectScores:
    """Match the objects of two label arrays on `grid`, whatever their labels.

    With a number, objects are paired one to one where their overlap exceeds that share of their union. With
    "lesion", a lesion is found if a tenth of it is marked, and a marked piece is false if it overlaps none.
    """
    require_memory(
        _BYTES_A_VOXEL * true.size, purpose=f"Matching the objects of {grid.name}", instead="Crop it."
    )
    if overlap == "lesion":
        marks, lesions = _lesions(marked != 0), _lesions(true != 0)
        found = _share_marked(lesions, marked != 0)
        right = np.bincount(marks[lesions > 0], minlength=marks.max() + 1)[1:] > 0
        return ObjectScores(grid, Objects(marks, _sizes(marks), right), found, overlap)
    check_amount('`overlap=`, unless "lesion",', overlap, 0, 1)
    if overlap == 1:
        raise InputError("No overlap exceeds the whole union. Give `overlap=` below 1.")
    marked_objects, true_objects = _one_to_one(_numbered(marked), _numbered(true), overlap)
    return ObjectScores(grid, marked_objects, true_objects, overlap)


def warn_of_missed_objects(marked: NDArray[Any], true: NDArray[Any], scores: list[Row]) -> None:
    """Dice goes by volume, so one large lesion can hide many small ones. More classes are anatomy."""
    for row in scores:
        if len(scores) > 2 or not _GOOD_DICE <= row["dice"] < 1:
            continue
        inside = true == row["label"]
        box = bounding_box(inside)
        found = _share_marked(_lesions(inside[box]), marked[box] == row["label"]).matched
        missed = np.count_nonzero(~found)
        if missed >= max(_MANY_MISSED, len(found) / 4):
            warn(
                f"Class {row['label']} has a Dice of {row['dice']:.2f}, but {missed:,} of its {len(found):,} "
                "true objects are missed. To score objects, add `objects=True`."
            )


def _detection(found: Flags, right: Flags) -> Row:
    """The counts and rates, given which true objects were found and which marked ones are right."""
    return detection_scores(len(found), len(right), int(found.sum()), int((~right).sum()))


def _sizes(numbers: NDArray[np.int32]) -> Indices:
    return piece_sizes(numbers)[1:]


def _lesions(mask: Flags) -> NDArray[np.int32]:
    pieces = connected_pieces(mask, corners=True)[0]
    large = np.append(False, _sizes(pieces) >= _LEAST_LESION)
    if large[1:].all():
        return pieces
    return (np.cumsum(large) * large).astype(np.int32)[pieces]


def _share_marked(lesions: NDArray[np.int32], marked: Flags) -> Objects:
    sizes = _sizes(lesions)
    covered = np.bincount(lesions[marked], minlength=len(sizes) + 1)[1:]
    return Objects(lesions, sizes, _MARKED_PART * covered >= sizes)


def _numbered(labels: NDArray[Any]) -> NDArray[np.int32]:
    """Each piece of a label is an object, unless the labels number objects, of which a few are in pieces."""
    pieces, count = connected_pieces(labels, corners=True)
    values = np.unique(labels[labels != 0])
    if len(values) >= _FEWEST_NUMBERED and len(values) < count < 1.5 * len(values):
        inside = labels != 0
        pieces[inside] = np.searchsorted(values, labels[inside], side="right")
    return pieces


def _one_to_one(marked: NDArray[np.int32], true: NDArray[np.int32], overlap: float) -> list[Objects]:
    """As many pairs as there can be. From an overlap of a half up, no object has a choice."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    marked_sizes, true_sizes, both = _sizes(marked), _sizes(true), (marked > 0) & (true > 0)
    shape = len(marked_sizes), len(true_sizes)
    shared = csr_array((np.ones(both.sum()), (marked[both] - 1, true[both] - 1)), shape).tocoo()
    enough = shared.data / (marked_sizes[shared.row] + true_sizes[shared.col] - shared.data) > overlap
    candidates = csr_array((shared.data[enough], (shared.row[enough], shared.col[enough])), shape)
    partners = maximum_bipartite_matching(candidates, perm_type="column")
    found = np.isin(np.arange(len(true_sizes)), partners)
    return [Objects(marked, marked_sizes, partners >= 0), Objects(true, true_sizes, found)]
