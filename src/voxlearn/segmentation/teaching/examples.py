"""The marked voxels of a scan, as samples that a classifier can learn from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import bounding_box
from voxlearn.images.image import Image
from voxlearn.images.labels import label_array
from voxlearn.runtime.errors import InputError, LimitError
from voxlearn.runtime.messages import warn
from voxlearn.segmentation.methods.fit import MOST_CLASSES
from voxlearn.segmentation.teaching.features import VoxelFeatures
from voxlearn.segmentation.teaching.marked_scan import MarkedScan
from voxlearn.segmentation.teaching.recipe import Recipe
from voxlearn.segmentation.teaching.survey import Survey

_DENSE = 0.5  # the share of a mask from which its marks are a full labelling rather than strokes
_BLOCKS_ACROSS = 5
_MOST_SAMPLES = 250_000
_MOST_VALUES = 2**26  # samples times features: 256 MiB
_FEWEST_PER_SCAN = 500


@dataclass(frozen=True, eq=False)
class Examples:
    """A sample of one scan's marks."""

    features: NDArray[np.float32]
    """Features by samples."""
    labels: NDArray[np.int32]
    weights: NDArray[np.float64]
    """How many marked voxels each sample stands for."""
    places: NDArray[np.intp]
    """Samples by axes, in voxels."""
    pieces: NDArray[Any]
    """The stroke that each sample belongs to or, if `dense`, its block."""
    dense: bool
    names: dict[int, str]
    colours: dict[int, str]
    """What each label stood for, if the marks were a colour picture."""
    profile: NDArray[np.float64]


@dataclass(frozen=True)
class Sampling:
    """How examples are taken from each of `scans` scans. With `background`, unmarked voxels are class 0."""

    recipe: Recipe
    background: bool
    scans: int = 1

    def examples(self, marked: MarkedScan, seed: int) -> Examples:
        """Describe a scan's marked voxels, or a sample of them if they are many."""
        recipe, marks = self.recipe, marked.marks
        if recipe.region == "all" and isinstance(marked.mask, Image):
            raise InputError("It has a mask, and the first case has none. Give every case a mask, or none.")
        voxels = recipe.select(marked.scan, marked.mask)
        survey, painted = Survey.of(voxels, recipe), label_array(marks)
        values, inside = survey.axes.turn(painted), survey.axes.turn(voxels.inside)
        usable = np.ascontiguousarray(inside if self.background else inside & (values != 0))
        sites, labels = np.flatnonzero(usable), values[usable]
        _check_marks(marks.name, int(np.count_nonzero(painted)), labels, self.background)

        share = min(_MOST_SAMPLES, _MOST_VALUES // len(recipe.features)) // self.scans
        chosen, weights = _sample(labels, max(share, _FEWEST_PER_SCAN), np.random.default_rng(seed))
        places = np.column_stack(np.unravel_index(sites[chosen], usable.shape))
        dense = len(sites) >= _DENSE * voxels.count
        return Examples(
            features=VoxelFeatures(voxels, survey, recipe).at(places),
            labels=labels[chosen].astype(np.int32),
            weights=weights,
            places=places,
            pieces=_blocks(places) if dense else _strokes(usable, places),
            dense=dense,
            names=dict(marks.provenance.label_names),
            colours=_colours(marks, painted),
            profile=survey.profile,
        )


def _check_marks(name: str, painted: int, labels: NDArray[Any], background: bool) -> None:
    usable = int(np.count_nonzero(labels))
    if not usable and (painted or not background):
        raise InputError(f"{name} marks no voxel" + (" inside the mask." if painted else ": it is all 0."))
    if painted > usable:
        warn(
            f"{painted - usable:,} of the {painted:,} marks of {name} lie outside the mask and were not used."
        )
    if labels.max() > np.iinfo(np.int32).max:
        raise LimitError(f"{name} holds the label {labels.max():,}; labels must be below 2^31.")


def _sample(
    labels: NDArray[Any], most: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Rising indices and their weights. Rare classes keep more than their share."""
    classes, counts = np.unique(labels, return_counts=True)
    if len(classes) > MOST_CLASSES:
        raise LimitError(
            f"The labels hold {len(classes):,} values; at most {MOST_CLASSES} classes can be taught. "
            "Was a scan given in their place?"
        )
    if len(labels) <= most:
        return np.arange(len(labels)), np.ones(len(labels))
    quotas = np.minimum(np.ceil(most * np.sqrt(counts) / np.sqrt(counts).sum()), counts).astype(int)
    drawn = [
        rng.choice(np.flatnonzero(labels == label), quota, replace=False)
        for label, quota in zip(classes, quotas, strict=True)
    ]
    chosen = np.sort(np.concatenate(drawn))
    return chosen, (counts / quotas)[np.searchsorted(classes, labels[chosen])]


def _strokes(marked: NDArray[np.bool_], places: NDArray[np.intp]) -> NDArray[Any]:
    """Marks that touch, even at a corner or across classes, are one stroke."""
    from scipy.ndimage import label

    box = bounding_box(marked)
    return label(marked[box], np.ones((3, 3, 3)))[0][tuple((places - [part.start for part in box]).T)]


def _blocks(places: NDArray[np.intp]) -> NDArray[np.intp]:
    offsets = places - places.min(0)
    return offsets // (offsets.max() // _BLOCKS_ACROSS + 1) @ _BLOCKS_ACROSS ** np.arange(3)


def _colours(marks: Image, painted: NDArray[Any]) -> dict[int, str]:
    if not marks.provenance.colour or marks.provenance.lossy:
        return {}
    labels, first = np.unique(painted, return_index=True)
    colours = marks.data.reshape(-1, 3)[first].tolist()
    return {label: f"RGB {rgb}" for label, rgb in zip(labels.tolist(), colours, strict=True) if label}
