"""A region's voxels, laid out so that a neighbour is a fixed offset away in a flat array."""

from collections.abc import Callable, Sequence
from functools import wraps
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.runtime.jit import kernel

# The types that the kernels are compiled for.
Pixels = NDArray[np.floating[Any]]
"""A part of an image, in 32 or 64 bits. NaN is unknown."""
Integers = NDArray[np.int64]
Counts = NDArray[np.int32]
Numbers = NDArray[np.uint32]
Ranks = NDArray[np.uint16]
"""Places among the grey levels that occur, from 1. Outside the region they are 0."""
Indices = NDArray[np.uint64]
"""Positions in a flat array. Unsigned ones spare a kernel the test for counting from the end."""
Values = dict[str, Any]
"""Features by tag."""
Found = TypeVar("Found")

_DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)])


def directions(flat: bool) -> Integers:
    """One of each opposite pair of neighbours: 4 within a slice, or 13. The first runs along a row."""
    return _DIRECTIONS[:4] if flat else _DIRECTIONS


def strides(shape: tuple[int, ...]) -> NDArray[Any]:
    """The offsets of the next slice, row and column."""
    return np.array([shape[1] * shape[2], shape[2], 1])


def padded(volume: NDArray[Any], reach: Any = (1, 1, 1)) -> NDArray[Any]:
    """`volume`, in C order, inside a border of zeros."""
    sides = list(zip(volume.shape, reach, strict=True))
    bordered = np.zeros([length + 2 * border for length, border in sides], volume.dtype)
    bordered[tuple(slice(border, border + length) for length, border in sides)] = volume
    return bordered


def mean_of_defined(rows: Sequence[Floats]) -> list[float]:
    """The mean of each column over the matrices, one a row, for which that feature is defined."""
    means = np.empty(rows[0].shape[1])
    _average_finite(np.concatenate(rows), means)
    return means.tolist()


@kernel
def _average_finite(rows: Floats, means: Floats) -> None:
    for column in range(len(means)):
        total = count = 0.0
        for row in range(len(rows)):
            if np.isfinite(rows[row, column]):
                total += rows[row, column]
                count += 1
        means[column] = total / count


class Mask:
    """A region's shape: IBSI's morphological mask. All the channels of a scan share it."""

    def __init__(self, inside: Flags, steps: Floats, flat: bool) -> None:
        self.inside = padded(inside)
        """The bounding box with an empty border of one voxel, so that every voxel has all its neighbours."""
        self.voxels: Indices = self.inside.ravel().nonzero()[0].view(np.uint64)
        self.extent = np.array(inside.shape)
        self.steps, self.flat = steps, flat
        self.spacing: Floats = np.sqrt((steps**2).sum(0))
        self.voxel_size = float(abs(np.linalg.det(steps)))
        self.size = len(self.voxels) * self.voxel_size
        self.radius: float = (self.size / np.pi) ** (1 / 2) if flat else (self.size * 0.75 / np.pi) ** (1 / 3)
        """Of the disc or ball of the same size."""
        self.offsets = directions(False) @ strides(self.inside.shape)
        """From a voxel to its neighbour in each of the `directions`."""
        self.results: dict[tuple[Any, ...], Any] = {}

    @property
    def finest_spacing(self) -> float:
        return self.spacing[int(self.flat) :].min()


class Region:
    """A mask with the intensities of one channel, at the voxels that re-segmentation has `kept`."""

    def __init__(self, mask: Mask, kept: Indices, values: Floats) -> None:
        self.mask, self.kept, self.values = mask, kept, values
        self.low, self.high = float(values.min()), float(values.max())
        self.mean, self.variance = _mean_and_variance(values, self.low)


def once_per_mask(function: Callable[..., Found]) -> Callable[..., Found]:
    """Keep a function's result in the mask, for the other families and channels that need it."""

    @wraps(function)
    def cached(mask: Mask, *choices: Any) -> Found:
        if (function, choices) not in mask.results:
            mask.results[function, choices] = function(mask, *choices)
        return mask.results[function, choices]

    return cached


@once_per_mask
def moments(mask: Mask) -> tuple[Floats, Floats]:
    """The centre of the mask, and the covariance of its voxels' positions, in mm."""
    sums = position_sums(mask, mask.voxels, np.ones(1))
    total, first, second = sums[0, 0], sums[0, 1:], sums[1:, 1:]
    covariance = (second * total - first * first[:, None]) / total**2
    return mask.steps @ first / total, mask.steps @ covariance @ mask.steps.T


def position_sums(mask: Mask, voxels: Indices, weights: Floats) -> Floats:
    """The weighted sum of the outer products of (1, slice, row, column). A single weight serves for all."""
    sums = np.zeros((4, 4))
    _sum_positions(voxels.view(np.int64), weights, mask.inside.shape, sums)
    return sums


@kernel(fastmath=True)
def _mean_and_variance(values: Floats, origin: float) -> tuple[float, float]:
    total = squares = 0.0
    for index in range(len(values)):
        total += values[index] - origin
        squares += (values[index] - origin) ** 2
    shift = total / len(values)
    return origin + shift, max(squares / len(values) - shift**2, 0.0)


@kernel
def _sum_positions(voxels: Integers, weights: Floats, shape: tuple[int, ...], sums: Floats) -> None:
    """Within a row only the column changes, so each row is summed first."""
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
