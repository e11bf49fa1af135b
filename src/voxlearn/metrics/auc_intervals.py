"""Intervals and tests for areas under curves.

DeLong, DeLong and Clarke-Pearson (Biometrics 44, 1988) find the variance of an AUC from each row's
influence on it. Adding up a patient's influences before squaring them, as Obuchowski does (Biometrics 53,
1997), makes the patient the unit.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit, ndtr, stdtr

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.ranks.ranking import Ranking
from voxlearn.metrics.bootstrap import Bootstrap
from voxlearn.metrics.inputs import as_patients, binary_inputs, without_one_hot
from voxlearn.metrics.intervals import Estimate, Z, score_interval, student_quantile
from voxlearn.metrics.roc import ONE_CLASS, BinaryProblem, MultiClass, binary_problems
from voxlearn.runtime.checks import check_choice

# A symmetric interval covers too seldom if the AUC lies this near 0 or 1, and reaches this share of the way.
_NEAR_AN_END, _SKEWING_SHARE = 0.1, 0.25


@dataclass(frozen=True)
class AucComparison:
    """The result of a paired test of two AUCs.

    Attributes
    ----------
    difference
        The first AUC minus the second, as an `Estimate`.
    z, p_value
        The statistic and two-sided p-value of the test of no difference.
    """

    difference: Estimate
    z: float
    p_value: float


def auc_interval(
    truth: ArrayLike,
    score: ArrayLike,
    *,
    positive: object = None,
    patient: ArrayLike | None = None,
    multi_class: MultiClass = "ovo",
    method: Literal["delong", "bootstrap"] = "delong",
    seed: int = 0,
) -> Estimate:
    """Compute the area under the ROC curve (AUC) with its 95% confidence interval.

    DeLong's interval is symmetric, as in pROC. For an AUC above 0.9 or below 0.1 it is taken on the logit
    scale if a symmetric one would not cover 95%. If the variance is 0, as when the classes are perfectly
    separated, a score interval is used, with the variance of a proportion in the smaller class.

    Parameters
    ----------
    truth
        The true class of each case.
    score
        A number for each case that rises with the positive class.
    positive
        The positive class. It is inferred for 1 against 0, true, yes, positive and malignant.
    patient
        The patient of each row. The interval allows for the correlation between a patient's rows.
    multi_class
        With a column of scores for each class: average over pairs of classes ("ovo"), or over each class
        against the rest ("ovr").
    method
        "delong", or for two classes "bootstrap".
    seed
        The random seed of the bootstrap.

    Returns
    -------
    Estimate
        Its `value`, `low` and `high`.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson, Biometrics 44, 1988. Obuchowski, Biometrics 53, 1997.

    Examples
    --------
    >>> print(auc_interval([1, 1, 1, 1, 0, 0, 0, 0], [0.9, 0.8, 0.7, 0.35, 0.4, 0.3, 0.2, 0.1]))
    0.938 (0.438 to 0.997)
    """
    check_choice("method", method, ("delong", "bootstrap"))
    if method == "bootstrap":
        hits, scores, ids = binary_inputs(truth, score, positive, patient)
        return bootstrap_areas(hits, scores, Bootstrap(len(hits), as_patients(ids), seed))[0]
    area, influences, smallest, by_patient = _influences(truth, score, positive, patient, multi_class)
    if math.isnan(area):
        return Estimate.undefined(ONE_CLASS)
    error = _standard_error(influences)
    if not error or smallest < 2:
        return score_interval(area, smallest, "score")
    if by_patient:  # patients are fewer than rows, and a symmetric interval would miss too often
        return _on_logit_scale(area, student_quantile(_freedom(influences)) * error, "DeLong, by patient")
    room = min(area, 1 - area)
    if room < _NEAR_AN_END and Z * error > _SKEWING_SHARE * room:
        return _on_logit_scale(area, Z * error, "DeLong, logit scale")
    return Estimate(area, max(area - Z * error, 0.0), min(area + Z * error, 1.0), "DeLong")


def compare_aucs(
    truth: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    *,
    positive: object = None,
    patient: ArrayLike | None = None,
) -> AucComparison:
    """Compare the AUCs of two models on the same cases, by DeLong's paired test.

    Parameters
    ----------
    truth, positive, patient
        As for `auc_interval`.
    first
        One model's scores.
    second
        The other model's scores.

    Returns
    -------
    AucComparison
        The `difference`, which is the first AUC minus the second, with `z` and the two-sided `p_value`.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson, Biometrics 44, 1988.

    Examples
    --------
    >>> compare_aucs([0, 0, 1, 1], [1, 2, 3, 4], [1, 3, 2, 4]).difference.value
    0.25
    """
    one, other = (_influences(truth, score, positive, patient, "ovo") for score in (first, second))
    difference, influences = one.area - other.area, one.influences - other.influences
    if math.isnan(difference):
        return AucComparison(Estimate.undefined(ONE_CLASS), math.nan, math.nan)
    error = _standard_error(influences)
    if one.smallest < 2 or (difference and not error):
        return AucComparison(Estimate(difference, reason="its variance cannot be found"), math.nan, math.nan)
    z = difference / error if error else 0.0
    quantile, tail, method = Z, ndtr(-abs(z)), "DeLong"
    if one.by_patient:
        freedom = one.smallest - 1
        quantile, tail, method = student_quantile(freedom), stdtr(freedom, -abs(z)), "DeLong, by patient"
    low, high = max(difference - quantile * error, -1.0), min(difference + quantile * error, 1.0)
    return AucComparison(Estimate(difference, low, high, method), z, float(2 * tail))


def average_precision_interval(
    truth: ArrayLike,
    score: ArrayLike,
    *,
    positive: object = None,
    patient: ArrayLike | None = None,
    seed: int = 0,
) -> Estimate:
    """Compute the average precision with its 95% bootstrap confidence interval.

    Parameters
    ----------
    truth, score, positive, patient, seed
        As for `auc_interval`.

    Returns
    -------
    Estimate
        Its `value`, `low` and `high`.

    Examples
    --------
    >>> average_precision_interval([0, 0, 0, 1, 1, 1], [1, 2, 3, 4, 5, 6]).value
    1.0
    """
    hits, scores, ids = binary_inputs(truth, score, positive, patient)
    return bootstrap_areas(hits, scores, Bootstrap(len(hits), as_patients(ids), seed))[1]


def bootstrap_areas(hits: NDArray[np.bool_], scores: NDArray[Any], bootstrap: Bootstrap) -> list[Estimate]:
    """The AUC and the average precision, with bootstrap intervals."""
    if hits.all() or not hits.any():
        return [Estimate.undefined(ONE_CLASS)] * 2
    patients = min(map(bootstrap.patients_among, (hits, ~hits)))
    areas = Ranking(hits, scores).resampled_areas(bootstrap.units, bootstrap.counts())
    return [bootstrap.bca(values, patients) for values in areas]


class _Influences(NamedTuple):
    area: float
    influences: Floats
    """Per patient, scaled so that their squares add up to the variance."""
    smallest: int
    """The patients in the smallest class."""
    by_patient: bool


def _influences(
    truth: ArrayLike, score: ArrayLike, positive: object, patient: ArrayLike | None, multi_class: MultiClass
) -> _Influences:
    truth, score, one_hot = without_one_hot(truth, score)
    problems, ids = binary_problems(truth, score, positive, "ovr" if one_hot else multi_class, patient)
    patients = as_patients(ids)
    areas, influences, sizes = [], np.zeros(np.size(truth)), []
    for problem in problems:
        if problem.positive.any() and not problem.positive.all():
            area, of_rows, smallest = _row_influences(problem, patients)
            areas.append(area)
            influences += of_rows
            sizes.append(smallest)
    if not areas:
        return _Influences(math.nan, influences, 0, False)
    by_unit = influences if patients is None else np.bincount(patients, influences)
    return _Influences(float(np.mean(areas)), by_unit / len(areas), min(sizes), patients is not None)


def _row_influences(problem: BinaryProblem, patients: NDArray[np.intp] | None) -> tuple[float, Floats, int]:
    """The AUC, each row's influence on it, and the number of patients in the smallest class."""
    placements = Ranking(problem.positive, problem.scores).placements(problem.weights())
    classes = problem.positive.astype(np.intp) if problem.classes is None else problem.classes
    rows = people = np.bincount(classes)
    if patients is not None:
        people = np.bincount(np.unique(patients * len(rows) + classes) % len(rows))
    own, divisors = classes[problem.positive.argmax()], np.maximum(rows, 1)
    means = np.bincount(classes, placements) / divisors
    scales = np.sqrt(people / np.maximum(people - 1, 1)) / divisors
    scales[np.arange(len(rows)) != own] /= np.count_nonzero(rows) - 1
    area = float(placements[problem.positive].mean())
    return area, (placements - means[classes]) * scales[classes], int(people[rows > 0].min())


def _on_logit_scale(area: float, reach: float, method: str) -> Estimate:
    low, high = expit(logit(area) + np.array([-reach, reach]) / (area * (1 - area))).tolist()
    return Estimate(area, low, high, method)


def _standard_error(influences: Floats) -> float:
    error = math.sqrt(np.square(influences).sum())
    return error if error > 1e-14 else 0.0


def _freedom(influences: Floats) -> float:
    """Satterthwaite's degrees of freedom: few when a few patients make up most of the variance."""
    return min(3 * np.square(influences).sum() ** 2 / np.sum(influences**4), len(influences) - 1)
