"""Neighbourhood grey tone difference (Amadasun and King, 1989) and dependence (Sun and Wee, 1983) features.

One vectorised pass over each voxel's 8 or 26 neighbours serves both. A voxel's code has its grey level in the
high bits and 1 in the low bits, so one sum of codes gives the neighbours' total and their number.
"""

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.emphasis import averaged, emphases
from voxlearn.algorithms.radiomics.levels import Aggregation, Levels
from voxlearn.algorithms.radiomics.region import mean_of_defined
from voxlearn.algorithms.radiomics.types import Counts, Indices, Integers, Ranks, Values
from voxlearn.runtime.jit import kernel

_TONE_TAGS = ("coarseness", "contrast", "busyness", "complexity", "strength")
_BLOCK = 512
_COUNT_BITS = 5
_NEIGHBOURHOOD = np.arange(1, 28)


def neighbour_features(levels: Levels, aggregation: Aggregation) -> tuple[Values, Values]:
    """The tone difference features and the dependence features."""
    later_rows = levels.row_offsets(aggregation)
    row_offsets = np.concatenate([-later_rows, [0], later_rows])
    code_of = ((levels.greys << _COUNT_BITS) + (levels.greys > 0)).astype(np.int32)
    codes = np.empty(len(levels.ranks), np.int32)
    _look_up(levels.ranks, code_of, codes)
    tones, dependences = [], []
    for part in levels.parts(aggregation):
        voxels = levels.region.kept[part]
        dependence = np.zeros((1, len(code_of), 27), np.int32)
        differences = np.zeros((len(code_of), 27, 2), np.int64)
        scratch = np.empty((2, _BLOCK), np.int32)
        _compare_neighbours(levels.ranks, codes, voxels, row_offsets, scratch, dependence[0], differences)
        dependences.append(emphases(dependence, levels.greys, _NEIGHBOURHOOD, len(voxels)))
        tones.append(_describe_tones(levels.greys, differences, *np.zeros((2, len(code_of)))))
    tone = dict(zip(_TONE_TAGS, mean_of_defined(np.array(tones)).tolist(), strict=True))
    return tone, averaged("ngl", dependences)


@kernel
def _look_up(ranks: Ranks, code_of: Counts, codes: Counts) -> None:
    for voxel in range(len(ranks)):
        codes[voxel] = code_of[ranks[voxel]]


@kernel
def _compare_neighbours(
    ranks: Ranks,
    codes: Counts,
    voxels: Indices,
    row_offsets: Integers,
    scratch: Counts,
    dependence: Counts,
    differences: Integers,
) -> None:
    """`differences[rank, n]` counts the voxels with n neighbours, and sums n times their gap to the mean."""
    sums, alike = scratch[0], scratch[1]
    index = 0
    while index < len(voxels):
        start = np.int64(voxels[index])
        length = min(_BLOCK, int(np.int64(voxels[-1]) + 1 - start))
        centre = codes[start:]
        for i in range(length):
            sums[i], alike[i] = -centre[i], -1
        for offset in row_offsets:
            row = start + offset
            left, middle, right = codes[row - 1 :], codes[row:], codes[row + 1 :]
            for i in range(length):
                code, a, b, c = centre[i], left[i], middle[i], right[i]
                sums[i] += a + b + c
                alike[i] += (a == code) + (b == code) + (c == code)
        while index < len(voxels) and voxels[index] < np.uint64(start + length):
            place = voxels[index] - np.uint64(start)
            rank, count = ranks[voxels[index]], sums[place] & (2**_COUNT_BITS - 1)
            dependence[rank, np.uint32(alike[place])] += 1
            differences[rank, count, 0] += 1
            gap = count * (centre[place] >> _COUNT_BITS) - (sums[place] >> _COUNT_BITS)
            differences[rank, count, 1] += abs(gap)
            index += 1


@kernel
def _describe_tones(
    greys: Integers, differences: Integers, counts: Floats, gaps: Floats
) -> tuple[float, ...]:
    """By grey level, `counts` gets the voxels and `gaps` their distances from their neighbours' mean."""
    total = occupied = gap_sum = weighted_gaps = spread = imbalance = complexity = strength = 0.0
    for i in range(len(greys)):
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
