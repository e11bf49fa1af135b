"""`denoise` by chunk: the noise is measured on pieces from all over the image, and the boxes overlap."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voxlearn.algorithms.denoising.noise_level import Noise
from voxlearn.algorithms.denoising.nonlocal_means import REACH
from voxlearn.algorithms.volumes.boxes import Box, widened
from voxlearn.batch.chunks.census import Census, select
from voxlearn.batch.chunks.chunk_writer import BoxOutput, ChunkWriter
from voxlearn.batch.chunks.stored_scan import Passes, StoredScan
from voxlearn.batch.job_types import Options
from voxlearn.cases.chunk_summary import Chunked
from voxlearn.images.image import Image
from voxlearn.images.voxels import Voxels
from voxlearn.processing.denoise import denoise_voxels, measure_noise, noise_rows, noise_summary

_PIECES = 4096
_SIDE = 8  # a multiple of the patches in which noise is measured


def denoise_by_chunk(scan: StoredScan, writer: ChunkWriter, options: Options) -> Chunked:
    passes, sigma, noise = writer.passes, options["sigma"], options["noise"]
    grid, outlines = scan.grid, scan.outlines
    dtype = np.result_type(np.float32, *(outline.data.dtype for outline in outlines))
    provenance = replace(grid.provenance, path=None, colour=grid.provenance.colour and len(scan.images) == 1)
    writer.open({"image": writer.blank(dtype, len(outlines) if len(outlines) > 1 else None, provenance)})
    scan, census = select(scan, passes)
    noises = measure_noise(_mosaic(scan, passes, census), sigma, noise)
    sums = writer.fill(partial(_denoise_box, scan, noises), "Denoising")
    means, squares = np.sum(sums, axis=0) / census.usable
    rows = noise_rows(noises, np.sqrt(np.maximum(squares - means**2, 0)))
    return writer.finish(rows, noise_summary(rows), {"sigma": sigma, "noise": noise})


def _mosaic(scan: StoredScan, passes: Passes, census: Census) -> Voxels:
    """Small cubes that are spread evenly over the usable voxels, in a row along the last axis."""
    boxes, counts = zip(*census.occupied, strict=True)
    shares = np.diff(np.rint(_PIECES * np.cumsum([0, *counts]) / census.usable)).astype(int).tolist()
    draws = [(box, share) for box, share in zip(boxes, shares, strict=True) if share]
    rows = zip(*passes.each(_pieces, scan, doing="Measuring the noise", items=draws), strict=True)
    inside, *arrays = (np.concatenate(row, axis=-1) for row in rows)
    channels = [
        Image(data, outline.affine, provenance=outline.provenance, space=outline.space)
        for data, outline in zip(arrays, scan.outlines, strict=True)
    ]
    return Voxels(channels, np.asfortranarray(inside))


def _pieces(scan: StoredScan, draw: tuple[Box, int]) -> list[NDArray[Any]]:
    """Draw a number of cubes from a box. Returns them in a row: of the mask, and then of each channel."""
    voxels, sides = scan.voxels(draw[0]), [min(_SIDE, length) for length in scan.grid.shape]
    lacking = [(span.start % side, -span.stop % side) for span, side in zip(draw[0], sides, strict=True)]
    lattice = tuple(slice(None, None, side) for side in sides)
    cubes = [
        sliding_window_view(np.pad(data, lacking), sides)[lattice]
        for data in (voxels.inside, *(channel.data for channel in voxels.channels))
    ]
    used = np.argwhere(cubes[0].any(tuple(range(-len(sides), 0))))
    chosen = np.random.default_rng(0).permutation(used)[: draw[1]]
    return [np.concatenate(each[tuple(chosen.T)], axis=-1) for each in cubes]


def _denoise_box(scan: StoredScan, noises: list[Noise], box: Box) -> BoxOutput:
    """The statistics are each channel's sum, and sum of squares, of what was removed."""
    wide, core = widened(box, [REACH] * len(box), scan.grid.shape)
    voxels = scan.voxels(wide)
    denoised = denoise_voxels(voxels, noises) if voxels.count else voxels
    before, after = ([channel.data[core] for channel in each.channels] for each in (voxels, denoised))
    inside = voxels.inside[core]
    pairs = zip(before, after, strict=True)
    removed = np.array([old[inside] - new[inside] for old, new in pairs], np.float64)
    image = np.stack(after, axis=-1) if len(after) > 1 else after[0]
    return BoxOutput(before[0], {"image": image}, [removed.sum(1), np.square(removed).sum(1)])
