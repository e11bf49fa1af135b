"""Intervals from resampling whole patients, or rows where each patient has one.

Most figures are functions of sums over rows. Each patient's sums are taken once, and all resamples are
then one matrix product. Plain percentile intervals are too short at the sizes of medical studies, so
means are studentised and the rest get Efron's BCa correction (JASA 82, 1987), widened for few patients
as Hesterberg advises (The American Statistician 69, 2015).
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.ranks.counting import draw_resamples
from voxlearn.metrics.intervals import TAIL, Estimate, score_interval, student_quantile
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.threads import serial_blas

RESAMPLES = 2000
_MOST_UNITS = 1000
_FEWEST_TO_STUDENTISE = 10
_LARGEST_PIVOT = 10  # beyond it, resamples with a standard error near 0 have taken over


def _split(values: Floats) -> tuple[Floats, Floats]:
    """From a figure in each data set, its finite values in the resamples and with each unit left out."""
    drawn, left_out = np.split(values[1:], [RESAMPLES])
    return drawn[np.isfinite(drawn)], left_out[np.isfinite(left_out)]


class Bootstrap:
    """One set of resamples, shared by all figures of a table.

    Its arrays have a column for each of these data sets: the data, the resamples, and the data without
    each unit in turn. A unit is a patient, or a random lot of them if there are very many.
    """

    def __init__(
        self, rows: int, patients: NDArray[np.intp] | None, seed: int, weights: Floats | None = None
    ) -> None:
        check_count("seed", seed, 0)
        self.by_patient = patients is not None
        self.weights = weights
        self.patients = np.arange(rows) if patients is None else patients
        self.units = self.patients
        self.size = int(self.units.max()) + 1
        if self.size > _MOST_UNITS:
            self.units = np.random.default_rng(seed).permutation(self.size)[self.units] % _MOST_UNITS
            self.size = _MOST_UNITS
        self._draws = draw_resamples(self.size, RESAMPLES, seed)

    def counts(self) -> NDArray[np.uint8]:
        """Units by data sets: how often each unit occurs."""
        whole = np.ones((self.size, 1), np.uint8)
        return np.hstack([whole, self._draws.T, whole - np.eye(self.size, dtype=np.uint8)])

    def sum_by_class(
        self, codes: NDArray[Any], classes: int, where: NDArray[np.bool_] | bool = True
    ) -> Floats:
        """Classes by data sets: how many of the rows marked by `where` each class has."""
        weights = np.broadcast_to(where, len(codes)) * (1.0 if self.weights is None else self.weights)
        cells = np.bincount(codes * self.size + self.units, weights, classes * self.size)
        return self._totals(cells.reshape(classes, self.size).astype(np.float64))

    def patients_among(self, rows: NDArray[np.bool_]) -> float:
        """The number of equally large patients that would weigh as much as those with these rows (Kish)."""
        sizes = np.bincount(self.patients[rows], None if self.weights is None else self.weights[rows])
        return float(sizes.sum() ** 2 / np.square(sizes).sum()) if sizes.any() else 0.0

    def proportion(self, successes: Floats, trials: Floats, rows: NDArray[np.bool_]) -> Estimate:
        """Wilson's interval among `rows`. With patients, at the effective size that resampling them shows."""
        share = min(float(successes[0] / trials[0]), 1)
        if not self.by_patient and self.weights is None:
            return score_interval(share, trials[0], "Wilson")
        patients, method = self.patients_among(rows), self._named("Wilson")
        with np.errstate(invalid="ignore", divide="ignore"):
            resamples, _ = _split(successes / trials)
            variance = resamples.var()
        if patients < 2 or variance < 1e-20:
            return score_interval(share, patients, method)
        effective_size = min(share * (1 - share) / variance * (patients - 1) / patients, int(rows.sum()))
        return score_interval(share, effective_size, method, student_quantile(patients - 1))

    def bca(self, values: Floats, patients: float, floor: float | None = 0) -> Estimate:
        """The BCa interval of a figure, given for each data set, that rests on `patients`.

        Where all resamples agree, as after a perfect result, a figure that runs from `floor` to 1 gets the
        interval of a proportion of those patients.
        """
        value, (resamples, left_out) = float(values[0]), _split(values)
        if self.size < 2:
            return Estimate(value, reason="an interval needs at least two patients")
        if floor is not None and np.ptp(resamples) < 1e-12:
            bound = score_interval((value - floor) / (1 - floor), patients, "score")
            return bound.transformed(lambda share: floor + share * (1 - floor))
        below = np.mean(resamples < value) + np.mean(resamples == value) / 2
        bias = ndtri(np.clip(below, TAIL, 1 - TAIL))
        influence = left_out.mean() - left_out if len(left_out) else left_out
        influence = influence / (np.sqrt(np.square(influence).sum()) or 1)
        patients = max(patients, 2)
        reach = student_quantile(patients - 1) * np.sqrt(patients / (patients - 1))
        ends = bias + np.array([-reach, reach])
        levels = ndtr(bias + ends / np.maximum(1 - np.sum(influence**3) / 6 * ends, 1e-3))
        low, high = np.quantile(resamples, levels).tolist()
        return Estimate(value, min(low, value), max(high, value), self._named("bootstrap"))

    def studentised(self, figure: Callable[..., Any], *terms: NDArray[Any]) -> Estimate:
        """The bootstrap-t interval of `figure(*means)`, a smooth function of the means of per-row terms."""
        sums = self._sums(np.ones(1), *terms)
        both = self._totals(np.vstack([sums[None], sums[:, None] * sums]))
        totals, products = both[0], both[1:]
        with np.errstate(all="ignore"):
            values = figure(*totals[1:] / totals[0])
            # A tiny imaginary step gives the derivative without rounding error.
            stepped = totals + 1e-100j * np.eye(len(sums))[:, :, None]
            slopes = np.array([figure(*step[1:] / step[0]).imag * 1e100 for step in stepped])
            errors = np.sqrt(np.einsum("ir,ijr,jr->r", slopes, products, slopes))
            pivots, _ = _split((values - values[0]) / errors)
        ends = np.quantile(pivots, [TAIL, 1 - TAIL]) if len(pivots) > (1 - TAIL) * RESAMPLES else np.inf
        if self.size < _FEWEST_TO_STUDENTISE or np.abs(ends).max() > _LARGEST_PIVOT:
            return self.bca(values, self.size, floor=None)
        high, low = (values[0] - errors[0] * ends).tolist()
        value = float(values[0])
        return Estimate(value, min(low, value), max(high, value), self._named("bootstrap"))

    def mean_loss(self, losses: NDArray[Any]) -> Estimate:
        """The mean of values from 0 up, studentised on the log scale so that its interval stays above 0."""
        if not np.average(losses, weights=self.weights):
            return Estimate(0.0, 0.0, 0.0, self._named("bootstrap"))
        sums = self._sums(np.ones(1), losses)
        if np.square(sums[1] / sums[1].sum()).sum() > 0.5:  # one unit has most of it, and resamples miss it
            sizes, totals = self._totals(sums)
            with np.errstate(invalid="ignore"):
                return self.bca(totals / sizes, self.size, floor=None)
        return self.studentised(np.log, losses).transformed(np.exp)

    def _sums(self, *terms: NDArray[Any]) -> Floats:
        """Terms by units."""
        weights = np.ones(len(self.units)) if self.weights is None else self.weights
        return np.array([np.bincount(self.units, weights * term, self.size) for term in terms])

    def _totals(self, sums: Floats) -> Floats:
        """Turn the last axis from units into data sets."""
        whole = sums.sum(-1, keepdims=True)
        with serial_blas:
            drawn = sums.reshape(-1, self.size) @ self._float_draws.T
        return np.concatenate([whole, drawn.reshape(*sums.shape[:-1], -1), whole - sums], axis=-1)

    @cached_property
    def _float_draws(self) -> Floats:
        return self._draws.astype(np.float64)

    def _named(self, method: str) -> str:
        return f"{method}, by patient" if self.by_patient else method
