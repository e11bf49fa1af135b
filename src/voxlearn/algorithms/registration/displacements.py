"""A field of displacements: where it takes places, where they came from, and how it changes volumes.

A field has three components, in voxels along its grid's axes. It is linear between voxels, and the edge's
values go on outwards. Places are three rows of indices.
"""

from typing import Any

import numpy as np

from voxlearn.algorithms.arrays import Floats, Singles
from voxlearn.algorithms.registration.pyramid import BLOCK_VOXELS, interpolate, smoothed, values_at
from voxlearn.algorithms.simd import f32
from voxlearn.algorithms.volumes.boxes import bounding_box, widened
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

_LEAST_VOLUME = 0.02  # of a voxel's own: safely above what rounding could fold
_LOCAL_ROUNDS = 40
_REACH = 7  # voxels: of a round's smoothing, and of that of its weights
_SOLVED = 1e-4  # voxels
_MOST_TRIALS = 200


def displaced(field: Singles, places: Floats) -> Floats:
    """Where the field takes places."""
    return places + [values_at(part, places) for part in field]


def inverse_displaced(field: Singles, places: Floats) -> Floats:
    """The places that the field takes to these, by Newton's method. NaN where a fold hides the answer."""
    sources = np.empty(places.shape)
    _solve(field, np.ascontiguousarray(places), sources)
    return sources


def volume_ratios(field: Singles) -> tuple[Singles, Singles]:
    """Each voxel's Jacobian determinant by central differences, and the least of its eight one-sided ones."""
    padded = np.pad(field, [(0, 0), *[(1, 1)] * 3], mode="reflect", reflect_type="odd")
    mean, least = np.empty_like(field[0]), np.empty_like(field[0])
    planes = BLOCK_VOXELS // mean[0].size + 1
    map_blocks(lambda start, stop: _determinants(padded, mean, least, start, stop), len(mean), planes)
    return mean, least


def unfold(field: Singles) -> None:
    """Smooth the field wherever a corner of a cell is nearly inside out, until none is.

    If that does not do, the whole field shrinks, which must end it.
    """
    part = field
    for _ in range(_LOCAL_ROUNDS):
        folded = volume_ratios(np.ascontiguousarray(part))[1] < _LEAST_VOLUME
        if not folded.any():
            break
        box, _ = widened(bounding_box(folded), [_REACH] * 3, folded.shape)
        part = part[:, *box]
        part += np.minimum(20 * smoothed(folded[box], 1.0), 1) * (smoothed(part, 0.8) - part)
    while part is not field and volume_ratios(field)[1].min() < _LEAST_VOLUME / 2:
        field[:] = 0.95 * smoothed(field, 0.8)


@kernel(inline=True, fastmath=True)
def _determinant(a: Any, b: Any, c: Any) -> Any:
    return (
        a[0] * (b[1] * c[2] - b[2] * c[1])
        + a[1] * (b[2] * c[0] - b[0] * c[2])
        + a[2] * (b[0] * c[1] - b[1] * c[0])
    )


@kernel(inline=True, fastmath=True)
def _edge(field: Singles, start: Any, end: Any) -> Any:
    """What the step between two voxels becomes."""
    (z, y, x), (to_z, to_y, to_x) = start, end
    return (
        field[0, to_z, to_y, to_x] - field[0, z, y, x] + f32(to_z - z),
        field[1, to_z, to_y, to_x] - field[1, z, y, x] + f32(to_y - y),
        field[2, to_z, to_y, to_x] - field[2, z, y, x] + f32(to_x - x),
    )


@kernel(fastmath=True)
def _determinants(padded: Singles, mean: Singles, least: Singles, start: int, stop: int) -> None:
    """A determinant is linear in each column, so the central one is the mean of the one-sided ones."""
    for z in range(max(start, 0), stop):
        for y in range(mean.shape[1]):
            for x in range(mean.shape[2]):
                here = (z + 1, y + 1, x + 1)
                downs = _edge(padded, (z, y + 1, x + 1), here), _edge(padded, here, (z + 2, y + 1, x + 1))
                across = _edge(padded, (z + 1, y, x + 1), here), _edge(padded, here, (z + 1, y + 2, x + 1))
                along = _edge(padded, (z + 1, y + 1, x), here), _edge(padded, here, (z + 1, y + 1, x + 2))
                total, lowest = f32(0), f32(1e30)
                for corner in range(8):
                    volume = _determinant(downs[corner >> 2], across[corner >> 1 & 1], along[corner & 1])
                    total, lowest = total + volume, min(lowest, volume)
                mean[z, y, x], least[z, y, x] = total / f32(8), lowest


@kernel
def _solve(field: Singles, targets: Floats, sources: Floats) -> None:
    """A step that misses by more than the last is halved. Where that stalls, a plain step leaves the spot."""
    for i in range(targets.shape[1]):
        z, y, x = targets[0, i], targets[1, i], targets[2, i]
        dz = dy = dx = 0.0
        best, share = np.inf, 1.0
        for _ in range(_MOST_TRIALS):
            at_z, at_y, at_x = z + share * dz, y + share * dy, x + share * dx
            w = interpolate(field[0], at_z, at_y, at_x)
            v = interpolate(field[1], at_z, at_y, at_x)
            u = interpolate(field[2], at_z, at_y, at_x)
            miss = (targets[0, i] - at_z - w[0], targets[1, i] - at_y - v[0], targets[2, i] - at_x - u[0])
            distance = abs(miss[0]) + abs(miss[1]) + abs(miss[2])
            if distance >= best and share > 0.1:
                share /= 2
                continue
            z, y, x, is_stalled, best, share = at_z, at_y, at_x, distance >= best, distance, 1.0
            if best < _SOLVED:
                break
            # Beyond the grid the field is constant.
            in_z, in_y, in_x = 1.0 * (z >= 0), 1.0 * (y >= 0), 1.0 * (x >= 0)
            a = (1 + in_z * w[1], in_z * v[1], in_z * u[1])
            b = (in_y * w[2], 1 + in_y * v[2], in_y * u[2])
            c = (in_x * w[3], in_x * v[3], 1 + in_x * u[3])
            volume = _determinant(a, b, c)
            if is_stalled or volume < 1e-3:
                dz, dy, dx, best = miss[0] / 2, miss[1] / 2, miss[2] / 2, np.inf
            else:
                dz, dy = _determinant(miss, b, c) / volume, _determinant(a, miss, c) / volume
                dx = _determinant(a, b, miss) / volume
        if not best < 100 * _SOLVED:
            z = y = x = np.nan
        sources[0, i], sources[1, i], sources[2, i] = z, y, x
