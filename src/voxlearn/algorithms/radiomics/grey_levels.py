"""Discretising intensities, and IBSI's ways of gathering texture matrices over slices and directions.

Matrices have a row for each grey level that occurs, not for each bin, so fine bins cost a small region
little.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.region import Indices, Integers, Numbers, Ranks, Region
from voxlearn.runtime.errors import LimitError
from voxlearn.runtime.jit import kernel

MOST_BINS = 2**20
MOST_LEVELS = 4096
BLOCK = 32
"""Cells of the flat volume that a kernel takes at once. A loop of a fixed length vectorises whole."""
_ON_THE_EDGE = 1e-9  # a value on a bin's edge belongs above it, however its scaling was rounded


class Bins(NamedTuple):
    """A `number` of bins of one width. Values beyond either end go to the bin at that end."""

    start: float
    width: float
    number: int

    @classmethod
    def of_count(cls, low: float, high: float, count: int) -> Self:
        return cls(low, (high - low) / count or 1.0, count)

    @classmethod
    def of_width(cls, start: float, high: float, width: float) -> Self:
        count = max(high - start, 0) / width + _ON_THE_EDGE + 1
        if count > MOST_BINS:
            raise LimitError(
                f"Bins of width {width:g} from {start:g} to {high:g} number {count:,.0f}; at most "
                f"{MOST_BINS:,} are allowed. Use wider bins or `bin_count=`."
            )
        return cls(start, width, int(count))

    def assign(self, values: Floats) -> Numbers:
        """Each value's grey level, from 1."""
        greys = np.empty(len(values), np.uint32)
        _assign(values, float(self.start), float(self.width), float(self.number), greys)
        return greys


class Aggregation(NamedTuple):
    """Which voxels and directions share a texture matrix. Features are averaged over the matrices."""

    flat: bool
    """Neighbours lie within a slice."""
    by_slice: bool
    merged: bool
    """All directions share a matrix."""


AGGREGATIONS = {
    space + way: Aggregation(space != "3D", space == "2D", way != "_avg")
    for space in ("2D", "2_5D", "3D")
    for way in ("_avg", "_comb", "")
}
"""By the ending of a column's name. Matrices that have no direction end in the space alone."""


@dataclass(frozen=True, eq=False)
class Levels:
    """A discretised region."""

    region: Region
    ranks: Ranks
    """The flat volume: 0 outside, else the place of the voxel's grey level in `greys`. A BLOCK follows it."""
    greys: Integers
    """0, then the grey levels that occur."""
    histogram: Integers
    """The voxels in every bin."""
    blocks: Indices
    """Where the blocks begin that cover the region."""

    def offsets(self, aggregation: Aggregation) -> Integers:
        """For each matrix, the offsets of its directions."""
        offsets = self.region.mask.offsets[: 4 if aggregation.flat else None]
        return offsets.reshape((1, -1) if aggregation.merged else (-1, 1))

    def row_offsets(self, aggregation: Aggregation) -> Integers:
        """The offsets of the neighbouring rows that come later in the volume."""
        return self.region.mask.offsets[2 : 4 if aggregation.flat else None : 3]  # no step along the row

    def blocks_over(self, voxels: Indices) -> Indices:
        """Those that cover one of the `parts`. The first and the last may reach beyond it."""
        first, end = (
            self.blocks.searchsorted(voxels[0], "right"),
            self.blocks.searchsorted(voxels[-1], "right"),
        )
        return self.blocks[first - 1 : end]

    def parts(self, aggregation: Aggregation, voxels: NDArray[Any] | None = None) -> list[slice]:
        """The stretches of the sorted `voxels` (by default the kept ones) that share matrices."""
        if not aggregation.by_slice or self.region.mask.flat:
            return [slice(None)]
        depth, height, width = self.region.mask.inside.shape
        voxels = self.region.kept if voxels is None else voxels
        bounds = np.searchsorted(voxels, (np.arange(depth) * height * width).astype(voxels.dtype))
        return [slice(start, stop) for start, stop in pairwise(bounds) if stop > start]


def discretise(region: Region, bins: Bins) -> Levels:
    assigned = bins.assign(region.values)
    histogram = np.bincount(assigned, minlength=bins.number + 1)
    histogram[0] = 1
    greys = np.flatnonzero(histogram)
    if len(greys) > MOST_LEVELS + 1:
        raise LimitError(
            f"Bins of width {bins.width:g} give the region {len(greys) - 1:,} grey levels; at most "
            f"{MOST_LEVELS:,} are allowed, and 8 to 128 are usual. Use wider or fewer bins."
        )
    rank_of = np.zeros(len(histogram), np.uint16)
    rank_of[greys] = np.arange(len(greys))
    ranks = np.zeros(region.mask.inside.size + BLOCK, np.uint16)
    _paint(region.kept, assigned, rank_of, ranks)
    blocks = np.empty(len(ranks) // BLOCK, np.uint64)
    return Levels(region, ranks, greys, histogram[1:], blocks[: _cover(region.kept, blocks)])


@kernel
def count_cells(rows: NDArray[Any], columns: Ranks, voxels: Indices, matrix: NDArray[Any]) -> None:
    """Add 1 to `matrix[rows[voxel], columns[voxel]]` for each voxel.

    Four cells are found before any is counted. Many virtual machines let no load overtake a store whose
    address is unknown, and there this is three times as fast.
    """
    counts, width = matrix.reshape(-1), np.uint64(matrix.shape[1])

    def cell(index: int) -> np.uint64:
        voxel = voxels[np.uint64(index)]
        return rows[voxel] * width + columns[voxel]

    whole = len(voxels) // 4 * 4
    for index in range(0, whole, 4):
        for place in (cell(index), cell(index + 1), cell(index + 2), cell(index + 3)):
            counts[place] += 1
    for index in range(whole, len(voxels)):
        counts[cell(index)] += 1


@kernel
def _cover(voxels: Indices, blocks: Indices) -> int:
    count, end = 0, np.uint64(0)
    for voxel in voxels:
        if voxel >= end:
            blocks[count], end = voxel, voxel + np.uint64(BLOCK)
            count += 1
    return count


@kernel
def _assign(values: Floats, start: float, width: float, count: float, greys: Numbers) -> None:
    for index in range(len(values)):
        grey = (values[index] - start) / width + (1 + _ON_THE_EDGE)
        grey = grey if grey > 1 else 1.0
        greys[index] = np.int32(grey if grey < count else count)


@kernel
def _paint(voxels: Indices, greys: Numbers, rank_of: Ranks, ranks: Ranks) -> None:
    for index in range(len(voxels)):
        ranks[voxels[index]] = rank_of[greys[index]]
