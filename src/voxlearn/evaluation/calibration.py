"""Whether predicted probabilities can be taken at their word, and whether acting on them does good.

The slope, the intercept and observed over expected are those of Van Calster et al. (BMC Medicine 17, 2019).
Net benefit is that of Vickers and Elkin (Medical Decision Making 26, 2006).
"""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.datasets.class_outcome import Classes
from voxlearn.datasets.outcome import Metrics, Predictions
from voxlearn.metrics.intervals import Estimate, Z, score_interval
from voxlearn.runtime.messages import warn
from voxlearn.runtime.results import Row

_LEAST_PROBABILITY = 1e-4  # a probability of 0 has no log-odds
_THRESHOLDS = np.arange(1, 100) / 100
_MOST_STEPS = 60
# A fault must lie 1.4 times as far off as its 95% interval reaches (p < 0.006), and large enough to matter.
_CLEARLY, _FAIR_RATIOS, _FAIR_INTERCEPT = 1.4, (0.8, 1.25), 0.3


def measure_calibration(cases: Predictions[Any]) -> dict[str, Metrics]:
    """The `slope`, `intercept` and `observed_over_expected` of the positive class, or of each of more."""
    found = {}
    for name, (happened, risks) in _risks(cases).items():
        log_odds = logit(np.clip(risks, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
        ones, patients = np.ones((len(risks), 1)), cases.units()
        slope = Estimate.undefined("the probabilities of the classes do not overlap")
        sides = log_odds[happened], log_odds[~happened]
        if max(map(np.min, sides)) < min(map(np.max, sides)):
            slope = _last_coefficient(np.column_stack([ones, log_odds]), 0, happened, patients)
        found[name] = {
            "slope": slope,
            "intercept": _last_coefficient(ones, log_odds, happened, patients),
            "observed_over_expected": _observed_over_expected(happened, expit(log_odds), patients),
        }
    return found


def announce_calibration(cases: Predictions[Any], calibration: dict[str, Metrics], metrics: Metrics) -> None:
    """Warn where the probabilities are clearly too high, too low, too extreme or too moderate."""
    for name, (happened, risks) in _risks(cases).items():
        intercept, level = calibration[name]["intercept"], ""
        if _is_clearly_not(0, intercept) and abs(intercept.value) > _FAIR_INTERCEPT:
            level = (
                f"too {'low' if intercept.value > 0 else 'high'}: they average {risks.mean():.2f} where the "
                f"true share is {happened.mean():.2f}"
            )
        _warn_of(f"'{name}'", level, calibration[name]["slope"])
    if ratio := metrics.get("observed_over_expected"):  # survival has its own, which allow for censoring
        level = ""
        if _is_clearly_unfair(ratio):
            level = f"too {'low' if ratio.value > 1 else 'high'}: observed over expected is {ratio}"
        _warn_of("the event", level, metrics.get("calibration_slope"))


def _warn_of(what: str, level: str, slope: Estimate | None) -> None:
    faults = [level] if level else []
    if slope and _is_clearly_unfair(slope):
        kind = "extreme" if slope.value < 1 else "moderate"
        faults.append(f"too {kind}: the calibration slope is {slope} and should be 1")
    if faults:
        warn(
            f"The model is miscalibrated here. Its probabilities of {what} are {'; and '.join(faults)}. "
            "Do not take them as risks without recalibrating."
        )


def decision_curve(cases: Predictions[Any]) -> list[Row]:
    """For two classes, the net benefit of treating from each threshold up, and that of treating all."""
    risks = _risks(cases)
    if len(risks) != 1:
        return []
    ((happened, risk),) = risks.values()
    hits, false_alarms = (
        (len(side) - np.searchsorted(np.sort(side), _THRESHOLDS)) / len(risk)
        for side in (risk[happened], risk[~happened])
    )
    odds, share = _THRESHOLDS / (1 - _THRESHOLDS), happened.mean()
    curves = zip(_THRESHOLDS, hits - odds * false_alarms, share - odds * (1 - share), strict=True)
    return [{"threshold": cut, "net_benefit": own, "treat_all": blanket} for cut, own, blanket in curves]


def _risks(cases: Predictions[Any]) -> dict[str, tuple[Any, Floats]]:
    """By class, which cases have it and their probabilities. A class that all or none have is left out."""
    outcome, given = cases.outcome, cases.probabilities
    if not isinstance(outcome, Classes) or given is None:
        return {}
    columns = {1: given} if given.ndim == 1 else dict(enumerate(given.T))
    return {
        outcome.names[code]: (cases.truth == code, risks)
        for code, risks in columns.items()
        if 0 < np.mean(cases.truth == code) < 1
    }


def _last_coefficient(terms: Floats, offsets: Floats | float, happened: Any, patients: Indices) -> Estimate:
    """Of a logistic regression, by Newton's method, with the sandwich error over patients."""
    coefficients = np.zeros(terms.shape[1])
    for _ in range(_MOST_STEPS):
        fitted = expit(terms @ coefficients + offsets)
        inverse = np.linalg.pinv((terms.T * fitted * (1 - fitted)) @ terms)
        influences = (terms * (happened - fitted)[:, None]) @ inverse
        step = influences.sum(0)
        if np.abs(step).max() < 1e-9 * max(np.abs(coefficients).max(), 1):
            value, reach = (
                float(coefficients[-1]),
                Z * np.linalg.norm(np.bincount(patients, influences[:, -1])),
            )
            return Estimate(value, float(value - reach), float(value + reach), "Wald, robust")
        coefficients += step / max(np.abs(terms @ step).mean() / 2, 1)  # a long step may overshoot
    return Estimate.undefined("its fit does not settle")


def _observed_over_expected(happened: Any, risks: Floats, patients: Indices) -> Estimate:
    """The expected number is fixed, so the interval is that of the observed share."""
    errors = happened - risks - np.mean(happened - risks)
    variance = np.square(np.bincount(patients, errors)).sum() / len(errors) ** 2
    share = happened.mean()
    observed = score_interval(share, share * (1 - share) / max(variance, 1e-12), "Wilson, robust")
    return observed.transformed(lambda value: value / risks.mean())


def _is_clearly_not(ideal: float, estimate: Estimate) -> bool:
    nearer_end = estimate.high if estimate.value < ideal else estimate.low
    return abs(estimate.value - ideal) > _CLEARLY * abs(estimate.value - nearer_end)


def _is_clearly_unfair(ratio: Estimate) -> bool:
    return _is_clearly_not(1, ratio) and not _FAIR_RATIOS[0] < ratio.value < _FAIR_RATIOS[1]
