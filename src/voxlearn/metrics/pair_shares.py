"""Figures that are a share of comparisons won, with intervals and paired tests that count patients.

The AUC and Harrell's C are shares of pairs, and R² is a share of squares. Kept as two sums over rows, such a
figure can be restricted to cases of one site (Janes and Pepe, Biometrika 96, 2009). Its variance comes from
each patient's influence on it, as in DeLong's method.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, stdtr

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.metrics.auc_intervals import AucComparison
from voxlearn.metrics.intervals import Estimate, score_interval, student_quantile

_NOTHING = "no site has two cases that differ in their outcome"


class Shares(NamedTuple):
    """For each row, how much it won of how much was at stake."""

    won: Floats
    possible: Floats
    paired: bool = True
    """Each comparison is counted at both of its rows."""

    @property
    def value(self) -> float:
        return float(self.won.sum() / self.possible.sum()) if self.possible.any() else math.nan

    def influences(self, patients: Indices) -> Floats:
        """Their squares add up to the variance of `value`."""
        of_rows = (self.won - self.value * self.possible) / self.possible.sum()
        return np.bincount(patients, of_rows).astype(np.float64) * (2 if self.paired else 1)

    def patient_count(self, patients: Indices) -> float:
        """The number of equal patients that would weigh as much (Kish)."""
        stakes = np.bincount(patients, self.possible)
        return float(stakes.sum() ** 2 / np.square(stakes).sum())


def share_interval(shares: Shares, patients: Indices) -> Estimate:
    """On the logit scale for pairs, and for squares on the log scale of what is lost."""
    if math.isnan(value := shares.value):
        return Estimate.undefined(_NOTHING)
    count = shares.patient_count(patients)
    reach = student_quantile(count - 1) * np.linalg.norm(shares.influences(patients)) * np.array([-1, 1])
    if not shares.paired:
        low, high = 1 - (1 - value) * np.exp(-reach / max(1 - value, 1e-12))
    elif reach[1] > 1e-12:
        low, high = expit(logit(value) + reach / (value * (1 - value)))
    else:
        return score_interval(value, count / 2, "score")
    return Estimate(value, float(low), float(high), "influence function, within sites")


def compare_shares(first: Shares, second: Shares, patients: Indices) -> AucComparison:
    """The first figure less the second, for the same cases, with a two-sided paired test."""
    if math.isnan(difference := first.value - second.value):
        return AucComparison(Estimate.undefined(_NOTHING), math.nan, math.nan)
    error = float(np.linalg.norm(first.influences(patients) - second.influences(patients)))
    if difference and error < 1e-14:
        return AucComparison(Estimate(difference, reason="its variance cannot be found"), math.nan, math.nan)
    freedom, z = max(first.patient_count(patients) - 1, 1), difference and difference / error
    reach = student_quantile(freedom) * error
    estimate = Estimate(difference, difference - reach, difference + reach, "influence function")
    return AucComparison(estimate, z, float(2 * stdtr(freedom, -abs(z))))
