"""Working copies of an image for registration: shrunk, smoothed, and looked up at displaced positions.

All are float32, in C order and without NaN, so that each kernel is compiled once. A picture is a volume whose
first axis has length 1 and runs along the first coordinate. Results for the user are made by the
resampler in `images/`, which shares `values_at`.

The smoothing here is over twice as fast as `volumes/convolution.py`, since its radius is fixed and it filters
all three axes in one pass. Each step of a deformable registration calls it three times.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.arrays import Floats, Singles, unsigned
from voxlearn.algorithms.simd import f32
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

BLOCK_VOXELS = 2**17
_RADIUS = 3  # of every filter, so that its loop is unrolled
_WIDEST_SIGMA = 1.5  # in voxels: what that radius holds. Wider Gaussians take several passes.
_STEPS = 2**16
_NO_FIELD = np.zeros((3, 0), np.float32)


class Volume(NamedTuple):
    """Values with three axes, and the 4x4 matrix that takes their indices to mm."""

    values: NDArray[Any]
    affine: Floats

    @property
    def spacing(self) -> Floats:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def ndim(self) -> int:
        """The number of axes that are longer than 1."""
        return sum(length > 1 for length in self.values.shape)

    @property
    def side(self) -> float:
        """That of a cube, or square, of the same size, in mm."""
        lengths = (self.spacing * self.values.shape)[np.array(self.values.shape) > 1]
        return float(lengths.prod() ** (1 / max(1, len(lengths))))

    def positions(self, indices: ArrayLike) -> Floats:
        """Rows of indices as rows of mm."""
        return transformed(self.affine, indices)

    def factors(self, size: float) -> NDArray[np.intp]:
        """How many voxels along each axis make about `size` mm."""
        return np.clip(np.floor(size / self.spacing + 0.3), 1, self.values.shape).astype(np.intp)

    def shrunk(self, size: float, dtype: type = np.float32) -> "Volume":
        """The means of blocks that are about `size` mm long. NaN and infinity count as the lowest value."""
        values, affine = _finite(self.values), self.affine.copy()
        factors = self.factors(size)
        for axis, factor in enumerate(factors.tolist()):
            if factor == 1:
                continue
            lines = np.moveaxis(values, axis, 0)
            end = len(lines) - len(lines) % factor
            sums: np.ndarray = lines[:end:factor].astype(dtype)
            for first in range(1, factor):
                sums += lines[first:end:factor]
            values = np.moveaxis(sums, 0, axis)
            affine[:, 3] += affine[:, axis] * (factor - 1) / 2
            affine[:, axis] *= factor
        return Volume(np.divide(values, factors.prod(), dtype=dtype, order="C"), affine)

    def scaled(self, low: float, high: float, most: float = 1) -> "Volume":
        """With `low` at 0 and `high` at 1, and cut off below 0 and above `most`.

        A search magnifies any rounding error. So give float64, which is rounded here to the same bytes in any
        unit.
        """
        steps = np.rint((self.values - low) * (_STEPS / ((high - low) or 1)))
        return Volume(steps.clip(0, most * _STEPS).astype(np.float32) / _STEPS, self.affine)

    def normalised(self) -> "Volume":
        """From 0 to 1, with the extreme values cut off unless there is nothing else."""
        low, high = np.percentile(self.values.ravel()[:: 7 + self.values.size // 2**20 * 12], [0.5, 99.5])
        if low == high:
            low, high = self.values.min(), self.values.max()
        return self.scaled(float(low), float(high))

    def blurred(self, sigma: float) -> "Volume":
        """Smoothed by a Gaussian of `sigma` mm."""
        return Volume(smoothed(self.values, sigma / self.spacing), self.affine)

    def onto(self, affine: Floats, shape: tuple[int, ...], field: Singles = _NO_FIELD) -> Singles:
        """The values at another grid's voxels, each displaced by `field`, which is in that grid's voxels.

        Interpolation is linear, and the edge's values go on outwards.
        """
        matrix = np.linalg.solve(self.affine, affine).astype(float)
        target = np.empty(shape, np.float32)

        def fill(start: int, stop: int) -> None:
            scratch = np.empty((3, shape[2]), np.float32)
            _look_up(self.values, matrix, field.reshape(3, -1), target, start, stop, scratch)

        map_blocks(fill, shape[0] * shape[1], BLOCK_VOXELS // shape[2] + 1)
        return target

    def at(self, positions: Floats) -> Singles:
        """The values at rows of positions in mm."""
        return values_at(self.values, transformed(np.linalg.inv(self.affine), positions).T)

    def covers(self, affine: Floats, shape: tuple[int, ...]) -> NDArray[np.bool_]:
        """Which of another grid's voxels lie in this volume."""
        matrix = np.linalg.solve(self.affine, affine).astype(np.float32)
        planes, rows, columns = np.indices(shape, np.float32, sparse=True)
        covered = np.ones(shape, bool)
        for (down, across, along, first), length in zip(matrix[:3], self.values.shape, strict=True):
            off_centre = (first - (length - 1) / 2 + down * planes + across * rows) + along * columns
            covered &= np.abs(off_centre) <= length / 2
        return covered


def transformed(matrix: NDArray[Any], points: ArrayLike) -> Floats:
    """Rows of points, taken through a 4x4 matrix."""
    return np.einsum("...j,ij->...i", np.asarray(points), matrix[:3, :3]) + matrix[:3, 3]


def values_at(values: NDArray[Any], places: Floats) -> NDArray[Any]:
    """The values, which are floats in C order, interpolated linearly at three rows of finite indices."""
    target = np.empty(places.shape[1], values.dtype)
    _gather(values, np.ascontiguousarray(places), target)
    return target


def smoothed(values: NDArray[Any], sigma: ArrayLike) -> Singles:
    """Smooth the last three axes by a Gaussian of `sigma` voxels: one number, or one for each axis."""
    sigmas = np.maximum(np.broadcast_to(sigma, 3), 1e-3)
    passes = math.ceil((sigmas.max() / _WIDEST_SIGMA) ** 2)
    taps = np.exp(-0.5 * passes * (np.arange(_RADIUS + 1) / sigmas[:, None]) ** 2)
    for _ in range(passes):
        values = filtered(values, taps)
    return values


def filtered(values: NDArray[Any], taps: Floats) -> Singles:
    """Weighted means along the last three axes. A row of `taps` has an axis's 4 weights, from the centre out.

    The edge's values go on outwards.
    """
    weights = (taps / (2 * taps.sum(axis=1) - taps[:, 0])[:, None]).astype(np.float32)
    depth, height, width = values.shape[-3:]
    source = np.ascontiguousarray(values, np.float32).reshape(-1)
    target = np.empty_like(source)

    def fill(start: int, stop: int) -> None:
        scratch = np.zeros((2, (height + 2 * _RADIUS) * width + 2 * _RADIUS), np.float32)
        _filter_planes(source, (depth, height, width), weights, target, start, stop, scratch[0], scratch[1])

    map_blocks(fill, source.size // (height * width), 2 * BLOCK_VOXELS // (height * width) + 1)
    return target.reshape(values.shape)


def _finite(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind != "f" or (known := np.isfinite(values)).all():
        return values
    if not known.any():
        return np.zeros_like(values)
    return np.where(known, values, values[known].min())


@kernel(fastmath=True)
def _filter_planes(
    source: Singles,
    shape: tuple[int, int, int],
    taps: Singles,
    target: Singles,
    start: int,
    stop: int,
    padded: Singles,
    rows: Singles,
) -> None:
    """Filter along each axis in turn while a plane is in the cache. Each pass runs over the whole plane."""
    depth, height, width = shape
    area, margin = height * width, _RADIUS * width
    one, radius = np.int64(1), np.int64(_RADIUS)  # `_weigh` would be compiled again for each literal
    for plane in range(start, stop):
        z, first = plane % depth, plane * area
        _weigh(source, first, area, z, depth - 1 - z, taps[0], padded, margin, area)
        for i in range(margin):
            padded[unsigned(margin - 1 - i)] = padded[unsigned(margin - 1 - i + width)]
            padded[unsigned(margin + area + i)] = padded[unsigned(margin + area + i - width)]
        _weigh(padded, margin, width, radius, radius, taps[1], rows, radius, area)
        _weigh(rows, radius, one, radius, radius, taps[2], target, first, area)
        for edge in range(min(2 * _RADIUS, width)):  # these columns took values from the next row
            x = edge if edge < _RADIUS else width - 1 - (edge - _RADIUS)
            for y in range(height):
                at = y * width + x
                total = taps[2, 0] * rows[unsigned(_RADIUS + at)]
                for tap in range(1, _RADIUS + 1):
                    left, right = at - min(tap, x), at + min(tap, width - 1 - x)
                    total += taps[2, tap] * (rows[unsigned(_RADIUS + left)] + rows[unsigned(_RADIUS + right)])
                target[unsigned(first + at)] = total


@kernel(inline=True, fastmath=True)
def _weigh(
    source: Singles,
    centre: Any,
    step: Any,
    before: Any,
    after: Any,
    taps: Singles,
    target: Singles,
    first: Any,
    count: int,
) -> None:
    """Weigh `count` values with their neighbours, `step` apart, of which so many lie before and after."""
    back1, on1 = unsigned(centre - min(1, before) * step), unsigned(centre + min(1, after) * step)
    back2, on2 = unsigned(centre - min(2, before) * step), unsigned(centre + min(2, after) * step)
    back3, on3 = unsigned(centre - min(3, before) * step), unsigned(centre + min(3, after) * step)
    own, near, middle, far = taps[0], taps[1], taps[2], taps[3]
    for i in range(unsigned(count)):
        target[unsigned(first) + i] = (
            own * source[unsigned(centre) + i]
            + near * (source[back1 + i] + source[on1 + i])
            + middle * (source[back2 + i] + source[on2 + i])
            + far * (source[back3 + i] + source[on3 + i])
        )


@kernel(fastmath=True)
def _look_up(
    values: Singles, matrix: Floats, field: Singles, target: Singles, start: int, stop: int, places: Singles
) -> None:
    """Find a row's places first, in loops that vectorise, and then gather its values."""
    height, width = target.shape[1], target.shape[2]
    for row in range(start, stop):
        z, y, first = unsigned(row // height), unsigned(row % height), unsigned(row * width)
        for axis in range(3):
            down, across, along = f32(matrix[axis, 0]), f32(matrix[axis, 1]), f32(matrix[axis, 2])
            origin = f32(matrix[axis, 0] * z + matrix[axis, 1] * y + matrix[axis, 3])
            for x in range(width):
                places[axis, x] = origin + along * f32(np.int32(x))
            for i in range(unsigned(width if field.shape[1] else 0)):
                at = first + i
                places[axis, i] += down * field[0, at] + across * field[1, at] + along * field[2, at]
        for x in range(width):
            target[z, y, x] = interpolate(values, places[0, x], places[1, x], places[2, x])[0]


@kernel(fastmath=True)
def _gather(values: NDArray[Any], places: Floats, target: NDArray[Any]) -> None:
    for i in range(len(target)):
        target[i] = interpolate(values, places[0, i], places[1, i], places[2, i])[0]


@kernel(inline=True, fastmath=True)
def interpolate(values: Singles, z: Any, y: Any, x: Any) -> tuple[Any, Any, Any, Any]:
    """The trilinear value at a place, and its slope along each axis."""
    z0, z1, w = _between(z, values.shape[0])
    y0, y1, v = _between(y, values.shape[1])
    x0, x1, u = _between(x, values.shape[2])
    a, b, c, d = values[z0, y0, x0], values[z0, y1, x0], values[z1, y0, x0], values[z1, y1, x0]
    rise_a, rise_b = values[z0, y0, x1] - a, values[z0, y1, x1] - b
    rise_c, rise_d = values[z1, y0, x1] - c, values[z1, y1, x1] - d
    a, b, c, d = a + u * rise_a, b + u * rise_b, c + u * rise_c, d + u * rise_d
    near, far = a + v * (b - a), c + v * (d - c)
    rise_near, rise_far = rise_a + v * (rise_b - rise_a), rise_c + v * (rise_d - rise_c)
    slope_y = (b - a) + w * ((d - c) - (b - a))
    return near + w * (far - near), far - near, slope_y, rise_near + w * (rise_far - rise_near)


@kernel(inline=True, fastmath=True)
def _between(place: Any, length: int) -> tuple[Any, Any, Any]:
    """The voxels before and after a place, and the latter's share."""
    place = min(max(place, f32(0)), f32(length - 1))
    before: Any = np.int64(place)
    return unsigned(before), unsigned(min(before + 1, length - 1)), place - f32(before)
