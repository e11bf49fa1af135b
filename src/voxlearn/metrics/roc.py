"""ROC and precision-recall curves, and the areas under them. A higher score means more likely positive."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.ranks.ranking import Ranking, SortedScores, Tally
from voxlearn.metrics.inputs import (
    as_weights,
    binary_inputs,
    class_inputs,
    has_class_columns,
    without_one_hot,
)
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.messages import warn

MultiClass = Literal["ovo", "ovr"]

ONE_CLASS = "the truth holds only one class"


class BinaryProblem(NamedTuple):
    """One class against the rest."""

    positive: NDArray[np.bool_]
    scores: NDArray[Any]
    classes: NDArray[np.intp] | None = None
    """If given, each class gets the same total weight. The AUC is then the mean of those against each."""

    def weights(self, sample_weights: Floats | None = None) -> Floats | None:
        if self.classes is None:
            return sample_weights
        totals = np.bincount(self.classes, sample_weights)
        shares = 1 / np.where(totals > 0, totals, 1)[self.classes]
        return shares if sample_weights is None else shares * sample_weights

    def area(self, sample_weights: Floats | None) -> float:
        if (weights := self.weights(sample_weights)) is None:
            return SortedScores.of(self.positive, self.scores).roc_area()
        return Ranking(self.positive, self.scores).tally(weights).roc_area()


def roc_auc(
    truth: ArrayLike,
    score: ArrayLike,
    *,
    positive: object = None,
    sample_weight: ArrayLike | None = None,
    multi_class: MultiClass = "ovo",
) -> float:
    """Compute the area under the ROC curve (AUC).

    The AUC is the probability that a positive case has a higher score than a negative one. It is NaN if only
    one class is present.

    For more than two classes, give a column of scores for each class, in sorted order. If the true classes
    are all column numbers, counted from 0, they are taken as such. With `positive`, the result is that
    class's AUC against the rest.

    Parameters
    ----------
    truth
        The true class of each case. A one-hot truth gives the mean over its columns, as in scikit-learn.
    score
        A number for each case that rises with the positive class.
    positive
        The positive class. It is inferred for 1 against 0, true, yes, positive and malignant.
    sample_weight
        How much each case counts.
    multi_class
        With a column of scores for each class: average over pairs of classes ("ovo"), or over each class
        against the rest ("ovr").

    Returns
    -------
    float
        From 0 to 1, where 0.5 is chance.

    References
    ----------
    Hand and Till, Machine Learning 45, 2001.

    Examples
    --------
    >>> roc_auc(["cancer", "cancer", "healthy", "healthy"], [0.9, 0.35, 0.4, 0.1], positive="cancer")
    0.75
    """
    problems, weights = binary_problems(truth, score, positive, multi_class, sample_weight)
    weights = as_weights(weights)
    area = float(np.mean([problem.area(weights) for problem in problems]))
    if np.isnan(area):
        warn(f"The AUC is undefined: {ONE_CLASS}.")
    return area


def roc_curve(
    truth: ArrayLike, score: ArrayLike, *, positive: object = None, sample_weight: ArrayLike | None = None
) -> tuple[Floats, Floats, Floats]:
    """Compute the ROC curve, in the layout of scikit-learn's function.

    Parameters
    ----------
    truth, score, positive, sample_weight
        As for `roc_auc`.

    Returns
    -------
    tuple of three ndarrays
        The false-positive rates, the sensitivities and the falling thresholds. The first point calls no case
        positive, and there is one more for each distinct score.

    Examples
    --------
    >>> false_positive_rate, sensitivity, thresholds = roc_curve([0, 1, 1], [1, 2, 3])
    >>> sensitivity.tolist()
    [0.0, 0.5, 1.0, 1.0]
    """
    counts = tally(truth, score, positive, sample_weight)
    return counts.false_positive_rate, counts.sensitivity, counts.thresholds


def precision_recall_curve(
    truth: ArrayLike, score: ArrayLike, *, positive: object = None, sample_weight: ArrayLike | None = None
) -> tuple[Floats, Floats, Floats]:
    """Compute the precision-recall curve, in the layout of scikit-learn's function.

    Parameters
    ----------
    truth, score, positive, sample_weight
        As for `roc_auc`.

    Returns
    -------
    tuple of three ndarrays
        The precisions, the recalls and the rising thresholds. The last point has no threshold.

    Examples
    --------
    >>> precision, recall, thresholds = precision_recall_curve([0, 1, 1], [1, 2, 3])
    >>> recall.tolist()
    [1.0, 1.0, 0.5, 0.0]
    """
    counts = tally(truth, score, positive, sample_weight)
    return counts.precision[::-1], counts.sensitivity[::-1], counts.thresholds[:0:-1]


def average_precision(
    truth: ArrayLike, score: ArrayLike, *, positive: object = None, sample_weight: ArrayLike | None = None
) -> float:
    """Compute the average precision, which is the area under the precision-recall curve.

    Parameters
    ----------
    truth, score, positive, sample_weight
        As for `roc_auc`.

    Returns
    -------
    float
        From 0 to 1. A model that guesses scores about the share of positive cases.

    Examples
    --------
    >>> round(average_precision([0, 1, 0, 1], [1, 2, 3, 4]), 3)
    0.833
    """
    return tally(truth, score, positive, sample_weight).average_precision()


def tally(truth: ArrayLike, score: ArrayLike, positive: object, sample_weight: ArrayLike | None) -> Tally:
    hits, scores, weights = binary_inputs(truth, score, positive, sample_weight)
    if (weights := as_weights(weights)) is not None:
        counted = weights > 0
        hits, scores, weights = hits[counted], scores[counted], weights[counted]
    return Ranking(hits, scores).tally(weights)


def binary_problems(
    truth: ArrayLike, score: ArrayLike, positive: object, multi_class: MultiClass, per_row: ArrayLike | None
) -> tuple[Iterator[BinaryProblem], NDArray[Any] | None]:
    """The problems whose mean AUC is asked for, and `per_row` flattened to match."""
    check_choice("multi_class", multi_class, ("ovo", "ovr"))
    truth, score, one_hot = without_one_hot(truth, score)
    if positive is not None or not has_class_columns(truth, score):
        hits, scores, extra = binary_inputs(truth, score, positive, per_row)
        return iter([BinaryProblem(hits, scores)]), extra
    codes, columns, extra = class_inputs(truth, score, per_row)
    classes = codes if multi_class == "ovo" and not one_hot else None
    present = np.flatnonzero(np.bincount(codes))
    return (BinaryProblem(codes == code, columns[:, code].copy(), classes) for code in present), extra
