"""Reading labelled scans, and choosing from the first how all of them are looked at."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from voxlearn.images.image import Image
from voxlearn.images.labels import label_array
from voxlearn.images.reading import Reading
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.remarks import gather_remarks, note
from voxlearn.segmentation.methods.tissue import is_ct, may_be_biased
from voxlearn.segmentation.teaching.examples import Examples, gather_examples
from voxlearn.segmentation.teaching.recipe import Recipe, Region, dimensions_of, finest_spacing
from voxlearn.tables.cases import Case

_SCALES_IN_VOXELS = {2: (1, 2, 4, 8, 16), 3: (1, 2, 4, 8)}
_FEWEST_FOR_RANKS = 3  # with fewer subjects nothing shows whether the classes keep their shares


class Marked(NamedTuple):
    """A scan with its marks and mask, on one grid."""

    scan: list[Image]
    marks: Image
    mask: Image | str | None

    @classmethod
    def of_case(cls, case: Case, reading: Reading, mask: str | None) -> "Marked":
        """`mask` serves a row that names none."""
        scan, own_mask, marks = case.load(reading)
        if marks is None:
            raise InputError("Its labels cell names no image.")
        return cls(scan, marks, own_mask or reading.mask(mask, scan[0]))


@dataclass(frozen=True)
class Wishes:
    """The user's choices. None leaves one to the data."""

    scales: Sequence[float] | None
    normalise: bool | None
    bias: bool | None
    position: bool | None
    background: bool
    local: bool
    """The classifier needs the finest scale alone."""

    def recipe(self, first: Marked, subjects: int, columns: Sequence[str] = ()) -> Recipe:
        region, voxels = _region(first)
        grid, dimensions = voxels.grid, dimensions_of(voxels.grid)
        size = float(f"{finest_spacing(grid):.3g}")
        widths = (1,) if self.local else _SCALES_IN_VOXELS[dimensions]
        ct = any(map(is_ct, voxels.channels))
        if ct and self.normalise is None:
            note("CT values mean the same in every scan, so they were not normalised.")
        count = len(voxels.channels)
        return Recipe(
            dimensions=dimensions,
            channels=list(columns) if len(columns) == count else [f"channel {n + 1}" for n in range(count)],
            colour=len(first.scan) == 1 and first.scan[0].provenance.colour,
            region=region,
            voxel_size=size,
            scaled=grid.space.scaled,
            scales=[size * width for width in widths] if self.scales is None else sorted(set(self.scales)),
            normalise=_chosen(self.normalise, not ct),
            bias=_chosen(self.bias, dimensions == 3 and region != "all" and may_be_biased(voxels)),
            ranks=subjects >= _FEWEST_FOR_RANKS and _chosen(self.normalise, not ct) and not self.local,
            position=_chosen(self.position, subjects > 1 and not self.local),
        )


@dataclass(frozen=True)
class Lesson:
    """How examples are taken from each scan."""

    recipe: Recipe
    background: bool
    most: int
    seed: int

    def examples(self, marked: Marked) -> Examples:
        if self.recipe.region == "all" and isinstance(marked.mask, Image):
            raise InputError("It has a mask, and the first case has none. Give every case a mask, or none.")
        voxels = self.recipe.select(marked.scan, marked.mask)
        return gather_examples(
            voxels, marked.marks, self.recipe, background=self.background, most=self.most, seed=self.seed
        )

    def of_case(self, case: Case, reading: Reading, mask: str | None) -> Examples:
        return replace(self, seed=self.seed + case.row).examples(Marked.of_case(case, reading, mask))


def _chosen(wish: bool | None, default: bool) -> bool:
    return bool(default if wish is None else wish)


def _region(marked: Marked) -> tuple[Region, Voxels]:
    with gather_remarks(private=True) as remarks:  # they are made again when the examples are taken
        voxels = select_voxels(marked.scan, marked.mask)
    if isinstance(marked.mask, Image):
        return "mask", voxels
    if not any("padding" in message for message in remarks.notes):
        return "all", voxels
    labels = label_array(marked.marks)
    values, counts = np.unique(labels[labels != 0], return_counts=True)
    on_padding = np.searchsorted(values, labels[(labels != 0) & ~voxels.inside])
    if (2 * np.bincount(on_padding, minlength=len(values)) > counts).any():
        note("A class is marked on the padding, so the padding was kept.")
        return "all", select_voxels(marked.scan, "none")
    return "padding", voxels
