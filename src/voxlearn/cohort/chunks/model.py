"""`segment --model` by chunk: one survey of the whole scan, then boxes that overlap."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.class_moments import merged_moments
from voxlearn.cohort.chunks.census import Census, select
from voxlearn.cohort.chunks.result import Chunked
from voxlearn.cohort.chunks.scan import Passes, StoredScan
from voxlearn.cohort.chunks.segment import labelled, output_kinds, paint_fit
from voxlearn.cohort.chunks.writing import Painted, writing
from voxlearn.images.boxes import thinned, widened
from voxlearn.images.image import Image
from voxlearn.images.stored import Box
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.remarks import warn
from voxlearn.segmentation.teaching.applying import as_voxel_model
from voxlearn.segmentation.teaching.labeller import Labeller
from voxlearn.segmentation.teaching.layout import Layout
from voxlearn.segmentation.teaching.recipe import Recipe
from voxlearn.segmentation.teaching.survey import Survey


def apply_by_chunk(
    scan: StoredScan,
    passes: Passes,
    outputs: Mapping[str, Path],
    scratch: Path,
    *,
    keep_padding: bool,
    model: Any,
    seed: int = 0,
    **others: Any,
) -> Chunked:
    if given := [name for name, value in others.items() if value]:
        raise InputError(f"A model brings its own classes and method, so leave {given[0]} out.")
    model = as_voxel_model(model)
    recipe, sees_all = model.recipe, model.recipe.region == "all"
    scan = replace(scan, convert=recipe.matched)
    seen, census = select(
        replace(scan, mask=None) if sees_all else scan, passes, keep_padding=keep_padding or sees_all
    )
    if not (sees_all or keep_padding or seen.mask or seen.padding):
        warn(f"The model knows only the inside of a mask or of padding, and {scan.grid.name} has neither.")
    wanted = select(scan, passes, keep_padding=True)[0] if sees_all and scan.mask else None
    labeller = Labeller(model, _survey(seen, passes, census, recipe))
    numbers = model.labels.astype(np.intp)
    with writing(
        scan.grid, outputs, output_kinds(scan.grid, numbers, model.names), passes, scratch
    ) as canvas:
        filled = canvas.fill(_Painter(seen, wanted, labeller, tuple(outputs)), passes, "Labelling")
    settings = {"method": model.method, "classes": len(numbers)}
    return labelled(
        scan.grid, passes, filled, merged_moments(filled.statistics), numbers, model.names, settings, {}
    )


def _survey(scan: StoredScan, passes: Passes, census: Census, recipe: Recipe) -> Survey:
    layout = Layout(scan.grid, recipe.spacing_of(scan.grid))
    spans = zip(*(box for box, _ in census.occupied), strict=True)
    bounds = tuple(slice(min(s.start for s in axis), max(s.stop for s in axis)) for axis in spans)
    lattice = layout.overview(bounds, census.usable)
    inside = np.zeros(scan.outlines[0].data[lattice].shape, bool, "F")
    channels = [
        Image(np.zeros(inside.shape, each.data.dtype), provenance=each.provenance) for each in scan.outlines
    ]
    for place, arrays in passes.each(_overview, scan, lattice, doing="Surveying"):
        for whole, piece in zip((inside, *(channel.data for channel in channels)), arrays, strict=True):
            whole[place] = piece
    return Survey.of_overview(Voxels(channels, inside), lattice, layout, recipe)


def _overview(scan: StoredScan, lattice: Box, box: Box) -> tuple[Box, list[NDArray[Any]]]:
    voxels, (within, place) = scan.voxels(box), thinned(box, lattice)
    return place, [data[within].copy() for data in (voxels.inside, *(each.data for each in voxels.channels))]


@dataclass(frozen=True, eq=False)
class _Painter:
    seen: StoredScan
    wanted: StoredScan | None
    """With the mask that limits the labels, if the features see beyond it."""
    labeller: Labeller
    parts: tuple[str, ...]

    def __call__(self, box: Box) -> Painted:
        wide, core = widened(box, self.labeller.margin, self.seen.grid.shape)
        voxels = self.seen.voxels(wide)
        inside = np.zeros_like(voxels.inside)
        limit = None if self.wanted is None else self.wanted.masked(box)
        inside[core] = voxels.inside[core] if limit is None else voxels.inside[core] & limit
        chosen = Voxels(voxels.channels, inside)
        fit = self.labeller.classify(voxels, chosen, wide) if chosen.count else None
        parts, moments = paint_fit(chosen, fit, self.labeller.model.labels.astype(np.intp), self.parts)
        return Painted(voxels.grid.data[core], {part: data[core] for part, data in parts.items()}, moments)
