"""Non-local means (Buades, Coll and Morel, 2005).

Each voxel becomes a mean of those near it, weighted by how alike the patches around the two are. Patches are
compared on a lightly blurred copy, which is worth half a decibel. The work goes one offset at a time, so that
a patch's distance is a running sum and a pair's weight serves both its voxels; tiles are flat arrays that
stay in cache. The cost is voxels x offsets, whatever the patch.

A voxel's result depends only on those within `REACH` of it, and not on where tiles or chunks are cut.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.denoising.noise_level import Noise, rician_signal, slice_axis
from voxlearn.algorithms.simd import exp32
from voxlearn.algorithms.volumes.boxes import Box, cut, shrunk, with_margin
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads

REACH = 9
"""The overlap in voxels that makes a chunk's result equal the whole volume's."""

_BLUR = 0.09  # the weight of each face neighbour in the copy that is compared
_TOLERANCE = 2.1  # the excess of a patch's distance, in noise variances, at which its weight falls to 1/e
_UNKNOWN = 3.0  # the distance of a pair with one voxel outside: a little over pure noise's 2
_CENTRE = 0.06  # a 2-D patch's extra weight on its middle, which keeps a voxel on its own side of an edge
_TILES_AT_ONCE = 128
f32, u64 = np.float32, np.uint64


class _Search(NamedTuple):
    """What is compared with what, along each axis."""

    offsets: NDArray[np.int64]
    """One of each opposite pair."""
    patch_radii: tuple[int, int, int]
    blur: NDArray[np.float32]
    gain: np.float32
    """The factor that gives blurred noise its variance back."""
    halo: NDArray[np.intp]
    tile: tuple[int, int, int]


def nonlocal_means(
    volume: NDArray[Any],
    inside: NDArray[np.bool_],
    spacing: tuple[float, ...],
    noise: Noise,
    *,
    pairs: int = 60,
    out: NDArray[np.floating[Any]] | None = None,
) -> NDArray[np.floating[Any]]:
    """`volume` with less noise `inside`. Voxels outside keep their values and have no influence.

    Each voxel is compared with about its `2 * pairs` nearest in mm. The last axis should be the fastest.
    The result goes to `out`, which must start as a copy of `volume`, or to a new array.
    """
    result = volume.astype(np.result_type(volume.dtype, f32), order="C") if out is None else out
    if not noise.sigma > 0:
        return result
    flat_axis = slice_axis(volume.shape, spacing)
    order = sorted(range(3), key=lambda axis: axis != flat_axis)
    source, region, target = volume.transpose(order), inside.transpose(order), result.transpose(order)
    search = _plan(tuple(spacing[axis] for axis in order), len(source) > 1, flat_axis is not None, pairs)

    def denoise_tile(box: Box) -> None:
        if region[box].any():
            box = shrunk(box, region)
            np.copyto(target[box], _denoised(source, region, box, search, noise), where=region[box])

    tiles = cut(source.shape, search.tile)
    for start, stop in track(blocks(len(tiles), _TILES_AT_ONCE), "Denoising"):
        map_threads(denoise_tile, tiles[start:stop])
    return result


def _plan(spacing: tuple[float, ...], several_planes: bool, in_slices: bool, pairs: int) -> _Search:
    """With `in_slices`, the first axis is flat or coarse, and patches and blur stay within its planes."""
    steps = np.array(spacing)
    limits = (int(several_planes), 6, 6) if in_slices else (2, 2, 2)
    offsets = np.indices([2 * limit + 1 for limit in limits]).reshape(3, -1).T - limits
    offsets = offsets[len(offsets) // 2 + 1 :]
    lengths = np.linalg.norm(offsets * steps, axis=1)
    offsets = offsets[lengths <= np.sort(lengths)[pairs - 1] * 1.001]
    radii = (int(not in_slices), 1, 1)
    blur = (_BLUR * (steps[int(in_slices) :].min() / steps) ** 2 * radii).astype(f32)
    gain = f32(((1 - 2 * blur.sum()) ** 2 + 2 * np.square(blur).sum()) ** -0.5)
    halo = np.abs(offsets).max(0) + 2 * np.array(radii)
    return _Search(offsets, radii, blur, gain, halo, (16, 128, 256) if in_slices else (64, 40, 72))


def _denoised(
    volume: NDArray[Any], inside: NDArray[np.bool_], box: Box, search: _Search, noise: Noise
) -> NDArray[np.floating[Any]]:
    """The new values of a box. The kernels see it with its halo, in units of sigma and with NaN outside."""
    with np.errstate(all="ignore"):  # anything may lie outside
        per_sigma = np.result_type(volume.dtype, f32).type(1 / noise.sigma)
        tile = (with_margin(volume, box, search.halo) * per_sigma).astype(f32, copy=False)
    tile[~with_margin(inside, box, search.halo)] = np.nan
    core = tuple(slice(edge, length - edge) for edge, length in zip(search.halo, tile.shape, strict=True))
    values, width, plane_size = tile.ravel(), tile.shape[2], tile[0].size
    z_taps, y_taps, x_taps = (
        tuple(range(0, 2 * radius * stride + 1, stride))
        for radius, stride in zip(search.patch_radii, (plane_size, width, 1), strict=True)
    )
    guide = np.full_like(values, np.nan)
    _blur(values, (z_taps[-1] // 2, width, 1), search.blur, search.gain, guide)

    # Sums are of differences from the voxel itself, so that a large mean costs no precision.
    pulls, weights = np.zeros_like(values), np.ones_like(values)
    scratch, spare = np.empty((2, plane_size), f32)
    shifts = search.offsets @ np.array([[1, 0], [0, width], [0, 1]])  # in planes, and within a plane
    extent = (core[0].start, core[0].stop, plane_size, search.halo[1] * width + search.halo[2])
    _average(values, guide, shifts, extent, z_taps, y_taps, x_taps, scratch, spare, pulls, weights)

    change = pulls.reshape(tile.shape)[core] / weights.reshape(tile.shape)[core]
    sigma = np.float64(noise.sigma)  # which float32 may not hold
    if noise.rician:
        return rician_signal(tile[core] + change) * sigma
    return volume[box] + change * sigma


@kernel
def _blur(
    values: NDArray[Any], strides: tuple[int, ...], shares: NDArray[Any], gain: Any, guide: NDArray[Any]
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
    """Plane by plane and offset by offset, weigh every pair that has a voxel in the tile's core.

    Taps are a patch's flat offsets along one axis. As tuples, their loops are unrolled.
    """
    first_plane, stop_plane, plane_size, margin = extent
    corner = (z_taps[-1] + y_taps[-1] + x_taps[-1]) // 2  # from a patch's first voxel to its middle
    per_voxel = f32(1 / (len(z_taps) * len(y_taps) * len(x_taps)))
    for plane in range(stop_plane):
        for pair in range(len(shifts)):
            planes_on, along = shifts[pair, 0], shifts[pair, 1]
            if plane + planes_on < first_plane:
                continue
            start = plane * plane_size + margin - max(along, 0)
            count = plane_size - 2 * margin + abs(along)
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
    """Add each weighted difference to the sums of the voxels from `here` on."""
    for step in range(count):
        at, weight = here + u64(step), likeness[step]
        gap = values[there + u64(step)] - values[at]
        pulls[at] += weight * gap if weight > 0 else f32(0)
        weights[at] += weight
