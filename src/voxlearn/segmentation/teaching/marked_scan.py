"""A scan with its marks, and the choice of a recipe that suits it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.cases.case_lists import Case
from voxlearn.images.image import Image
from voxlearn.images.labels import label_array
from voxlearn.images.modality import is_ct
from voxlearn.images.padding import find_padding
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import gather_messages, note
from voxlearn.segmentation.methods.tissue import may_be_biased
from voxlearn.segmentation.teaching.options import TeachingOptions
from voxlearn.segmentation.teaching.recipe import Recipe, Region, dimensions_of, finest_spacing

_SCALES_IN_VOXELS = {2: (1, 2, 4, 8, 16), 3: (1, 2, 4, 8)}
_FEWEST_FOR_RANKS = 3  # with fewer subjects nothing shows whether the classes keep their shares


class MarkedScan(NamedTuple):
    """A scan with its marks and mask, on one grid."""

    scan: list[Image]
    marks: Image
    mask: Image | str | None

    @classmethod
    def of_case(cls, case: Case, reading: Reading, mask: ImageLike | None) -> Self:
        """`mask` serves a row that names none."""
        scan, own_mask, marks = case.load(reading)
        if marks is None:
            raise InputError("Its labels cell names no image.")
        return cls(scan, marks, own_mask or reading.mask(mask, scan[0]))


def choose_recipe(
    first: MarkedScan, options: TeachingOptions, subjects: int = 1, columns: Sequence[str] = ()
) -> Recipe:
    """Settle from the first scan whatever the options leave open. `columns` may name its channels."""
    region, voxels = _region(first)
    dimensions, count = dimensions_of(voxels.grid), len(voxels.channels)
    size = float(f"{finest_spacing(voxels.grid):.3g}")
    forest = options.classifier == "forest"
    usual_scales = size * np.array(_SCALES_IN_VOXELS[dimensions] if forest else [1])
    ct = any(map(is_ct, voxels.channels))
    if ct and options.normalise is None:
        note("CT values mean the same in every scan, so they were not normalised.")
    normalise = _chosen(options.normalise, not ct)
    bias = _chosen(options.bias, dimensions == 3 and region != "all" and may_be_biased(voxels))
    across_subjects = forest and subjects > 1
    return Recipe(
        dimensions=dimensions,
        channels=list(columns) if len(columns) == count else [f"channel {n + 1}" for n in range(count)],
        colour=len(first.scan) == 1 and first.scan[0].provenance.colour,
        region=region,
        voxel_size=size,
        scaled=voxels.grid.space.scaled,
        scales=np.unique(usual_scales if options.scales is None else options.scales).astype(float).tolist(),
        normalise=normalise,
        units=[1.0] * count if normalise else [_fixed_unit(values) for values in voxels.values],
        bias=bias,
        ranks=forest and normalise and subjects >= _FEWEST_FOR_RANKS,
        contrast=across_subjects,
        uncorrected=across_subjects and bias,
        position=_chosen(options.position, across_subjects),
    )


def _chosen(option: bool | None, default: bool) -> bool:
    return bool(default if option is None else option)


def _fixed_unit(values: NDArray[Any]) -> float:
    """A unit in which high values are about 16. Features and trees resolve only moderate numbers."""
    sizes = np.abs(values[:: 1 + len(values) // 10_000])
    return float(f"{(np.quantile(sizes, 0.99) or sizes.max() or 1) / 16:.1g}")


def _region(marked: MarkedScan) -> tuple[Region, Voxels]:
    with gather_messages(private=True):  # they are made again when the examples are taken
        voxels = select_voxels(marked.scan, marked.mask)
    if isinstance(marked.mask, Image):
        return "mask", voxels
    if marked.mask == "none" or voxels.count == voxels.inside.size or not find_padding(marked.scan):
        return "all", voxels
    labels = label_array(marked.marks)
    values, counts = np.unique(labels[labels != 0], return_counts=True)
    on_padding = np.searchsorted(values, labels[(labels != 0) & ~voxels.inside])
    if (2 * np.bincount(on_padding, minlength=len(values)) > counts).any():
        note("A class is marked on the padding, so the padding was kept.")
        return "all", select_voxels(marked.scan, "none")
    return "padding", voxels
