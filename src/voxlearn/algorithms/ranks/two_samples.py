"""Whether two samples differ, judged against random relabellings of their rows.

`compare_samples` makes two permutation tests. One takes the largest standardised difference of any
column (Westfall and Young's max-T), which names columns with the error rate held over all of them. The
other, the maximum mean discrepancy (Gretton et al., JMLR 13, 2012), sees small joint changes. Time grows
with rows² x permutations. `excess_p_value` gets a tail from the relabellings' exact moments instead.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc, gammaincc, ndtr

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.column_statistics import squared_distances
from voxlearn.algorithms.ranks.ranking import SortedScores
from voxlearn.runtime.threads import map_blocks, serial_blas

_PERMUTATIONS = 999
_COLUMNS_AT_ONCE = 512


class Difference(NamedTuple):
    sizes: Floats
    """Each column's difference of means, in standard errors."""
    column_p_values: Floats
    joint_p_value: float
    auc: float
    """How well each row's similarity to the other rows of both samples tells which sample it is from."""


def compare_samples(columns: Floats, is_first: NDArray[np.bool_], seed: int) -> Difference:
    """Compare the rows marked by `is_first` with the others. Columns should have similar scales."""
    shuffled = np.random.default_rng(seed).permuted(np.tile(is_first, (_PERMUTATIONS, 1)), axis=1)
    count, first = len(is_first), np.count_nonzero(is_first)
    contrasts = np.where(np.vstack([is_first, shuffled]), 1 / first, -1 / (count - first))
    centred = columns - columns.mean(0)
    errors = centred.std(0, ddof=1) * np.sqrt(1 / first + 1 / (count - first))
    standard = centred / np.where(errors > 1e-12, errors, np.inf)
    with serial_blas:
        parts = map_blocks(
            lambda a, b: np.abs(contrasts @ standard[:, a:b]), columns.shape[1], _COLUMNS_AT_ONCE
        )
        similarity = _similarity(centred)
        discrepancies = np.einsum("ij,ij->i", contrasts @ similarity, contrasts)
    sizes = np.concatenate([part[0] for part in parts])
    largest = np.max([part.max(1) for part in parts], 0)
    own = similarity.sum(1, where=is_first) / np.maximum(first - is_first, 1)
    other = similarity.sum(1, where=~is_first) / np.maximum(count - first - ~is_first, 1)
    auc = SortedScores.of(is_first, own - other).roc_area()
    return Difference(
        sizes, _share_as_large(largest, sizes), float(_share_as_large(discrepancies, discrepancies[0])), auc
    )


def excess_p_value(strata: Iterable[tuple[Floats, NDArray[np.bool_]]]) -> float:
    """The chance that members drawn at random within each stratum would have values as high in sum.

    A stratum is its values and who is a member. The tail is that of a gamma distribution with the sum's
    first three moments: errors are rare events, and a normal tail would overstate the evidence.
    """
    excess = variance = third = step = 0.0
    for values, members in strata:
        count, drawn = len(values), np.count_nonzero(members)
        if count < 3 or drawn in (0, count) or not np.ptp(values):
            continue
        centred = values - values.mean()
        spread = drawn * (count - drawn) / (count - 1)
        excess += centred[members].sum()
        variance += spread * np.mean(centred**2)
        third += spread * (count - 2 * drawn) / (count - 2) * np.mean(centred**3)
        step = max(step, np.diff(np.unique(values)).min())
    if not variance:
        return 1.0
    z, skew = (excess - step / 2) / np.sqrt(variance), third / variance**1.5
    if abs(skew) < 1e-3:
        return float(ndtr(-z))
    shape = 4 / skew**2
    point = max(shape + 2 * z / skew, 0)
    return float(gammaincc(shape, point) if skew > 0 else gammainc(shape, point))


def _similarity(rows: Floats) -> Floats:
    """A Gaussian kernel between different rows, narrow enough to see changed correlations."""
    similarity = squared_distances(rows, rows)
    similarity *= -2 / (similarity.mean() or 1)
    np.exp(similarity, out=similarity)
    np.fill_diagonal(similarity, 0)
    return similarity


def _share_as_large(relabelled: Floats, observed: Floats) -> Floats:
    least = observed - 1e-9 * np.abs(observed)
    return 1 - np.searchsorted(np.sort(relabelled), least) / len(relabelled)
