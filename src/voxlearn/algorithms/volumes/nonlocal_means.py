"""Non-local means (Buades, Coll and Morel, 2005).

Each voxel becomes a mean of those near it, weighted by how alike the patches around the two are. Patches are
compared on a lightly blurred copy, which is worth half a decibel. The work goes one offset at a time, so that
a patch's distance is a running sum and a pair's weight serves both its voxels; tiles are flat arrays that
stay in cache. The cost is voxels x offsets, whatever the patch.

A voxel's result depends only on those within `REACH` of it, and not on where tiles or chunks are cut.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.simd import exp32
from voxlearn.algorithms.volumes.noise import Noise, rician_signal, slice_axis
from voxlearn.algorithms.volumes.regions import bounding_box
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads

REACH = 9
"""The overlap in voxels that makes a chunk's result equal the whole volume's."""

_BLUR = 0.09  # the weight of each face neighbour in the copy that is compared
_TOLERANCE = 2.1  # the excess of a patch's distance, in noise variances, at which its weight falls to 1/e
_UNKNOWN = 3.0  # the distance of a pair with one voxel outside: a little over pure noise's 2
_CENTRE = 0.06  # a flat patch's extra weight on its middle, which keeps a voxel on its own side of an edge
_TILES_AT_ONCE = 128
f32, u64 = np.float32, np.uint64
Box = tuple[slice, ...]


@dataclass(frozen=True)
class _Search:
    """What is compared with what. Offsets hold one of each opposite pair."""

    offsets: NDArray[np.int64]
    patch_radii: tuple[int, int, int]
    blur: NDArray[np.float32]
    tile: tuple[int, int, int]

    @classmethod
    def plan(cls, shape: tuple[int, ...], spacing: NDArray[np.float64], in_slices: bool, pairs: int) -> Self:
        limits = (min(1, shape[0] - 1), 6, 6) if in_slices else (2, 2, 2)
        offsets = np.indices([2 * limit + 1 for limit in limits]).reshape(3, -1).T - limits
        offsets = offsets[len(offsets) // 2 + 1 :]
        lengths = np.linalg.norm(offsets * spacing, axis=1)
        offsets = offsets[lengths <= np.sort(lengths)[pairs - 1] * 1.001]
        if in_slices:
            blur = _BLUR * (spacing[1:].min() / spacing) ** 2 * [0, 1, 1]
            return cls(offsets, (0, 1, 1), blur.astype(f32), (16, 96, 142))
        return cls(offsets, (1, 1, 1), (_BLUR * (spacing.min() / spacing) ** 2).astype(f32), (64, 40, 72))

    @property
    def halo(self) -> NDArray[np.int64]:
        return np.abs(self.offsets).max(0) + self.patch_radii + (self.blur > 0)

    @property
    def blurred_variance(self) -> float:
        """What the blur leaves of white noise's variance."""
        return float((1 - 2 * self.blur.sum()) ** 2 + 2 * np.square(self.blur).sum())


def nonlocal_means(
    volume: NDArray[Any],
    inside: NDArray[np.bool_],
    spacing: tuple[float, ...],
    noise: Noise,
    *,
    pairs: int = 60,
) -> NDArray[np.floating[Any]]:
    """`volume` with less noise `inside`. Voxels outside keep their values and have no influence.

    Each voxel is compared with about its `2 * pairs` nearest in mm. The last axis should be the fastest.
    """
    result = volume.astype(np.result_type(volume.dtype, f32), order="C")
    if not noise.sigma > 0:
        return result
    flat_axis = slice_axis(volume.shape, spacing)
    order = sorted(range(3), key=lambda axis: axis != flat_axis)
    source, region, target = (array.transpose(order) for array in (volume, inside, result))
    search = _Search.plan(source.shape, np.array(spacing)[order], flat_axis is not None, pairs)

    def denoise_tile(bounds: tuple[tuple[int, int], ...]) -> None:
        box = tuple(slice(*pair) for pair in bounds)
        if region[box].any():
            used = zip(box, bounding_box(region[box]), strict=True)
            box = tuple(slice(whole.start + part.start, whole.start + part.stop) for whole, part in used)
            np.copyto(target[box], _denoised(source, region, box, search, noise), where=region[box])

    tiles = list(product(*map(blocks, source.shape, search.tile)))
    for start, stop in track(blocks(len(tiles), _TILES_AT_ONCE), "Denoising"):
        map_threads(denoise_tile, tiles[start:stop])
    return result


def _denoised(
    volume: NDArray[Any], inside: NDArray[np.bool_], box: Box, search: _Search, noise: Noise
) -> NDArray[np.floating[Any]]:
    tile = _padded(volume, inside, box, search.halo, noise.sigma)
    core = tuple(slice(edge, length - edge) for edge, length in zip(search.halo, tile.shape, strict=True))
    strides = np.array(tile.strides) // tile.itemsize
    values = tile.ravel()
    guide = np.full_like(values, np.nan)
    _blur(values, strides * (search.blur > 0), search.blur, f32(search.blurred_variance**-0.5), guide)

    # Sums are of differences from the voxel itself, so that a large mean costs no precision.
    pulls, weights = np.zeros_like(values), np.ones_like(values)
    taps = [
        tuple(int(stride) * step for step in range(2 * radius + 1))
        for stride, radius in zip(strides, search.patch_radii, strict=True)
    ]
    corner = int(strides @ search.patch_radii)
    first, last = int(strides[1:] @ search.halo[1:]), int(strides[0] - strides[1:] @ search.halo[1:])
    scratch, spare = np.empty((2, strides[0]), f32)
    shifts = np.column_stack([search.offsets[:, 0], search.offsets[:, 1:] @ strides[1:]])
    extent = (int(core[0].start), int(core[0].stop), int(strides[0]), first, last, corner)
    _average(values, guide, shifts, extent, taps[0], taps[1], taps[2], scratch, spare, pulls, weights)

    change = pulls.reshape(tile.shape)[core] / weights.reshape(tile.shape)[core]
    if noise.rician:
        return rician_signal(tile[core] + change) * noise.sigma
    return volume[box] + change * noise.sigma


def _padded(
    volume: NDArray[Any], inside: NDArray[np.bool_], box: Box, halo: NDArray[np.int64], sigma: float
) -> NDArray[np.float32]:
    """A box and its halo in units of sigma, with NaN for what lies outside."""
    starts, stops = np.array([(part.start, part.stop) for part in box]).T + np.array([-halo, halo])
    lows, highs = np.maximum(starts, 0), np.minimum(stops, volume.shape)
    tile = np.full(stops - starts, np.nan, f32)
    known = tuple(map(slice, lows, highs))
    with np.errstate(all="ignore"):
        scaled = volume[known] * np.result_type(volume.dtype, f32).type(1 / sigma)
        np.copyto(tile[tuple(map(slice, lows - starts, highs - starts))], scaled, where=inside[known])
    return tile


@kernel
def _blur(
    values: NDArray[Any], strides: NDArray[Any], shares: NDArray[Any], gain: Any, guide: NDArray[Any]
) -> None:
    """Mix each voxel with its face neighbours that are inside."""
    margin = u64(max(strides[0], strides[1]))
    z, y, x = u64(strides[0]), u64(strides[1]), u64(strides[2])
    share_z, share_y, share_x = shares[0], shares[1], shares[2]
    for step in range(len(values) - 2 * np.int64(margin)):
        at = margin + u64(step)
        change = (
            share_z * _rise(values, at, z) + share_y * _rise(values, at, y) + share_x * _rise(values, at, x)
        )
        guide[at] = gain * (values[at] + change)


@kernel(inline=True)
def _rise(values: NDArray[Any], at: Any, stride: Any) -> Any:
    before, after = values[at - stride] - values[at], values[at + stride] - values[at]
    return (before if before == before else f32(0)) + (after if after == after else f32(0))


@kernel
def _average(
    values: NDArray[Any],
    guide: NDArray[Any],
    shifts: NDArray[Any],
    extent: tuple[int, ...],
    z_taps: tuple[int, ...],
    y_taps: tuple[int, ...],
    x_taps: tuple[int, ...],
    scratch: NDArray[Any],
    spare: NDArray[Any],
    pulls: NDArray[Any],
    weights: NDArray[Any],
) -> None:
    """Plane by plane and offset by offset, weigh every pair that has a voxel in the tile's core."""
    first_plane, stop_plane, plane_size, first, last, corner = extent
    per_voxel = f32(1 / (len(z_taps) * len(y_taps) * len(x_taps)))
    for plane in range(stop_plane):
        for pair in range(len(shifts)):
            planes_on, along = shifts[pair, 0], shifts[pair, 1]
            if plane + planes_on < first_plane:
                continue
            start = plane * plane_size + first - max(along, 0)
            count = last - first + abs(along)
            here, there = u64(start), u64(start + planes_on * plane_size + along)

            for step in range(count + y_taps[-1] + x_taps[-1]):
                at, total = u64(step) - u64(corner), f32(0)
                for tap in range(len(z_taps)):
                    gap = guide[here + at + u64(z_taps[tap])] - guide[there + at + u64(z_taps[tap])]
                    total += gap * gap if gap == gap else f32(_UNKNOWN)
                scratch[step] = total
            for step in range(count + x_taps[-1]):
                spare[step] = _tap_sum(scratch, step, y_taps)
            for step in range(count):
                gap = values[there + u64(step)] - values[here + u64(step)]
                distance = _tap_sum(spare, step, x_taps) * per_voxel
                if len(z_taps) == 1:
                    middle = guide[there + u64(step)] - guide[here + u64(step)]
                    distance = f32(1 - _CENTRE) * distance + f32(_CENTRE) * middle * middle
                weight = _weight(distance)
                scratch[step] = weight if gap == gap else f32(0)
            _pull(values, here, there, count, scratch, pulls, weights)
            _pull(values, there, here, count, scratch, pulls, weights)


@kernel(inline=True)
def _tap_sum(row: NDArray[Any], step: int, taps: tuple[int, ...]) -> Any:
    total = row[u64(step)]
    for tap in range(1, len(taps)):
        total += row[u64(step + taps[tap])]
    return total


@kernel(inline=True)
def _weight(distance: Any) -> Any:
    excess = (distance - f32(2) if distance > f32(2) else f32(0)) * f32(1 / _TOLERANCE)
    return exp32(-excess) if excess < f32(20) else f32(0)


@kernel
def _pull(
    values: NDArray[Any],
    here: Any,
    there: Any,
    count: int,
    likeness: NDArray[Any],
    pulls: NDArray[Any],
    weights: NDArray[Any],
) -> None:
    for step in range(count):
        at, weight = here + u64(step), likeness[step]
        gap = values[there + u64(step)] - values[at]
        pulls[at] += weight * gap if weight > 0 else f32(0)
        weights[at] += weight
