"""Texture matrices that count things by grey level and by a size, and the formulas that they share.

The things are runs, zones or voxels. Their size is a length, a number of voxels, a distance to the edge, or a
number of like neighbours. The tone difference features come from the same pass as the last of those.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics.grey_levels import BLOCK, Aggregation, Levels, count_cells
from voxlearn.algorithms.radiomics.region import (
    Counts,
    Indices,
    Integers,
    Mask,
    Numbers,
    Ranks,
    Values,
    mean_of_defined,
    once_per_mask,
    strides,
)
from voxlearn.runtime.jit import kernel

_Bytes = NDArray[np.uint8]

_ONE = np.uint64(1)
_TONE_TAGS = ("coarseness", "contrast", "busyness", "complexity", "strength")
_COUNT_BITS = 5
_NEIGHBOURHOOD = np.arange(1, 28)
# The small, large, low and high emphases and their four pairs; then the non-uniformities and the rest.
_TAGS = {
    "rlm": "sre lre lgre hgre srlge srhge lrlge lrhge "
    "glnu glnu_norm rlnu rlnu_norm r_perc gl_var rl_var rl_entr",
    "szm": "sze lze lgze hgze szlge szhge lzlge lzhge "
    "glnu glnu_norm zsnu zsnu_norm z_perc gl_var zs_var zs_entr",
    "dzm": "sde lde lgze hgze sdlge sdhge ldlge ldhge "
    "glnu glnu_norm zdnu zdnu_norm z_perc gl_var zd_var zd_entr",
    "ngl": "lde hde lgce hgce ldlge ldhge hdlge hdhge "
    "glnu glnu_norm dcnu dcnu_norm dc_perc gl_var dc_var dc_entr dc_energy",
}


def run_features(levels: Levels, aggregation: Aggregation, directions: Flags | None = None) -> Values:
    """Grey level run length features (Galloway, 1975).

    Following each run to its end would mispredict a branch per run. Instead every voxel notes how long its
    run is so far, which counts the runs of at least each length; differences give the matrix. `directions`
    says which of the 13 count, if not all.
    """
    offsets = levels.offsets(aggregation)
    if directions is not None:
        offsets = offsets.compress(directions[: offsets.size], axis=int(aggregation.merged))
    side = max(levels.region.mask.inside.shape)
    lengths = np.zeros(len(levels.ranks), np.promote_types(np.min_scalar_type(side), np.uint16))
    rows = []
    for part in levels.parts(aggregation):
        voxels = levels.region.kept[part]
        at_least = np.zeros((len(offsets), side, len(levels.greys)), np.int32)
        _count_runs(levels.ranks, voxels, levels.blocks_over(voxels), offsets, lengths, at_least)
        longest = np.count_nonzero(at_least.any((0, 2)))
        runs = (at_least[:, 1 : longest + 1] - at_least[:, 2 : longest + 2]).transpose(0, 2, 1).copy()
        rows.append(emphases(runs, levels.greys, np.arange(1, longest + 1), len(voxels) * offsets.shape[1]))
    return averaged("rlm", rows)


@kernel
def _count_runs(
    ranks: Ranks, voxels: Indices, blocks: Indices, offsets: Integers, lengths: NDArray[Any], at_least: Counts
) -> None:
    for row in range(len(offsets)):
        for offset in offsets[row]:
            for start in blocks:
                for i in range(BLOCK):
                    voxel = start + np.uint64(i)
                    behind = voxel - np.uint64(offset)
                    longer = lengths[behind] + 1
                    lengths[voxel] = longer if ranks[voxel] == ranks[behind] else 1
            count_cells(lengths, ranks, voxels, at_least[row])


def zone_features(levels: Levels, aggregation: Aggregation) -> tuple[Values, Values]:
    """Grey level size zone and distance zone features (Thibault et al., 2014).

    A zone is a connected set of voxels of one grey level. Runs along rows are joined by union-find, through
    only those links that the previous voxel of the run has not made already.
    """
    firsts, sizes, depths = _zones(levels, aggregation)
    ranks = levels.ranks[firsts]
    parts = [(part, int(sizes[part].sum())) for part in levels.parts(aggregation, firsts)]
    by_size, by_depth = (
        averaged(family, [_describe(levels, ranks[part], measure[part], count) for part, count in parts])
        for family, measure in (("szm", sizes), ("dzm", depths))
    )
    return by_size, by_depth


def _zones(levels: Levels, aggregation: Aggregation) -> Numbers:
    """A voxel of each zone's first run, the zone's size, and its fewest steps out of the mask."""
    mask, voxels = levels.region.mask.inside, levels.region.kept
    depths = _depths(levels.region.mask, aggregation.flat)
    run_of, parents = np.empty(mask.size, np.uint32), np.empty(len(voxels) + 1, np.uint32)
    runs = np.empty((3, len(voxels) + 1), np.uint32)
    run_count = _find_runs(levels.ranks, voxels, depths, run_of, parents, runs)
    links = np.empty(BLOCK, np.uint8)
    _join_runs(levels.ranks, levels.blocks, levels.row_offsets(aggregation), run_of, parents, links)
    return runs[:, : _gather_zones(parents, run_count, runs)]


@once_per_mask
def _depths(mask: Mask, flat: bool) -> Counts:
    depths = np.empty(mask.inside.size, np.int32)
    _measure_depths(mask.inside.ravel(), strides(mask.inside.shape)[int(flat) : 2], depths)
    return depths


def _describe(levels: Levels, ranks: Ranks, measures: Numbers, voxel_count: int) -> Floats:
    """The features of the matrix of zones by grey level and by those sizes or depths that occur."""
    column_of = np.zeros(measures.max() + 1, np.uint32)
    column_of[measures] = 1
    distinct = column_of.nonzero()[0]
    column_of[distinct] = np.arange(len(distinct))
    cells = ranks.astype(np.intp) * len(distinct) + column_of.take(measures)
    matrix = np.bincount(cells, minlength=len(levels.greys) * len(distinct)).astype(np.int32)
    return emphases(matrix.reshape(1, -1, len(distinct)), levels.greys, distinct, voxel_count)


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
    ranks: Ranks, blocks: Indices, row_offsets: Integers, run_of: Numbers, parents: Numbers, links: _Bytes
) -> None:
    """Mark a block's links without branching, in two bits a voxel for each earlier row. Then follow them."""
    words = links.view(np.uint64)
    for start in blocks:
        for i in range(BLOCK):
            links[i] = 0
        for row in range(len(row_offsets)):
            offset, bit = np.uint64(row_offsets[row]), np.uint8(1 << 2 * row)
            for i in range(BLOCK):
                voxel = start + np.uint64(i)
                rank, above = ranks[voxel], voxel - offset
                starts, differs = ranks[voxel - _ONE] != rank, ranks[above] != rank
                behind = starts & (~differs | (ranks[above - _ONE] == rank))
                ahead = differs & (ranks[above + _ONE] == rank)
                links[i] |= (behind * bit | ahead * 2 * bit) * (rank != 0)
        for word in range(len(words)):
            bits = words[word]
            while bits:
                place = np.int64(trailing_zeros(bits))
                bits &= bits - _ONE
                voxel = start + np.uint64(8 * word + (place >> 3))
                above = voxel - np.uint64(row_offsets[place >> 1 & 3])
                above += np.uint64(2 * (place & 1) - 1) * np.uint64(ranks[above] != ranks[voxel])
                _unite(parents, run_of[voxel], run_of[above])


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


def neighbour_features(
    levels: Levels, aggregation: Aggregation, *, count_isolated: bool = False
) -> tuple[Values, Values]:
    """Neighbourhood grey tone difference (Amadasun and King, 1989) and dependence (Sun and Wee, 1983)
    features.

    One vectorised pass over each voxel's 8 or 26 neighbours serves both. A voxel's code has its grey level in
    the high bits and 1 in the low bits, so one sum of codes gives the neighbours' total and their number.
    IBSI leaves a voxel without neighbours out of the tone differences; `count_isolated` gives it one of 0.
    """
    later_rows = levels.row_offsets(aggregation)
    row_offsets = np.concatenate([-later_rows, [0], later_rows])
    code_of = ((levels.greys << _COUNT_BITS) + (levels.greys > 0)).astype(np.int32)
    codes = np.zeros(len(levels.ranks), np.int32)
    _look_up(levels.ranks, levels.blocks, code_of, codes)
    tones, dependences = [], []
    for part in levels.parts(aggregation):
        voxels = levels.region.kept[part]
        dependence = np.zeros((1, len(code_of), 27), np.int32)
        differences = np.zeros((len(code_of), 27, 2), np.int64)
        blocks, ends = levels.blocks_over(voxels), (voxels[0], voxels[-1])
        _compare_neighbours(levels.ranks, codes, blocks, ends, row_offsets, dependence[0], differences)
        dependences.append(emphases(dependence, levels.greys, _NEIGHBOURHOOD, len(voxels)))
        if count_isolated:
            differences[:, 1, 0] += differences[:, 0, 0]
        tones.append(_describe_tones(levels.greys, differences, *np.zeros((2, len(code_of)))))
    tone = dict(zip(_TONE_TAGS, mean_of_defined([np.array(tones)]), strict=True))
    return tone, averaged("ngl", dependences)


@kernel
def _look_up(ranks: Ranks, blocks: Indices, code_of: Counts, codes: Counts) -> None:
    for start in blocks:
        for i in range(BLOCK):
            codes[start + np.uint64(i)] = code_of[ranks[start + np.uint64(i)]]


@kernel
def _compare_neighbours(
    ranks: Ranks,
    codes: Counts,
    blocks: Indices,
    ends: tuple[np.uint64, np.uint64],
    row_offsets: Integers,
    dependence: Counts,
    differences: Integers,
) -> None:
    """`differences[rank, n]` counts the voxels with n neighbours, and sums n times their gap to the mean.

    Cells outside the region, or beyond the `ends`, are counted under rank 0.
    """
    scratch = np.empty((3, BLOCK), np.int32)
    sums, alike, gaps = scratch[0], scratch[1], scratch[2]
    by_likeness, by_count = dependence.reshape(-1), differences.reshape(-1, 2)
    for start in blocks:
        for i in range(BLOCK):
            sums[i], alike[i] = -codes[start + np.uint64(i)], -1
        for offset in row_offsets:
            for i in range(BLOCK):
                voxel = start + np.uint64(i)
                other, code = voxel + np.uint64(offset), codes[voxel]
                a, b, c = codes[other - _ONE], codes[other], codes[other + _ONE]
                sums[i] += a + b + c
                alike[i] += (a == code) + (b == code) + (c == code)
        for i in range(BLOCK):  # `sums` and `alike` become places in the matrices
            voxel = start + np.uint64(i)
            row = 27 * ranks[voxel] * ((ends[0] <= voxel) & (voxel <= ends[1]))
            count = sums[i] & (2**_COUNT_BITS - 1)
            gaps[i] = abs(count * (codes[voxel] >> _COUNT_BITS) - (sums[i] >> _COUNT_BITS))
            sums[i], alike[i] = row + count, row + alike[i]
        for i in range(BLOCK):
            likeness, place = np.uint32(alike[i]), np.uint32(sums[i])
            by_likeness[likeness] += 1
            by_count[place, 0] += 1
            by_count[place, 1] += gaps[i]


@kernel
def _describe_tones(
    greys: Integers, differences: Integers, counts: Floats, gaps: Floats
) -> tuple[float, ...]:
    """By grey level, `counts` gets the voxels and `gaps` their distances from their neighbours' mean."""
    total = occupied = gap_sum = weighted_gaps = spread = imbalance = complexity = strength = 0.0
    for i in range(1, len(greys)):
        for neighbours in range(1, 27):
            counts[i] += differences[i, neighbours, 0]
            gaps[i] += differences[i, neighbours, 1] / neighbours
        if counts[i]:
            total += counts[i]
            occupied += 1
            gap_sum += gaps[i]
            weighted_gaps += counts[i] * gaps[i]
            for j in range(i):
                if counts[j]:
                    step, one, other = float(greys[i] - greys[j]), counts[i], counts[j]
                    spread += 2 * one * other * step**2
                    imbalance += 2 * abs(greys[i] * one - greys[j] * other)
                    complexity += 2 * step * (one * gaps[i] + other * gaps[j]) / (one + other)
                    strength += 2 * (one + other) * step**2
    contrast = spread * gap_sum / total**3 / (occupied * (occupied - 1)) if occupied != 1 else 0.0
    return (
        total / weighted_gaps,
        contrast,
        weighted_gaps / imbalance,
        complexity / total,
        strength / total / gap_sum,
    )


def emphases(matrices: Counts, greys: Integers, sizes: Integers, voxel_count: int) -> Floats:
    """A row of features for each matrix of [rank of grey level, place in `sizes`]."""
    rows = np.empty((len(matrices), 17))
    _describe_matrices(matrices, greys, sizes, voxel_count, np.zeros((len(matrices), len(sizes))), rows)
    return rows


def averaged(family: str, rows: Sequence[Floats]) -> Values:
    """The mean of `emphases` over all matrices, under the tags that `family` gives them."""
    return dict(zip(_TAGS[family].split(), mean_of_defined(rows), strict=False))


@kernel
def _describe_matrices(
    matrices: Counts, greys: Integers, sizes: Integers, voxel_count: int, by_size: Floats, rows: Floats
) -> None:
    for index in range(len(matrices)):
        total = low = high = small_low = small_high = large_low = large_high = 0.0
        grey_evenness = grey_sum = grey_squares = information = squares = 0.0
        for rank in range(1, len(greys)):
            count = small = large = 0.0
            for place in range(len(sizes)):
                if matrices[index, rank, place]:
                    cell, size = float(matrices[index, rank, place]), float(sizes[place])
                    by_size[index, place] += cell
                    count += cell
                    small += cell / size**2
                    large += cell * size**2
                    information += cell * np.log2(cell)
                    squares += cell**2
            grey, above_lowest = float(greys[rank]), float(greys[rank] - greys[1])
            total += count
            low += count / grey**2
            high += count * grey**2
            small_low += small / grey**2
            small_high += small * grey**2
            large_low += large / grey**2
            large_high += large * grey**2
            grey_evenness += count**2
            grey_sum += count * above_lowest
            grey_squares += count * above_lowest**2

        small = large = size_evenness = size_sum = 0.0
        for place in range(len(sizes)):
            count, size = by_size[index, place], float(sizes[place])
            small += count / size**2
            large += count * size**2
            size_evenness += count**2
            size_sum += count * size

        totals = (
            small, large, low, high, small_low, small_high, large_low, large_high,
            grey_evenness, grey_evenness / total, size_evenness, size_evenness / total,
            total**2 / voxel_count, grey_squares - grey_sum**2 / total, large - size_sum**2 / total,
            total * np.log2(total) - information, squares / total,
        )  # fmt: skip
        for column in range(len(totals)):
            rows[index, column] = totals[column] / total
