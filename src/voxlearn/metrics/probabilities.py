"""How well predicted probabilities fit what happened.

`probability` is that of the positive class, or has one column per class in sorted order.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.metrics.inputs import (
    as_weights,
    binary_inputs,
    class_inputs,
    has_class_columns,
    without_one_hot,
)
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.errors import InputError

_ROUNDING_PER_CLASS = 0.005  # probabilities are often saved with two decimals


def cross_entropy(
    truth: ArrayLike,
    probability: ArrayLike,
    *,
    positive: object = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the cross-entropy, or log loss: the mean of -ln p, where p is the true class's probability.

    As in scikit-learn, p is at least the precision of its float type, so the result is finite.

    Parameters
    ----------
    truth
        The true class of each case.
    probability
        The predicted probability of the positive class, or one column for each class in sorted order.
    positive
        The positive class. It is inferred for 1 against 0, true, yes, positive and malignant.
    sample_weight
        How much each case counts.

    Returns
    -------
    float
        From 0 up; lower is better.

    Examples
    --------
    >>> round(cross_entropy([1, 0], [0.5, 0.5]), 4)
    0.6931
    """
    labels, probabilities, weights = _checked(truth, probability, positive, sample_weight)
    return _mean(log_losses(labels, probabilities), weights)


def brier_score(
    truth: ArrayLike,
    probability: ArrayLike,
    *,
    positive: object = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the Brier score, which is the mean squared error of predicted probabilities.

    Parameters
    ----------
    truth, probability, positive, sample_weight
        As for `cross_entropy`.

    Returns
    -------
    float
        From 0 to 1 for two classes, and to 2 for more. Lower is better.

    References
    ----------
    Brier, Verification of forecasts expressed in terms of probability, Monthly Weather Review 78, 1950.

    Examples
    --------
    >>> brier_score([1, 0], [0.5, 0.5])
    0.25
    """
    labels, probabilities, weights = _checked(truth, probability, positive, sample_weight)
    return _mean(squared_errors(labels, probabilities), weights)


def calibration_curve(
    truth: ArrayLike, probability: ArrayLike, *, positive: object = None, bins: int = 10
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.intp]]:
    """Compare predicted probabilities with observed frequencies, in bins that hold equally many cases.

    Parameters
    ----------
    truth, probability, positive
        As for `cross_entropy`.
    bins
        How many bins to make.

    Returns
    -------
    tuple of three ndarrays
        Each bin's share of positives, mean probability and number of cases. Equal probabilities share a bin,
        so there may be fewer than `bins`.

    Examples
    --------
    >>> observed, predicted, cases = calibration_curve([0, 0, 0, 1], [0.1, 0.2, 0.6, 0.7], bins=2)
    >>> observed.tolist()
    [0.0, 0.5]
    """
    hits, probabilities, _ = binary_inputs(truth, probability, positive)
    _require_probabilities(probabilities)
    check_count("bins", bins)
    places = calibration_bins(probabilities, bins)
    sizes = np.bincount(places)
    return np.bincount(places, hits) / sizes, np.bincount(places, probabilities) / sizes, sizes


def calibration_bins(probabilities: NDArray[Any], bins: int) -> NDArray[np.intp]:
    """Each case's bin, numbered without gaps. Equal probabilities share one."""
    edges = np.quantile(np.sort(probabilities), np.linspace(0, 1, bins + 1)[1:-1])  # faster if sorted
    places = np.searchsorted(edges, probabilities)
    return (np.cumsum(np.bincount(places) > 0) - 1)[places]


def are_probabilities(scores: NDArray[Any]) -> bool:
    if scores.min() < 0 or scores.max() > 1:
        return False
    return scores.ndim == 1 or np.abs(scores.sum(1) - 1).max() <= _ROUNDING_PER_CLASS * scores.shape[1]


def log_losses(labels: NDArray[Any], probabilities: NDArray[Any]) -> NDArray[Any]:
    """Each case's cross-entropy."""
    if probabilities.ndim == 1:
        given = np.where(labels, probabilities, 1 - probabilities)
    else:
        given = probabilities[np.arange(len(labels)), labels]
    return 0 - np.log(np.maximum(given, np.finfo(given.dtype).eps))


def squared_errors(labels: NDArray[Any], probabilities: NDArray[Any]) -> NDArray[Any]:
    """Each case's Brier score."""
    if probabilities.ndim == 1:
        return np.square(probabilities - labels)
    errors = probabilities.copy()
    errors[np.arange(len(labels)), labels] -= 1
    return np.einsum("ij,ij->i", errors, errors) / (2 if probabilities.shape[1] == 2 else 1)


def _checked(
    truth: ArrayLike, probability: ArrayLike, positive: object, sample_weight: ArrayLike | None
) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.float64] | None]:
    truth, probability, _ = without_one_hot(truth, probability)
    labels, probabilities, weights = (
        class_inputs(truth, probability, sample_weight)
        if positive is None and has_class_columns(truth, probability)
        else binary_inputs(truth, probability, positive, sample_weight)
    )
    _require_probabilities(probabilities)
    return labels, probabilities, as_weights(weights)


def _require_probabilities(scores: NDArray[Any]) -> None:
    if not are_probabilities(scores):
        raise InputError(
            "Probabilities lie between 0 and 1 and add up to 1 over the classes. These do not; "
            f"they run from {scores.min():.4g} to {scores.max():.4g}."
        )


def _mean(losses: NDArray[Any], weights: NDArray[np.float64] | None) -> float:
    return float(losses.mean(dtype=np.float64) if weights is None else np.average(losses, weights=weights))
