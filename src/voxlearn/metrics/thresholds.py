"""Choosing the score from which a case is called positive."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.ranks.ranking import Tally
from voxlearn.metrics.roc import ONE_CLASS, tally
from voxlearn.runtime.checks import check_amount
from voxlearn.runtime.errors import InputError

_ROUNDING = 1e-12


@dataclass(frozen=True)
class ThresholdRule:
    """How the threshold is set. At most one field is given.

    Parameters
    ----------
    threshold
        Call a case positive from this score up. `youden` chooses the score by Youden's index.
    sensitivity
        Choose the most specific threshold with at least this sensitivity, such as 0.9.
    specificity
        Choose the most sensitive threshold with at least this specificity.
    costs
        Choose the threshold with the lowest total cost, given the costs of a false positive and of a false
        negative.
    """

    threshold: float | Literal["youden"] | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    costs: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in vars(self).values()) > 1:
            raise InputError("Give only one of `threshold=`, `sensitivity=`, `specificity=` and `costs=`.")
        if self.is_fixed and not (isinstance(self.threshold, Real) and np.isfinite(self.threshold)):
            raise InputError(f"`threshold=` takes a number or youden; got {self.threshold!r}.")
        for rate in (self.sensitivity, self.specificity):
            if rate is not None and not (isinstance(rate, Real) and 0 < rate <= 1):
                raise InputError(f"A required rate lies above 0 and up to 1, as in 0.9; got {rate}.")
        if self.costs is not None:
            if np.shape(self.costs) != (2,):
                raise InputError(f"`costs=` takes two numbers above 0, as in 1 5; got {self.costs}.")
            for cost in self.costs:
                check_amount("Each of `costs=`", cost, zero=False)

    @property
    def is_given(self) -> bool:
        return any(value is not None for value in vars(self).values())

    @property
    def is_fixed(self) -> bool:
        """The threshold does not depend on the data."""
        return self.threshold not in (None, "youden")

    def apply(self, positive: NDArray[np.bool_], scores: NDArray[Any]) -> float:
        """The threshold for these cases: by Youden's index if no field is given."""
        if self.threshold is not None and self.threshold != "youden":
            return float(self.threshold)
        return choose_threshold(
            positive, scores, sensitivity=self.sensitivity, specificity=self.specificity, costs=self.costs
        )

    def __str__(self) -> str:
        if self.costs:
            return f"least cost, at {self.costs[0]:g} a false positive and {self.costs[1]:g} a false negative"
        for name in ("sensitivity", "specificity"):
            if rate := getattr(self, name):
                return f"a {name} of at least {rate:g}"
        return "fixed" if self.is_fixed else "Youden's index"


def choose_threshold(
    truth: ArrayLike,
    score: ArrayLike,
    *,
    positive: object = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    costs: tuple[float, float] | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Choose the score at which to call a case positive.

    By default it maximises Youden's index, which is sensitivity + specificity - 1. Scores at or above the
    threshold are positive, and it lies midway between two scores. Metrics are optimistic when they are
    measured on the data that chose the threshold.

    Parameters
    ----------
    truth, score, positive, sample_weight
        As for `roc_auc`.
    sensitivity
        Reach at least this sensitivity, with the highest specificity that allows.
    specificity
        Reach at least this specificity, with the highest sensitivity that allows.
    costs
        Minimise the total cost, given the costs of one false positive and of one false negative.

    Returns
    -------
    float
        The lowest score that is to be called positive.

    References
    ----------
    Youden, Index for rating diagnostic tests, Cancer 3, 1950.

    Examples
    --------
    >>> choose_threshold([0, 0, 1, 0, 1, 1], [1, 2, 3, 4, 5, 6], sensitivity=1)
    2.5
    """
    counts = tally(truth, score, positive, sample_weight)
    if not (counts.true_positives[-1] and counts.false_positives[-1]):
        raise InputError(f"No threshold can be chosen: {ONE_CLASS}.")
    merit = _merit(counts, ThresholdRule(None, sensitivity, specificity, costs))
    tied = np.flatnonzero(merit >= merit.max() - _ROUNDING)
    best = tied[(counts.sensitivity - counts.false_positive_rate)[tied].argmax()]
    scores = counts.thresholds
    if best == 0:  # nobody is called positive
        return float(np.nextafter(scores[1], np.inf))
    if best == len(scores) - 1:
        return float(scores[best])
    return float(max(scores[best] / 2 + scores[best + 1] / 2, np.nextafter(scores[best + 1], np.inf)))


def _merit(counts: Tally, rule: ThresholdRule) -> Floats:
    found, cleared = counts.sensitivity, 1 - counts.false_positive_rate
    for required, reached, other in ((rule.sensitivity, found, cleared), (rule.specificity, cleared, found)):
        if required is not None:
            return np.where(reached >= required - _ROUNDING, other, -1)
    if rule.costs is None:
        return found + cleared
    missed = counts.true_positives[-1] - counts.true_positives
    total = rule.costs[0] * counts.false_positives + rule.costs[1] * missed
    return -total / total.max()
