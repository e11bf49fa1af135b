"""What surrounds a voxel, at several scales in mm, computed one tile at a time.

At each scale the image is smoothed by a Gaussian that sees only the mask (normalised convolution: Knutsson
and Westin, CVPR 1993). Central differences of that give the gradient and the Hessian, in units of the
Gaussian's width, so that they keep their size across scales. Every voxel's sums are taken in one order, so
its features are the same bytes in any tile. Cost: the tile's voxels times the Gaussians' lengths.

Saved models depend on these definitions. Add features; never change one.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.simd import f32
from voxlearn.algorithms.volumes.boxes import Box, bounding_box, box_lengths, cut, shrunk, within
from voxlearn.algorithms.volumes.convolution import convolve
from voxlearn.runtime.jit import kernel

MEASURES = ("mean", "spread", "gradient", "Laplacian", "highest curvature", "lowest curvature")
"""Spread is the local standard deviation. Curvatures are eigenvalues of the Hessian."""

_CUT_OFF = 2.5  # standard deviations
_LEAST_VARIANCE = f32(2.5e-5)  # hides the rounding noise of flat regions
_TILE_2D, _TILE_3D = 384, (32, 64, 192)
_RUN = 1024
u64 = np.uint64


@dataclass(frozen=True)
class ScaleSpace:
    """Gaussians of the widths `scales` on a 3-D grid. An axis of length 1 is not smoothed."""

    scales: Sequence[float]
    spacing: Sequence[float]
    shape: Sequence[int]

    @cached_property
    def rim(self) -> NDArray[np.intp]:
        """The voxels that a difference needs on each side: 1, or 0 along an axis of length 1."""
        return (np.array(self.shape) > 1).astype(np.intp)

    @cached_property
    def margin(self) -> NDArray[np.intp]:
        """How many voxels away, along each axis, a value can still change a feature."""
        return np.max([[len(taps) // 2 for taps in axes] for axes in self._taps], axis=0) + self.rim

    def tiles(self, wanted: NDArray[np.bool_], most: int) -> list[Box]:
        """Boxes that hold each of the wanted voxels once, and at most `most` of them."""
        if not wanted.any():
            return []
        sides = np.maximum(_TILE_3D if self.rim.all() else _TILE_2D, 1.5 * self.margin).astype(int)
        around = bounding_box(wanted)
        boxes = (within(box, around) for box in cut(box_lengths(around), sides.tolist()))
        return [tile for box in boxes for tile in _tight_boxes(wanted, box, most)]

    def smooth(self, padded: NDArray[np.float32], scale: int) -> NDArray[np.float32]:
        """A tile with its margin, smoothed at the scale of that index. It is flat, and keeps only the rim."""
        for axis in np.flatnonzero(self.rim).tolist():
            padded = convolve(padded, self._taps[scale][axis], axis, int(self.margin[axis]) - 1)
        return padded.ravel()

    @cached_property
    def _taps(self) -> list[list[NDArray[np.float32]]]:
        axes = list(zip(self.spacing, self.shape, strict=True))
        return [[_gaussian(scale, step, length) for step, length in axes] for scale in self.scales]


class Tile:
    """The `wanted` voxels of a box. `inside` is the mask of that box with its margin."""

    def __init__(self, space: ScaleSpace, inside: NDArray[np.bool_], wanted: NDArray[np.bool_]) -> None:
        rimmed, weights = np.pad(wanted, space.rim[:, None]), inside.astype(np.float32)
        self._space, self._wanted, self._sites = space, wanted, np.flatnonzero(rimmed)
        self._steps = space.rim * [rimmed[0].size, rimmed.shape[2], 1]
        self._shares = [np.maximum(space.smooth(weights, n), f32(1e-30)) for n in range(len(space.scales))]
        self.enclosure = [shares.take(self._sites) for shares in self._shares]
        """For each scale and voxel, the share of the Gaussian that falls inside the mask."""

    def pick(self, padded: NDArray[Any]) -> NDArray[Any]:
        """The wanted voxels' values in a box with its margin."""
        margin = self._space.margin
        return padded[tuple(map(slice, margin, margin + self._wanted.shape))][self._wanted]

    def measure(self, padded: NDArray[np.float32], measures: NDArray[np.float32]) -> None:
        """Fill `measures` (scales, `MEASURES`, voxels) from a box with its margin, 0 outside the mask."""
        space, squares, scratch = self._space, np.square(padded), np.empty((6, _RUN), np.float32)
        for scale, rows in enumerate(measures):
            means = space.smooth(padded, scale)
            means /= self._shares[scale]
            units = (space.scales[scale] / np.array(space.spacing)).astype(np.float32)
            _differentiate(means, self._sites, self._steps, units, rows, scratch)
            mean_squares = space.smooth(squares, scale).take(self._sites) / self.enclosure[scale]
            np.sqrt(np.maximum(mean_squares - np.square(rows[0]), _LEAST_VARIANCE), out=rows[1])


def _gaussian(scale: float, step: float, length: int) -> NDArray[np.float32]:
    """The weights along an axis of `length` voxels."""
    radius = min(max(math.floor(_CUT_OFF * scale / step + 0.501), 1), length - 1)
    # The floor gives a voxel outside the mask its neighbour's value, however thick the slices.
    taps = np.maximum(np.exp(-0.5 * (np.arange(radius + 1) * step / scale) ** 2), 1e-4)
    return (np.append(taps[:0:-1], taps) / (2 * taps.sum() - taps[0])).astype(np.float32)


def _tight_boxes(wanted: NDArray[np.bool_], box: Box, most: int) -> Iterator[Box]:
    """Shrink `box` to its wanted voxels, and halve it while it holds more than `most`."""
    if not (count := np.count_nonzero(wanted[box])):
        return
    box = shrunk(box, wanted)
    if count <= max(most, 1):
        yield box
        return
    axis = int(np.argmax(wanted[box].shape))
    start, stop = box[axis].start, box[axis].stop
    for half in (slice(start, (start + stop) // 2), slice((start + stop) // 2, stop)):
        yield from _tight_boxes(wanted, (*box[:axis], half, *box[axis + 1 :]), most)


@kernel
def _differentiate(
    means: NDArray[Any],
    sites: NDArray[Any],
    steps: NDArray[Any],
    units: NDArray[Any],
    rows: NDArray[Any],
    hessian: NDArray[Any],
) -> None:
    """Fill all `MEASURES` but the spread. Gathering is one loop, so that the other vectorises."""
    z, y, x = u64(steps[0]), u64(steps[1]), u64(steps[2])
    per_z, per_y, per_x = units[0], units[1], units[2]
    for start in range(0, len(sites), _RUN):
        length, first = u64(min(_RUN, len(sites) - start)), u64(start)
        for i in range(length):
            at = u64(sites[first + i])
            slope_z, hessian[0, i] = _along(means, at, z, per_z)
            slope_y, hessian[1, i] = _along(means, at, y, per_y)
            slope_x, hessian[2, i] = _along(means, at, x, per_x)
            hessian[3, i] = _across(means, at, z, y) * per_z * per_y
            hessian[4, i] = _across(means, at, z, x) * per_z * per_x
            hessian[5, i] = _across(means, at, y, x) * per_y * per_x
            rows[0, first + i] = means[at]
            rows[2, first + i] = np.sqrt(slope_z * slope_z + slope_y * slope_y + slope_x * slope_x)
        _eigenvalues(hessian, length, rows[3][start:], rows[4][start:], rows[5][start:])


@kernel(inline=True)
def _along(values: NDArray[Any], at: Any, step: Any, unit: Any) -> tuple[Any, Any]:
    before, here, after = values[at - step], values[at], values[at + step]
    return (after - before) * f32(0.5) * unit, ((after - here) + (before - here)) * unit * unit


@kernel(inline=True)
def _across(values: NDArray[Any], at: Any, one: Any, other: Any) -> Any:
    ahead, behind = at + one, at - one
    return f32(0.25) * (
        (values[ahead + other] - values[ahead - other]) - (values[behind + other] - values[behind - other])
    )


@kernel(inline=True)
def _eigenvalues(
    hessian: NDArray[Any], length: Any, traces: NDArray[Any], highest: NDArray[Any], lowest: NDArray[Any]
) -> None:
    """By the trigonometric solution of the cubic (Smith, Communications of the ACM 4(4), 1961)."""
    for i in range(length):
        trace = hessian[0, i] + hessian[1, i] + hessian[2, i]
        mean = trace * f32(1 / 3)
        a, b, c = hessian[0, i] - mean, hessian[1, i] - mean, hessian[2, i] - mean
        d, e, f = hessian[3, i], hessian[4, i], hessian[5, i]
        size = np.sqrt((a * a + b * b + c * c) * f32(1 / 6) + (d * d + e * e + f * f) * f32(1 / 3))
        determinant = a * (b * c - f * f) - d * (d * c - e * f) + e * (d * f - b * e)
        cosine = determinant / (f32(2) * size * size * size + f32(1e-30))
        traces[i] = trace
        highest[i] = mean + f32(2) * size * _trisect(cosine)
        lowest[i] = mean - f32(2) * size * _trisect(-cosine)


@kernel(inline=True)
def _trisect(cosine: Any) -> Any:
    """cos(arccos(x) / 3) to 1e-5, as a polynomial in the half angle's cosine."""
    half = np.sqrt(max(f32(0.5) + f32(0.5) * cosine, f32(0)))
    return f32(0.500009) + half * (
        f32(0.576849) + half * (f32(-0.106669) + half * (f32(0.038626) + half * f32(-0.008823)))
    )
