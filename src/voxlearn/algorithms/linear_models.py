"""Penalised linear and logistic regression, along a whole path of penalties.

Each minimises the weighted mean loss plus the penalty times half the squared coefficients (ridge) or their
absolute values (lasso). The method is coordinate descent (Friedman, Hastie and Tibshirani, J. Stat. Softw.
33, 2010), with the logistic loss replaced by a parabola for one class at a time. Each penalty starts from the
solution of the one before, so give the strongest first.

For ridge the samples are first turned onto their principal axes, of which there are at most
min(samples, features). There least squares has a closed form, and descent needs few passes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.runtime.jit import kernel

Classes = NDArray[np.intp]

TOLERANCE = 1e-8
"""A fit is done once no coefficient's step gains this much. A gain is twice the fall in loss."""

_MOST_ROUNDS, _MOST_PASSES = 1000, 50
_ENOUGH = 0.03  # of the first pass's gain: the parabola is only an approximation
_OVER_RELAXATION = 1.7  # lengthens the steps of a ridge fit that two passes did not settle
# These limits on a sample's curvature keep steps from overshooting, and do not change the solution.
_LEAST_CURVATURE, _LARGEST_RESIDUAL = 1e-12, 10
_LARGEST_SCORE = 300.0


class Path(NamedTuple):
    coefficients: Floats
    """Shaped (penalties, outputs, features)."""
    intercepts: Floats


class _State(NamedTuple):
    """A logistic fit with a row per class, then scratch space with a value per sample."""

    coefficients: Floats
    scores: Floats
    odds: Floats
    totals: Floats
    weights: Floats
    residuals: Floats


def ridge_path(samples: Floats, targets: Floats, penalties: Sequence[float]) -> Path:
    """The loss is half the squared error."""
    shares = np.full(len(samples), 1 / len(samples))
    centre, axes, variances, turned = principal_axes(samples, shares)
    slopes = turned @ (shares * (targets - targets.mean())) / np.add.outer(penalties, variances)
    coefficients = (slopes @ axes)[:, None]
    return Path(coefficients, targets.mean() - coefficients @ centre)


def lasso_path(samples: Floats, targets: Floats, penalties: Sequence[float], tol: float = TOLERANCE) -> Path:
    """The loss is half the squared error."""
    design, shares = np.ascontiguousarray(samples.T), np.full(len(samples), 1 / len(samples))
    solutions = np.zeros((len(penalties), 1, len(design) + 1))
    coefficients, residuals = np.zeros(len(design) + 1), targets.astype(np.float64)
    for solution, penalty in zip(solutions, penalties, strict=True):
        for _ in range(_MOST_ROUNDS):
            if descend(design, shares, float(penalty), 0.0, tol, residuals, coefficients) < tol:
                break
        solution[0] = coefficients
    return Path(solutions[..., :-1], solutions[..., -1])


def logistic_ridge_path(
    samples: Floats, classes: Classes, weights: Floats, penalties: Sequence[float]
) -> Path:
    """Multinomial, with one output per class."""
    centre, axes, _, turned = principal_axes(samples, weights / weights.sum())
    scale = 0.5 if classes.max() == 1 else 1.0  # as if two classes each had half of the one output
    pairs = [(0.0, scale * penalty) for penalty in penalties]
    slopes, intercepts = _logistic_path(turned, classes, weights, pairs, TOLERANCE)
    coefficients = slopes @ axes
    return Path(coefficients, intercepts - coefficients @ centre)


def logistic_lasso_path(
    samples: Floats, classes: Classes, weights: Floats, penalties: Sequence[float], tol: float = TOLERANCE
) -> Path:
    """Multinomial, with one output per class."""
    return _logistic_path(samples.T, classes, weights, [(float(each), 0.0) for each in penalties], tol)


def _logistic_path(
    features: Floats, classes: Classes, weights: Floats, penalties: list[tuple[float, float]], tol: float
) -> Path:
    """For pairs of a lasso and a ridge penalty. Of two classes, the first one's output stays 0."""
    design, shares, class_count = np.ascontiguousarray(features), weights / weights.sum(), classes.max() + 1
    solutions = np.zeros((len(penalties), class_count, len(design) + 1))
    coefficients, scores = np.zeros(solutions.shape[1:]), np.zeros((class_count, len(classes)))
    state = _State(coefficients, scores, np.exp(scores), *np.empty((3, len(classes))))
    classes = np.array(classes, np.intp)
    for solution, (lasso, ridge) in zip(solutions, penalties, strict=True):
        for _ in range(_MOST_ROUNDS):
            if _logistic_round(design, classes, shares, lasso, ridge, tol, state) < tol:
                break
            if ridge and class_count > 2:  # this changes no probability, and makes the penalty least
                coefficients -= coefficients.mean(0)
        solution[:] = coefficients
    return Path(solutions[..., :-1], solutions[..., -1])


def principal_axes(samples: Floats, shares: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The mean, the axes as rows, the variance along each, and the samples as (axes, samples)."""
    centre = shares @ samples
    scaled = (samples - centre) * np.sqrt(shares)[:, None]
    is_wide = scaled.shape[1] > len(scaled)
    variances, vectors = np.linalg.eigh(scaled @ scaled.T if is_wide else scaled.T @ scaled)
    kept = variances > 1e-11 * variances[-1]
    variances, axes = variances[kept], vectors.T[kept]
    if is_wide:
        axes = axes @ scaled / np.sqrt(variances)[:, None]
    return centre, axes, variances, axes @ (samples - centre).T


@kernel(fastmath=True)
def _logistic_round(
    design: Floats, classes: Classes, shares: Floats, lasso: float, ridge: float, tol: float, state: _State
) -> float:
    """Take a Newton step for each class in turn. Returns the largest gain."""
    coefficients, scores, odds, totals, weights, residuals = state
    gain = 0.0
    for output in range(1 if len(odds) == 2 else 0, len(odds)):
        totals.fill(0)
        for other in range(len(odds)):
            for sample in range(len(shares)):
                totals[sample] += odds[other, sample]
        for sample in range(len(shares)):
            chance = odds[output, sample] / totals[sample]
            error = (classes[sample] == output) - chance
            curvature = max(chance * (1 - chance), abs(error) / _LARGEST_RESIDUAL, _LEAST_CURVATURE)
            weights[sample] = shares[sample] * curvature
            residuals[sample] = error / curvature
            scores[output, sample] += residuals[sample]  # now the target of the least-squares fit
        gain = max(gain, descend(design, weights, lasso, ridge, tol, residuals, coefficients[output]))
        for sample in range(len(shares)):
            scores[output, sample] -= residuals[sample]
            odds[output, sample] = np.exp(min(max(scores[output, sample], -_LARGEST_SCORE), _LARGEST_SCORE))
    return gain


@kernel(fastmath=True)
def descend(
    design: Floats, weights: Floats, lasso: float, ridge: float, tol: float, residuals: Floats, fit: Floats
) -> float:
    """Improve a weighted least-squares fit in place: a pass over all features, then some over those in use.

    `fit` holds the coefficients, then the intercept. Returns the first pass's largest gain.
    """
    total = shift = 0.0
    for sample in range(len(weights)):
        total += weights[sample]
        shift += weights[sample] * residuals[sample]
    shift /= total
    fit[-1] += shift
    for sample in range(len(weights)):
        residuals[sample] -= shift
    first_gain = total * shift * shift
    for done in range(_MOST_PASSES):
        gain = 0.0
        for feature in range(len(design)):
            old, values = fit[feature], design[feature]
            if done and old == 0:
                continue
            slope = sums = squares = 0.0
            for sample in range(len(values)):
                weighted = weights[sample] * values[sample]
                slope += weighted * residuals[sample]
                sums += weighted
                squares += weighted * values[sample]
            mean = sums / total
            curvature = squares - sums * mean
            pull = old * curvature + slope
            new = np.copysign(abs(pull) - lasso, pull) / (curvature + ridge) if abs(pull) > lasso else 0.0
            step = (new - old) * (_OVER_RELAXATION if ridge and done > 1 else 1.0)
            if step != 0:
                fit[feature] += step
                fit[-1] -= step * mean  # the intercept follows every step
                gain = max(gain, (curvature + ridge) * step * step)
                for sample in range(len(values)):
                    residuals[sample] -= step * (values[sample] - mean)
        if not done:
            first_gain = max(first_gain, gain)
        if gain < max(tol, _ENOUGH * first_gain):
            break
    return first_gain
