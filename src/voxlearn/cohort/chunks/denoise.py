"""`denoise` by chunk: the noise is measured on pieces from all over the image, and the boxes overlap."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.noise import Noise
from voxlearn.algorithms.volumes.nonlocal_means import REACH
from voxlearn.cohort.chunks.census import Census, select
from voxlearn.cohort.chunks.result import Chunked
from voxlearn.cohort.chunks.scan import Passes, StoredScan
from voxlearn.cohort.chunks.writing import Painted, blank, writing
from voxlearn.images.boxes import widened
from voxlearn.images.image import Image
from voxlearn.images.stored import Box
from voxlearn.images.voxels import Voxels
from voxlearn.segmentation.denoise import NoiseModel, denoise_voxels, measure_noise

_PIECES = 4096
_SIDE = 8  # a multiple of the patches in which noise is measured


def denoise_by_chunk(
    scan: StoredScan,
    passes: Passes,
    outputs: Mapping[str, Path],
    scratch: Path,
    *,
    keep_padding: bool,
    sigma: float | None = None,
    noise: NoiseModel = "auto",
) -> Chunked:
    scan, census = select(scan, passes, keep_padding=keep_padding)
    noises, grid = measure_noise(_mosaic(scan, passes, census), sigma, noise), scan.grid
    dtype = np.result_type(np.float32, grid.data.dtype)
    like = blank(grid, dtype, len(noises) if grid.multichannel else None, replace(grid.provenance, path=None))
    with writing(grid, outputs, {"image": like}, passes, scratch) as canvas:
        filled = canvas.fill(_Painter(scan, noises), passes, "Denoising")
    means, squares = np.sum(filled.statistics, axis=0) / census.usable
    rows = [
        {
            "channel": number,
            "noise": "rician" if found.rician else "gaussian",
            "sigma": found.sigma,
            "removed_sd": sd,
        }
        for number, (found, sd) in enumerate(
            zip(noises, np.sqrt(np.maximum(squares - means**2, 0)).tolist(), strict=True), 1
        )
    ]
    return Chunked(
        shape=grid.shape,
        chunks=len(passes.boxes),
        scan=filled.scan,
        output=filled.output,
        findings=rows,
        details={"sigma": noises[0].sigma, "noise": rows[0]["noise"], "channels": rows},
        settings={"sigma": sigma, "noise": noise},
    )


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
    """A row of some cubes from a box: of its mask, and then of each channel."""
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


@dataclass(frozen=True, eq=False)
class _Painter:
    scan: StoredScan
    noises: list[Noise]

    def __call__(self, box: Box) -> Painted:
        grid = self.scan.grid
        wide, core = widened(box, [REACH] * grid.ndim, grid.shape)
        voxels = self.scan.voxels(wide)
        before = [channel.data[core] for channel in voxels.channels]
        after = (
            [channel.data[core] for channel in denoise_voxels(voxels, self.noises).channels]
            if voxels.count
            else before
        )
        inside = voxels.inside[core]
        removed = np.array(
            [old[inside] - new[inside] for old, new in zip(before, after, strict=True)], np.float64
        )
        image = np.stack(after, axis=-1) if grid.multichannel else after[0]
        return Painted(before[0], {"image": image}, [removed.sum(1), np.square(removed).sum(1)])
