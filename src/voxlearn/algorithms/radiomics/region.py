"""A region's voxels, laid out so that a neighbour is a fixed offset away in a flat array."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.jit import kernel

Floats = NDArray[np.float64]
Indices = NDArray[np.uint64]
"""Positions in a flat array. Unsigned ones spare a kernel the test for counting from the end."""
Values = dict[str, Any]
"""Features by tag."""

_DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


def directions(flat: bool) -> NDArray[np.int64]:
    """One of each opposite pair of neighbours: 4 within a slice, or 13. The first runs along a row."""
    return _DIRECTIONS[:4] if flat else _DIRECTIONS


def strides(shape: tuple[int, ...]) -> NDArray[Any]:
    """The offsets of the next slice, row and column."""
    return np.array([shape[1] * shape[2], shape[2], 1])


def indices_of(mask: NDArray[np.bool_]) -> Indices:
    return np.flatnonzero(mask).view(np.uint64)


def padded(volume: NDArray[Any], reach: Any = (1, 1, 1)) -> NDArray[Any]:
    """`volume` inside a border of zeros. `np.pad` takes longer than measuring a small region."""
    larger = np.zeros([n + 2 * extra for n, extra in zip(volume.shape, reach, strict=True)], volume.dtype)
    larger[tuple(slice(extra, extra + n) for n, extra in zip(volume.shape, reach, strict=True))] = volume
    return larger


def mean_of_defined(rows: Floats) -> Floats:
    """The mean of each column over the matrices, one a row, for which that feature is defined."""
    if len(rows) == 1:
        return rows[0]
    defined = np.isfinite(rows)
    return rows.sum(0, where=defined) / defined.sum(0)


@dataclass(eq=False)
class Region:
    """IBSI's two masks: `mask` gives the shape, and `kept` is what re-segmentation leaves of it."""

    mask: NDArray[np.bool_]
    """Tight, but for a border of one voxel."""
    voxels: Indices
    kept: Indices
    values: Floats
    """The intensities at `kept`, of which there is at least one."""
    steps: Floats
    flat: bool
    """The image is 2-D."""

    def __post_init__(self) -> None:
        self.spacing: Floats = np.sqrt((self.steps**2).sum(0))
        self.voxel_size = float(abs(np.linalg.det(self.steps)))
        self.low, self.high = float(self.values.min()), float(self.values.max())
        self.mean, self.variance = _mean_and_variance(self.values, self.low)
        self.size = len(self.voxels) * self.voxel_size
        self.radius: float = (
            (self.size / np.pi) ** (1 / 2) if self.flat else (self.size * 0.75 / np.pi) ** (1 / 3)
        )
        """Of the disc or ball of the same size."""

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The centre of the mask, and the covariance of its voxels' positions, in mm."""
        return self.weighted_moments(self.voxels, np.ones(1))

    def weighted_moments(self, voxels: Indices, weights: Floats) -> tuple[Floats, Floats]:
        sums = np.zeros((4, 4))
        _sum_positions(voxels.view(np.int64), weights, self.mask.shape, sums)
        total, first, second = sums[0, 0], sums[0, 1:], sums[1:, 1:]
        covariance = (second * total - first * first[:, None]) / total**2
        return self.steps @ first / total, self.steps @ covariance @ self.steps.T


@kernel(fastmath=True)
def _mean_and_variance(values: Floats, origin: float) -> tuple[float, float]:
    total = squares = 0.0
    for index in range(len(values)):
        total += values[index] - origin
        squares += (values[index] - origin) ** 2
    shift = total / len(values)
    return origin + shift, max(squares / len(values) - shift**2, 0.0)


@kernel
def _sum_positions(voxels: NDArray[np.int64], weights: Floats, shape: tuple[int, ...], sums: Floats) -> None:
    """Add up the outer products of (1, slice, row, column), a row at a time. One weight serves for all."""
    _, height, width = shape
    index, step = 0, np.uint64(len(weights) > 1)
    while index < len(voxels):
        line = voxels[index] // width
        total = first = second = 0.0
        while index < len(voxels) and voxels[np.uint64(index)] < (line + 1) * width:
            column, weight = voxels[np.uint64(index)] - line * width, weights[np.uint64(index) * step]
            total += weight
            first += weight * column
            second += weight * column * column
            index += 1
        shared = (1, line // height, line % height)
        for a in range(3):
            for b in range(3):
                sums[a, b] += total * shared[a] * shared[b]
            sums[a, 3] += first * shared[a]
            sums[3, a] += first * shared[a]
        sums[3, 3] += second
