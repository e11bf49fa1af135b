"""How well risks predict times to an event.

Concordances and means are ratios of sums over rows. Their intervals come from each patient's influence on
the ratio. The weights for censoring are taken as known, which errs on the wide side.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.survival.cox_regression import RiskSets, fit_cox, hazard_trends
from voxlearn.algorithms.survival.risk_sets import (
    FollowUp,
    chance_uncensored,
    concordant_pairs,
    follow_up,
    log_rank_statistic,
    status_at,
)
from voxlearn.metrics.inputs import as_patients
from voxlearn.metrics.intervals import Estimate, Z, score_interval, student_quantile
from voxlearn.metrics.pair_shares import Shares, share_interval
from voxlearn.runtime.errors import InputError

_NO_PAIRS = "no case outlasted another's event"
_SUREST = 1e-12  # how near to 0 or 1 a probability is taken to be, where its logarithm is needed


class ChiSquared(NamedTuple):
    """A test's statistic, its degrees of freedom, and its p-value."""

    chi_squared: float
    freedom: int
    p_value: float

    @classmethod
    def of(cls, chi_squared: float, freedom: int) -> "ChiSquared":
        return cls(float(chi_squared), freedom, float(chdtrc(freedom, chi_squared)) if freedom else np.nan)


def as_follow_up(y: ArrayLike, count: int | None = None) -> FollowUp:
    """Check a structured array of whether the event was seen, and then the time. The names are free."""
    given = np.asarray(y)
    names = given.dtype.names or ()
    if len(names) != 2 or given.ndim != 1 or given.dtype[0].kind != "b" or given.dtype[1].kind not in "iuf":
        raise InputError(
            "y must be a structured array of the event, as true or false, and then the time. "
            "Make it with voxlearn.survival.follow_up(event, time)."
        )
    if count not in (None, len(given)):
        raise InputError(f"y has {len(given):,} rows, where {count:,} are needed.")
    event, time = (given[name] for name in names)
    if not len(time) or not (np.isfinite(time) & (time >= 0)).all():
        raise InputError("y must hold times from 0 up, and none may be missing.")
    return follow_up(event, time)


def c_index(
    y: ArrayLike,
    risk: ArrayLike,
    *,
    patient: ArrayLike | None = None,
    uno: bool = False,
    horizon: float = np.inf,
) -> Estimate:
    """Compute the concordance index (C-index) of risk scores, with its 95% confidence interval.

    It is the probability that, of two cases, the one with the earlier event has the higher risk.

    Parameters
    ----------
    y
        A structured array of event and time, as `voxlearn.survival.follow_up` makes it.
    risk
        A score that is higher for an earlier event.
    patient
        The patient of each row. The interval allows for the correlation between a patient's rows.
    uno
        Use Uno's weights instead of Harrell's C, so that the result does not depend on the censoring.
    horizon
        Count only the events up to this time.

    Returns
    -------
    Estimate
        Its `value`, and the `low` and `high` end of its 95% interval.

    References
    ----------
    Harrell et al., JAMA 247, 1982. Uno et al., Statistics in Medicine 30, 2011.

    Examples
    --------
    >>> c_index(follow_up([True, True, False], [2, 5, 9]), [0.9, 0.1, 0.4]).value
    0.6666666666666666
    """
    y, risk = as_follow_up(y), np.asarray(risk, np.float64)
    patients = as_patients(None if patient is None else np.asarray(patient))
    if risk.shape != y.shape or not np.isfinite(risk).all():
        raise InputError(f"The risk must be one finite number for each of the {len(y):,} rows.")
    if patients is not None and patients.shape != y.shape:
        raise InputError(f"patient must hold a value for each of the {len(y):,} rows.")
    weights = (y["time"] <= horizon).astype(np.float64)
    if uno:
        weights /= chance_uncensored(y, y["time"]) ** 2
    return _interval(
        Shares(*concordant_pairs(y, risk, weights)), np.arange(len(y)) if patients is None else patients
    )


def horizon_metrics(
    y: FollowUp, risk: Floats, chances: Floats | None, horizon: float, patients: Indices
) -> dict[str, Estimate]:
    """The cumulative/dynamic AUC; and for `chances` of the event by the horizon, error and calibration.

    Uno et al., JASA 102, 2007. Graf et al., Statistics in Medicine 18, 1999.
    """
    names = ["auc"] if chances is None else ["auc", "brier", "calibration_slope", "observed_over_expected"]
    if fault := horizon_fault(y, horizon):
        return dict.fromkeys(names, Estimate.undefined(fault))
    had_event, weights = status_at(y, horizon)
    known = weights > 0
    right, pairs = concordant_pairs(follow_up(had_event, ~had_event)[known], risk[known], weights[known])
    metrics = [_interval(Shares(right, pairs), patients[known])]
    if chances is not None:
        chances = np.clip(chances, _SUREST, 1 - _SUREST)
        up_to_horizon = follow_up(had_event, np.minimum(y["time"], horizon))
        metrics += [
            _weighted_mean(np.square(had_event - chances), weights, patients),
            cox_slope(up_to_horizon, np.log(-np.log1p(-chances)), patients),
            observed_risk(y, horizon, patients).transformed(lambda observed: observed / np.mean(chances)),
        ]
    return dict(zip(names, metrics, strict=True))


def horizon_fault(y: FollowUp, horizon: float) -> str | None:
    """Why nothing can be measured at this time, if so."""
    had_event = y["event"] & (y["time"] <= horizon)
    if not had_event.any():
        return f"no event happened by the horizon, {horizon:g}"
    if not (~had_event & (y["time"] >= horizon)).any():
        return f"nobody was followed to the horizon, {horizon:g}, without the event"
    return None


def observed_risk(y: FollowUp, horizon: float, patients: Indices) -> Estimate:
    """Kaplan-Meier's chance of the event by the horizon."""
    had_event, weights = status_at(y, horizon)
    if not (y["time"] >= horizon).any() and not np.isclose(weights.mean(), 1):
        return Estimate.undefined("nobody was followed to the horizon")
    return _weighted_mean(had_event.astype(np.float64), weights, patients)


def cox_slope(y: FollowUp, score: Floats, patients: Indices) -> Estimate:
    """The log hazard ratio for one unit of the score, with Lin and Wei's interval over patients."""
    x, sets = score[:, None] - score.mean(), RiskSets.of(y)
    if np.ptp(score) <= 1e-12 * np.abs(score).max():
        return Estimate.undefined("all cases have the same risk")
    try:
        fit = fit_cox(x, sets)
    except np.linalg.LinAlgError:
        return Estimate.undefined(_NO_PAIRS)
    if not fit.has_converged:
        return Estimate.undefined("the risks order the events perfectly")
    residuals = sets.score_residuals(x[sets.order], x[sets.order] @ fit.coefficients)[:, 0]
    error = np.linalg.norm(np.bincount(patients[sets.order], residuals)) * fit.covariance.item()
    slope = fit.coefficients.item()
    return Estimate(slope, float(slope - Z * error), float(slope + Z * error), "robust Wald")


def log_rank_test(y: ArrayLike, groups: ArrayLike) -> ChiSquared:
    """Test whether groups have the same survival, by the log-rank test.

    Parameters
    ----------
    y
        A structured array of event and time.
    groups
        Each row's group.

    Returns
    -------
    ChiSquared
        The statistic `chi_squared`, its degrees of `freedom`, and the `p_value`.

    References
    ----------
    Mantel, Cancer Chemotherapy Reports 50, 1966.

    Examples
    --------
    >>> round(log_rank_test(follow_up([True] * 4, [1, 2, 3, 4]), ["a", "a", "b", "b"]).chi_squared, 3)
    2.882
    """
    codes = np.unique(np.asarray(groups), return_inverse=True)[1]
    return ChiSquared.of(*log_rank_statistic(as_follow_up(y, len(codes)), codes))


def proportional_hazards_test(y: FollowUp, risk: Floats) -> ChiSquared | None:
    """Whether the hazard ratio of a risk score drifts with time. None where that cannot be told."""
    x, sets = risk[:, None], RiskSets.of(y)
    try:
        fit = fit_cox(x, sets)
        return ChiSquared.of(hazard_trends(x, y, sets, fit.coefficients)[0], 1) if fit.has_converged else None
    except np.linalg.LinAlgError:
        return None


def _interval(shares: Shares, patients: Indices) -> Estimate:
    if not shares.possible.any():
        return Estimate.undefined(_NO_PAIRS)
    return replace(share_interval(shares, patients), method="influence function")


def _weighted_mean(values: Floats, weights: Floats, patients: Indices) -> Estimate:
    """Of values from 0 to 1, with Wilson's interval at the sample size that their variance amounts to."""
    shares = Shares(weights * values, weights, paired=False)
    value, count = min(shares.value, 1), shares.patient_count(patients)
    variance = np.square(shares.influences(patients)).sum()
    size = value * (1 - value) / variance if variance > _SUREST else count
    return score_interval(value, size, "Wilson, weighted for censoring", student_quantile(count - 1))
