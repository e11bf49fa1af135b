"""Grey level co-occurrence features (Haralick et al., 1973).

Every feature follows from four distributions over the pairs of neighbours: of the pair, of one of its
levels, of their difference and of their sum. The formulas ask only for those, so they serve both the
matrices of a region, here, and the sliding windows of a feature map.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.radiomics.levels import Aggregation, Levels
from voxlearn.algorithms.radiomics.region import Floats, Indices, Values, mean_of_defined
from voxlearn.runtime.jit import kernel


class Distribution(Protocol):
    """Many distributions of a number: each answer has one value per matrix or window."""

    @property
    def mean(self) -> Floats: ...
    @property
    def variance(self) -> Floats: ...
    @property
    def entropy(self) -> Floats: ...
    def mean_of(self, function: Callable[[Floats], Floats]) -> Floats: ...
    def central_moment(self, order: int) -> Floats: ...


class Joint(Protocol):
    @property
    def maximum(self) -> Floats: ...
    @property
    def energy(self) -> Floats: ...
    @property
    def entropy(self) -> Floats: ...


@dataclass(frozen=True)
class Pairs:
    joint: Joint
    level: Distribution
    difference: Distribution
    sum: Distribution
    bin_count: int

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
    "clust_shade": lambda p: p.sum.central_moment(3),
    "clust_prom": lambda p: p.sum.central_moment(4),
    "info_corr1": lambda p: -p.shared_information / p.level.entropy,
    "info_corr2": lambda p: np.sqrt(-np.expm1(-2 * p.shared_information)),
}


def cooccurrence_features(levels: Levels, aggregation: Aggregation) -> Values:
    rows = []
    for part in levels.parts(aggregation):
        pairs = _pairs(levels, levels.region.kept[part], levels.offsets(aggregation))
        rows.append(np.array([formula(pairs) for formula in FORMULAS.values()]).T)
    return dict(zip(FORMULAS, mean_of_defined(np.concatenate(rows)).tolist(), strict=True))


class _JointSummary(NamedTuple):
    maximum: Floats
    energy: Floats
    entropy: Floats


class _Histograms:
    """A `Distribution` from the counts of `values`, one row for each matrix."""

    def __init__(self, values: Floats, counts: Floats) -> None:
        self._values = values
        self._shares = counts / counts.sum(1, keepdims=True)
        self.mean = self.mean_of(lambda value: value)
        self._gaps = values - self.mean[:, None]
        self.variance = self.central_moment(2)
        self.entropy = -np.einsum("mk,mk->m", self._shares, np.log2(self._shares + (counts == 0)))

    def mean_of(self, function: Callable[[Floats], Floats]) -> Floats:
        return np.einsum("mk,k->m", self._shares, function(self._values))

    def central_moment(self, order: int) -> Floats:
        terms = self._shares
        for _ in range(order):
            terms = terms * self._gaps
        return terms.sum(1)


def _pairs(levels: Levels, voxels: Indices, offsets: NDArray[np.int64]) -> Pairs:
    greys = levels.greys
    above_lowest = greys - greys[1]
    span = above_lowest[-1] + 1
    joint = np.empty((len(offsets), 3))
    level, difference, total = (np.zeros((len(offsets), size)) for size in (len(greys), span, 2 * span))
    matrix = np.empty((len(greys), len(greys)), np.uint32)
    _summarise_matrices(levels.ranks, voxels, offsets, above_lowest, matrix, joint, level, difference, total)
    return Pairs(
        _JointSummary(*joint.T),
        _Histograms(greys.astype(np.float64), level),
        _Histograms(np.arange(span, dtype=np.float64), difference),
        _Histograms(np.arange(2.0 * span) + 2 * greys[1], total),
        len(levels.histogram),
    )


@kernel
def _summarise_matrices(
    ranks: NDArray[np.uint16],
    voxels: Indices,
    offsets: NDArray[np.int64],
    greys: NDArray[np.int64],
    matrix: NDArray[np.uint32],
    joint: Floats,
    level: Floats,
    difference: Floats,
    total: Floats,
) -> None:
    """Count each matrix in turn, and fold it into its row of the four summaries."""
    size = len(matrix)
    for row in range(len(offsets)):
        for i in range(size):
            for j in range(size):
                matrix[i, j] = 0
        for offset in offsets[row]:
            ahead = ranks[offset:]
            for voxel in voxels:
                matrix[ranks[voxel], ahead[voxel]] += 1

        pairs = most = squares = information = 0.0
        for i in range(1, size):
            for j in range(i, size):
                cell = float(matrix[i, j]) + float(matrix[j, i])
                if cell:
                    both_halves = cell if i == j else 2 * cell
                    level[row, i] += both_halves / 2
                    level[row, j] += both_halves / 2
                    difference[row, greys[j] - greys[i]] += both_halves
                    total[row, greys[j] + greys[i]] += both_halves
                    pairs += both_halves
                    most = cell if cell > most else most
                    squares += both_halves * cell
                    information += both_halves * np.log2(cell)
        joint[row, 0], joint[row, 1] = most / pairs, squares / pairs**2
        joint[row, 2] = (pairs * np.log2(pairs) - information) / pairs
