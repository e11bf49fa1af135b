"""`segment --model` by chunk: one survey of the whole scan, then boxes that overlap."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box, enclosing, thinned, widened
from voxlearn.batch.chunks.result import Chunked
from voxlearn.batch.chunks.scan import Passes, StoredScan
from voxlearn.batch.chunks.segment import open_labels, paint_fit, total_moments
from voxlearn.batch.chunks.selection import Census, select
from voxlearn.batch.chunks.writer import ChunkWriter, Painted
from voxlearn.images.image import Image
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import warn
from voxlearn.segmentation.segmentation import class_rows
from voxlearn.segmentation.voxel_features import Survey, overview_lattice
from voxlearn.segmentation.voxel_model import Labeller, as_voxel_model
from voxlearn.segmentation.voxel_recipe import Recipe


def apply_by_chunk(
    scan: StoredScan, passes: Passes, canvas: ChunkWriter, keep_padding: bool, *, model: Any, **others: Any
) -> Chunked:
    if given := [name for name, value in others.items() if value and name != "seed"]:
        raise InputError(f"A model brings its own classes and method, so leave {given[0]} out.")
    model = as_voxel_model(model)
    recipe, sees_all = model.recipe, model.recipe.region == "all"
    numbers = model.labels.astype(np.intp)
    open_labels(canvas, numbers, model.names)
    scan = replace(scan, convert=recipe.matched)
    seen = replace(scan, mask=None) if sees_all else scan
    seen, census = select(seen, passes, keep_padding=keep_padding or sees_all)
    if not (sees_all or keep_padding or seen.mask or seen.padding):
        warn(f"The model knows only the inside of a mask or of padding, and {scan.grid.name} has neither.")
    wanted = select(scan, passes, keep_padding=True)[0] if sees_all and scan.mask else None
    labeller = Labeller(model, _survey(seen, passes, census, recipe))
    moments = total_moments(canvas.fill(partial(_paint, seen, wanted, labeller, canvas.parts), "Labelling"))
    rows = class_rows(scan.grid, moments, numbers, model.names)
    method = {"method": model.method}
    return canvas.finish(rows, method | {"classes": rows}, method | {"classes": len(numbers)})


def _survey(scan: StoredScan, passes: Passes, census: Census, recipe: Recipe) -> Survey:
    """What the model must know of the whole scan, from a thinned copy that is put together box by box."""
    axes = recipe.axes_of(scan.grid)
    lattice = overview_lattice(axes, enclosing(*(box for box, _ in census.occupied)), census.usable)
    inside = np.zeros(scan.outlines[0].data[lattice].shape, bool, "F")
    channels = [
        Image(np.zeros(inside.shape, each.data.dtype), provenance=each.provenance) for each in scan.outlines
    ]
    for place, arrays in passes.each(_overview, scan, lattice, doing="Surveying"):
        for whole, piece in zip((inside, *(channel.data for channel in channels)), arrays, strict=True):
            whole[place] = piece
    return Survey.of_overview(Voxels(channels, inside), lattice, axes, recipe)


def _overview(scan: StoredScan, lattice: Box, box: Box) -> tuple[Box, list[NDArray[Any]]]:
    voxels, (within, place) = scan.voxels(box), thinned(box, lattice)
    return place, [data[within].copy() for data in (voxels.inside, *(each.data for each in voxels.channels))]


def _paint(
    seen: StoredScan, wanted: StoredScan | None, labeller: Labeller, parts: Sequence[str], box: Box
) -> Painted:
    """Features are made of the `seen` voxels. The mask of `wanted` limits which of them are labelled."""
    wide, core = widened(box, labeller.margin, seen.grid.shape)
    voxels = seen.voxels(wide)
    inside = np.zeros_like(voxels.inside)
    limit = None if wanted is None else wanted.masked(box)
    inside[core] = voxels.inside[core] if limit is None else voxels.inside[core] & limit
    chosen = Voxels(voxels.images, inside)
    fit = labeller.classify(voxels, chosen, wide) if chosen.count else None
    painted = paint_fit(chosen, fit, labeller.model.labels.astype(np.intp), parts)
    return painted.viewed(lambda data: data[core])
