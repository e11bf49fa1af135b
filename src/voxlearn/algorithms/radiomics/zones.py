"""Grey level size zone and distance zone features (Thibault et al., 2014).

A zone is a connected set of voxels of one grey level. Runs along rows are joined by union-find, through
only those links that the previous voxel of the run has not made already.
"""

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics.emphasis import averaged, emphases
from voxlearn.algorithms.radiomics.levels import Aggregation, Levels
from voxlearn.algorithms.radiomics.region import strides
from voxlearn.algorithms.radiomics.types import Counts, Indices, Integers, Numbers, Ranks, Values
from voxlearn.runtime.jit import kernel

_BLOCK = 1024
_ONE = np.uint64(1)


def zone_features(levels: Levels, aggregation: Aggregation) -> tuple[Values, Values]:
    """The size zone features and the distance zone features."""
    firsts, sizes, depths = _zones(levels, aggregation)
    ranks = levels.ranks[firsts]
    parts = [(part, int(sizes[part].sum())) for part in levels.parts(aggregation, firsts)]
    by_size, by_depth = (
        averaged(family, (_describe(levels, ranks[part], measure[part], count) for part, count in parts))
        for family, measure in (("szm", sizes), ("dzm", depths))
    )
    return by_size, by_depth


def _zones(levels: Levels, aggregation: Aggregation) -> Numbers:
    """A voxel of each zone's first run, the zone's size, and its fewest steps out of the mask."""
    mask, voxels = levels.region.mask.inside, levels.region.kept
    depths = np.empty(mask.size, np.int32)
    _measure_depths(mask.ravel(), strides(mask.shape)[int(aggregation.flat) : 2], depths)
    run_of, parents = np.empty(mask.size, np.uint32), np.empty(len(voxels) + 1, np.uint32)
    runs = np.empty((3, len(voxels) + 1), np.uint32)
    run_count = _find_runs(levels.ranks, voxels, depths, run_of, parents, runs)
    links = np.empty((2, 2 * _BLOCK + 1), np.uint32)
    _join_runs(levels.ranks, voxels, levels.row_offsets(aggregation), run_of, parents, links)
    return runs[:, : _gather_zones(parents, run_count, runs)]


def _describe(levels: Levels, ranks: Ranks, measures: Numbers, voxel_count: int) -> Floats:
    """The features of the matrix of zones by grey level and by those sizes or depths that occur."""
    column_of = np.zeros(measures.max() + 1, np.uint32)
    column_of[measures] = 1
    distinct = column_of.nonzero()[0]
    column_of[distinct] = np.arange(len(distinct))
    matrices = np.zeros((1, len(levels.greys), len(distinct)), np.int32)
    _count_zones(ranks, measures, column_of, matrices[0])
    return emphases(matrices, levels.greys, distinct, voxel_count)


@kernel
def _count_zones(ranks: Ranks, measures: Numbers, column_of: Numbers, matrix: Counts) -> None:
    for zone in range(len(ranks)):
        matrix[ranks[zone], column_of[measures[zone]]] += 1


@kernel
def _measure_depths(mask: Flags, offsets: Integers, depths: Counts) -> None:
    """City-block distances: there and back along the rows, then along each axis in `offsets`."""
    depth = 0
    for voxel in range(len(mask)):
        depth = depth + 1 if mask[voxel] else 0
        depths[voxel] = depth
    for back in range(len(mask)):
        mirrored = np.uint64(len(mask) - 1 - back)
        depth = depths[mirrored] if depths[mirrored] <= depth else depth + 1
        depths[mirrored] = depth
    for offset in offsets:
        last = len(mask) // offset - 1
        for turn in range(2 * last):
            source, target = (turn, turn + 1) if turn < last else (2 * last - turn, 2 * last - turn - 1)
            passed, here = depths[source * offset :], depths[target * offset :]
            for index in range(offset):
                through = np.int32(passed[index] + 1)
                here[index] = through if through < here[index] else here[index]


@kernel
def _find_runs(
    ranks: Ranks, voxels: Indices, depths: Counts, run_of: Numbers, parents: Numbers, runs: Numbers
) -> int:
    """Number the runs from 1, and note each one's last voxel, length and least depth."""
    run, length, least = np.uint64(0), 0, 0
    for voxel in voxels:
        starts = ranks[voxel] != ranks[voxel - _ONE]
        run += np.uint64(starts)
        length = length * (not starts) + 1
        least |= starts << 30
        least = depths[voxel] if depths[voxel] < least else least
        run_of[voxel] = parents[run] = run
        runs[0, run], runs[1, run], runs[2, run] = voxel, length, least
    return np.int64(run)  # type: ignore[return-value]


@kernel
def _join_runs(
    ranks: Ranks, voxels: Indices, row_offsets: Integers, run_of: Numbers, parents: Numbers, links: Numbers
) -> None:
    """List a block's links to an earlier row without branching, then follow them."""
    for start in range(0, len(voxels), _BLOCK):
        for offset in row_offsets:
            count = np.uint64(0)
            for voxel in voxels[start : start + _BLOCK]:
                rank, above = ranks[voxel], voxel - np.uint64(offset)
                starts, differs = ranks[voxel - _ONE] != rank, ranks[above] != rank
                links[0, count], links[1, count] = voxel, above - np.uint64(differs)
                count += np.uint64(starts & (~differs | (ranks[above - _ONE] == rank)))
                links[0, count], links[1, count] = voxel, above + _ONE
                count += np.uint64(differs & (ranks[above + _ONE] == rank))
            for link in range(count):
                _unite(parents, run_of[links[0, link]], run_of[links[1, link]])


@kernel(inline=True)
def _unite(parents: Numbers, first: np.uint32, second: np.uint32) -> None:
    """Hang the later root from the earlier, so that a parent always comes before its children.

    Unlike `disjoint.unite`, it starts two steps up and points both runs at the root. The loops then seldom
    run, which saves a quarter of the time of `_join_runs`.
    """
    one, other = parents[parents[first]], parents[parents[second]]
    while parents[one] != one:
        parents[one] = one = parents[parents[one]]
    while parents[other] != other:
        parents[other] = other = parents[parents[other]]
    root = one if one < other else other
    parents[one] = parents[other] = parents[first] = parents[second] = root


@kernel
def _gather_zones(parents: Numbers, run_count: int, runs: Numbers) -> int:
    """Add up the runs of each zone, in place at the front of `runs`. `parents` becomes each run's zone."""
    count = 0
    for run in range(1, run_count + 1):
        voxel, length, depth = runs[0, run], runs[1, run], runs[2, run]
        runs[0, count], runs[1, count], runs[2, count] = voxel, 0, depth
        parent = parents[run]
        parents[run] = count
        parents[run] = zone = parents[parent]
        count += parent == run
        runs[1, zone] += length
        runs[2, zone] = depth if depth < runs[2, zone] else runs[2, zone]
    return count
