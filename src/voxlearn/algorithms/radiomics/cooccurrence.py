"""Grey level co-occurrence features (Haralick et al., 1973).

Every feature follows from four distributions over the pairs of neighbours: of the pair, of one of its
levels, of their difference and of their sum. The formulas ask only for those, so they serve both the
matrices of a region, here, and the sliding windows of a feature map.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Protocol

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.grey_levels import Aggregation, Levels, count_cells
from voxlearn.algorithms.radiomics.region import Indices, Integers, Numbers, Ranks, Values, mean_of_defined
from voxlearn.runtime.jit import kernel


class Distribution(Protocol):
    """Many distributions of a number: each answer has one value per matrix or window."""

    mean: Floats
    variance: Floats
    third_moment: Floats
    fourth_moment: Floats
    entropy: Floats

    def mean_of(self, function: Callable[[Floats], Floats]) -> Floats: ...


class Joint(Protocol):
    """Many distributions of a pair of grey levels."""

    maximum: Floats
    energy: Floats
    entropy: Floats


@dataclass(frozen=True)
class Pairs:
    """The four distributions, and the terms that several formulas share."""

    joint: Joint
    level: Distribution
    difference: Distribution
    sum: Distribution
    bin_count: int
    matrices: Sequence[Numbers] = ()
    """The counts themselves, if they were kept."""

    @cached_property
    def contrast(self) -> Floats:
        return self.difference.mean_of(np.square)

    @cached_property
    def covariance(self) -> Floats:
        return self.level.variance - self.contrast / 2

    @cached_property
    def shared_information(self) -> Floats:
        return np.maximum(2 * self.level.entropy - self.joint.entropy, 0)


FORMULAS: dict[str, Callable[[Pairs], Floats]] = {
    "joint_max": lambda p: p.joint.maximum,
    "joint_avg": lambda p: p.level.mean,
    "joint_var": lambda p: p.level.variance,
    "joint_entr": lambda p: p.joint.entropy,
    "diff_avg": lambda p: p.difference.mean,
    "diff_var": lambda p: p.difference.variance,
    "diff_entr": lambda p: p.difference.entropy,
    "sum_avg": lambda p: p.sum.mean,
    "sum_var": lambda p: p.sum.variance,
    "sum_entr": lambda p: p.sum.entropy,
    "energy": lambda p: p.joint.energy,
    "contrast": lambda p: p.contrast,
    "dissimilarity": lambda p: p.difference.mean,
    "inv_diff": lambda p: p.difference.mean_of(lambda k: 1 / (1 + k)),
    "inv_diff_norm": lambda p: p.difference.mean_of(lambda k: 1 / (1 + k / p.bin_count)),
    "inv_diff_mom": lambda p: p.difference.mean_of(lambda k: 1 / (1 + k**2)),
    "inv_diff_mom_norm": lambda p: p.difference.mean_of(lambda k: 1 / (1 + (k / p.bin_count) ** 2)),
    "inv_var": lambda p: p.difference.mean_of(lambda k: (k > 0) / np.maximum(k, 1) ** 2),
    "corr": lambda p: p.covariance / p.level.variance,
    "auto_corr": lambda p: p.covariance + p.level.mean**2,
    "clust_tend": lambda p: p.sum.variance,
    "clust_shade": lambda p: p.sum.third_moment,
    "clust_prom": lambda p: p.sum.fourth_moment,
    "info_corr1": lambda p: -p.shared_information / p.level.entropy,
    "info_corr2": lambda p: np.sqrt(-np.expm1(-2 * p.shared_information)),
}


def cooccurrence_features(levels: Levels, aggregation: Aggregation, if_even: Values | None = None) -> Values:
    """`if_even` has the values, by tag, that stand in where all pairs of a matrix have one grey level.

    If it has one for mcc, which IBSI leaves out, that is measured too.
    """
    if_even, rows = if_even or {}, []
    formulas = FORMULAS | ({"mcc": _maximal_correlation} if "mcc" in if_even else {})
    for part in levels.parts(aggregation):
        pairs = _pairs(levels, levels.region.kept[part], levels.offsets(aggregation), "mcc" in formulas)
        rows.append(np.array([formula(pairs) for formula in formulas.values()], order="F").T)
        for tag, value in if_even.items():
            rows[-1][pairs.level.variance == 0, list(formulas).index(tag)] = value
    return dict(zip(formulas, mean_of_defined(rows), strict=True))


def _maximal_correlation(pairs: Pairs) -> Floats:
    """Haralick's matrix Q is similar to the square of a symmetric one, whose eigenvalues come quicker."""
    found = np.full(len(pairs.matrices), np.nan)
    for index, matrix in enumerate(pairs.matrices):
        if matrix.any():
            roots = np.sqrt(matrix.sum(0).clip(1))
            found[index] = np.sort(np.abs(np.linalg.eigvalsh(matrix / roots / roots[:, None])))[-2]
    return found


class _Histograms:
    """A `Distribution` of `values`, from a row of their counts for each matrix."""

    def __init__(self, values: Floats, counts: Floats) -> None:
        self._values, self._shares, summary = values, counts, np.empty((5, len(counts)))
        _describe_histograms(values, self._shares, summary)
        self.entropy, self.mean, self.variance, self.third_moment, self.fourth_moment = summary

    def mean_of(self, function: Callable[[Floats], Floats]) -> Floats:
        return np.einsum("mk,k->m", self._shares, function(self._values))


def _pairs(levels: Levels, voxels: Indices, offsets: Integers, keep: bool) -> Pairs:
    greys = levels.greys
    above_lowest = greys - greys[1]
    span = int(above_lowest[-1]) + 1
    joint = np.empty((len(offsets), 3))
    level, difference, total = (np.zeros((len(offsets), size)) for size in (len(greys), span, 2 * span))
    matrix = np.zeros((len(greys), len(greys)), np.uint32)
    cells = np.empty((min(matrix.size, len(voxels) * offsets.shape[1]) + 1, 2), np.uint16)
    kept = np.zeros((len(offsets) * keep, *matrix.shape), np.uint32)
    _summarise_matrices(
        levels.ranks, voxels, offsets, above_lowest, matrix, cells, joint, level, difference, total, kept
    )
    return Pairs(
        SimpleNamespace(maximum=joint[:, 0], energy=joint[:, 1], entropy=joint[:, 2]),
        _Histograms(greys.astype(np.float64), level),
        _Histograms(np.arange(float(span)), difference),
        _Histograms(np.arange(2.0 * span) + 2 * greys[1], total),
        len(levels.histogram),
        list(kept),
    )


@kernel
def _summarise_matrices(
    ranks: Ranks,
    voxels: Indices,
    offsets: Integers,
    greys: Integers,
    matrix: Numbers,
    cells: Ranks,
    joint: Floats,
    level: Floats,
    difference: Floats,
    total: Floats,
    kept: Numbers,
) -> None:
    """Count each matrix in turn, and empty it into its row of the four summaries."""
    for row in range(len(offsets)):
        pairs = most = squares = information = 0.0
        for place in range(_count_pairs(ranks, voxels, offsets[row], matrix, cells)):
            i, j = cells[place, 0], cells[place, 1]
            cell = float(matrix[i, j]) + float(matrix[j, i])
            matrix[i, j] = matrix[j, i] = 0
            if cell:
                if len(kept):
                    kept[row, i, j] = kept[row, j, i] = cell
                both_halves = cell if i == j else 2 * cell
                level[row, i] += both_halves / 2
                level[row, j] += both_halves / 2
                difference[row, abs(greys[j] - greys[i])] += both_halves
                total[row, greys[j] + greys[i]] += both_halves
                pairs += both_halves
                most = cell if cell > most else most
                squares += both_halves * cell
                information += both_halves * np.log2(cell)
        joint[row, 0], joint[row, 1] = most / pairs, squares / pairs**2
        joint[row, 2] = (pairs * np.log2(pairs) - information) / pairs


@kernel(inline=True)
def _count_pairs(ranks: Ranks, voxels: Indices, offsets: Integers, matrix: Numbers, cells: Ranks) -> int:
    """Fill the matrix, list the cells to read, and return their number.

    Those are the upper triangle, or the pairs' own cells if there are fewer pairs than cells. Column 0, of
    neighbours outside the region, is never read.
    """
    listed, sparse = 0, len(cells) <= matrix.size
    for offset in offsets:
        ahead = ranks[offset:]
        count_cells(ranks, ahead, voxels, matrix)
        for voxel in voxels[: len(voxels) * sparse]:
            cells[listed, 0], cells[listed, 1] = ranks[voxel], ahead[voxel]
            listed += ahead[voxel] > 0
    for i in range(1, 0 if sparse else len(matrix)):
        for j in range(i, len(matrix)):
            cells[listed, 0], cells[listed, 1] = i, j
            listed += 1
    return listed


@kernel
def _describe_histograms(values: Floats, counts: Floats, summary: Floats) -> None:
    """Turn each row's counts into shares, and note its entropy, mean and central moments 2 to 4."""
    for row in range(len(counts)):
        shares = counts[row]
        total = weighted = entropy = second = third = fourth = 0.0
        for place in range(len(values)):
            total += shares[place]
            weighted += shares[place] * values[place]
        mean = weighted / total
        for place in range(len(values)):
            shares[place] = share = shares[place] / total
            if share:
                gap = values[place] - mean
                entropy -= share * np.log2(share)
                second += share * gap**2
                third += share * gap**3
                fourth += share * gap**4
        summary[0, row], summary[1, row] = entropy, mean
        summary[2, row], summary[3, row], summary[4, row] = second, third, fourth
