"""ROC and precision-recall curves, and the areas under them. A higher score means more likely positive."""

from collections.abc import Iterator
from itertools import permutations
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.supervised.ranking import Floats, Ranking, SortedScores, Tally
from voxlearn.metrics.inputs import as_weights, binary_inputs, class_inputs, has_class_columns
from voxlearn.runtime.errors import check_choice
from voxlearn.runtime.remarks import warn

MultiClass = Literal["ovo", "ovr"]
Contest = tuple[NDArray[np.intp] | slice, NDArray[np.bool_], NDArray[Any]]
"""The rows of a two-class problem, which of them are positive, and their scores."""

ONE_CLASS = "the truth holds only one class"


def roc_auc(
    truth: ArrayLike,
    score: ArrayLike,
    *,
    positive: object = None,
    sample_weight: ArrayLike | None = None,
    multi_class: MultiClass = "ovo",
) -> float:
    """The area under the ROC curve: the chance that a positive outscores a negative. NaN for one class.

    With one column of scores per class, in sorted order, it is the mean over pairs of classes ("ovo": Hand
    and Till, Machine Learning 45, 2001) or over each class against the rest ("ovr"). Truths that
    are all column numbers, from 0, are taken as such. With `positive`, it is that class's against the rest.

    >>> roc_auc(["cancer", "cancer", "healthy", "healthy"], [0.9, 0.35, 0.4, 0.1], positive="cancer")
    0.75
    """
    contests, extra = split_into_contests(truth, score, positive, multi_class, sample_weight)
    weights = as_weights(extra)
    areas = [
        SortedScores.of(hits, scores).roc_area()
        if weights is None
        else Ranking(hits, scores).tally(weights[rows]).roc_area()
        for rows, hits, scores in contests
    ]
    area = float(np.mean(areas or np.nan))
    if np.isnan(area):
        warn(f"The AUC is undefined: {ONE_CLASS}.")
    return area


def roc_curve(
    truth: ArrayLike, score: ArrayLike, *, positive: object = None, sample_weight: ArrayLike | None = None
) -> tuple[Floats, Floats, Floats]:
    """The false-positive rates, the sensitivities and their falling thresholds, as scikit-learn's."""
    counts = tally(truth, score, positive, sample_weight)
    return counts.false_positive_rate, counts.sensitivity, counts.thresholds


def precision_recall_curve(
    truth: ArrayLike, score: ArrayLike, *, positive: object = None, sample_weight: ArrayLike | None = None
) -> tuple[Floats, Floats, Floats]:
    """The precisions, the recalls and their rising thresholds, as scikit-learn's: the last has none."""
    counts = tally(truth, score, positive, sample_weight)
    return counts.precision[::-1], counts.sensitivity[::-1], counts.thresholds[:0:-1]


def average_precision(
    truth: ArrayLike, score: ArrayLike, *, positive: object = None, sample_weight: ArrayLike | None = None
) -> float:
    """The mean precision at the positives' scores: the area under the precision-recall steps."""
    return tally(truth, score, positive, sample_weight).average_precision()


def tally(truth: ArrayLike, score: ArrayLike, positive: object, sample_weight: ArrayLike | None) -> Tally:
    hits, scores, weights = binary_inputs(truth, score, positive, sample_weight)
    if (weights := as_weights(weights)) is not None:
        counted = weights > 0
        hits, scores, weights = hits[counted], scores[counted], weights[counted]
    return Ranking(hits, scores).tally(weights)


def split_into_contests(
    truth: ArrayLike, score: ArrayLike, positive: object, multi_class: MultiClass, per_row: ArrayLike | None
) -> tuple[Iterator[Contest], NDArray[Any] | None]:
    """The two-class problems whose mean AUC is asked for, and `per_row` flattened to match."""
    check_choice("multi_class", multi_class, ("ovo", "ovr"))
    if positive is not None or not has_class_columns(truth, score):
        hits, scores, extra = binary_inputs(truth, score, positive, per_row)
        return iter([(slice(None), hits, scores)]), extra
    codes, columns, extra = class_inputs(truth, score, per_row)
    members = {code: np.flatnonzero(codes == code) for code in np.unique(codes)}
    if multi_class == "ovr":
        return ((slice(None), codes == code, columns[:, code].copy()) for code in members), extra
    pairs = ((code, np.r_[members[code], members[other]]) for code, other in permutations(members, 2))
    return ((rows, codes[rows] == code, columns[rows, code]) for code, rows in pairs), extra
