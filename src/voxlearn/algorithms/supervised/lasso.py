"""Lasso-penalised linear and logistic regression, along a whole path of penalties.

Both minimise the weighted mean loss plus the penalty times the absolute coefficients, by coordinate descent
(Friedman, Hastie and Tibshirani, J. Stat. Softw. 33, 2010). The logistic loss is replaced by a parabola, one
class at a time. Each penalty starts from the solution of the one before, so give the strongest first. A
round costs one pass over all features, and further passes over those in use.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.supervised.linear import Floats, Path
from voxlearn.runtime.jit import kernel

_MOST_ROUNDS = 100
_MOST_PASSES = 50
_SETTLED = 1e-8  # the largest fall in loss that the step of any one coefficient brings
_LEAST_CURVATURE = 1e-4  # keeps the steps finite where the classes are separable
_LARGEST_LOG_ODDS = 300


def lasso_path(samples: Floats, targets: Floats, penalties: Sequence[float]) -> Path:
    """Least squares, with half the squared error as the loss."""
    design, shares = _with_intercept(samples), np.full(len(samples), 1 / len(samples))
    solutions = np.zeros((len(penalties), 1, len(design)))
    coefficients, residuals = np.zeros(len(design)), shares * targets
    for solution, penalty in zip(solutions, penalties, strict=True):
        for _ in range(_MOST_ROUNDS):
            if _descend(design, shares, float(penalty), residuals, coefficients) < _SETTLED:
                break
        solution[0] = coefficients
    return Path(solutions[..., :-1], solutions[..., -1])


def logistic_lasso_path(
    samples: Floats, classes: NDArray[np.intp], weights: Floats, penalties: Sequence[float]
) -> Path:
    """Multinomial logistic regression with one output per class. Of two, the first stays 0."""
    design, shares, class_count = _with_intercept(samples), weights / weights.sum(), classes.max() + 1
    solutions = np.zeros((len(penalties), class_count, len(design)))
    coefficients, odds = np.zeros(solutions.shape[1:]), np.ones((class_count, len(samples)))

    def improve(output: int, penalty: float) -> float:
        chances = odds[output] / odds.sum(0)
        curvatures = shares * np.maximum(chances * (1 - chances), _LEAST_CURVATURE)
        residuals = shares * ((classes == output) - chances)
        gain = _descend(design, curvatures, penalty, residuals, coefficients[output])
        odds[output] = np.exp(np.clip(coefficients[output] @ design, -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS))
        return gain

    outputs = range(class_count) if class_count > 2 else [1]
    for solution, penalty in zip(solutions, penalties, strict=True):
        for _ in range(_MOST_ROUNDS):
            if max(improve(output, float(penalty)) for output in outputs) < _SETTLED:
                break
        solution[:] = coefficients
    return Path(solutions[..., :-1], solutions[..., -1])


def _with_intercept(samples: Floats) -> Floats:
    """Features by samples, with a last row of ones."""
    return np.ascontiguousarray(np.vstack([samples.T, np.ones(len(samples))]))


@kernel(fastmath=True)
def _descend(
    design: Floats, curvatures: Floats, penalty: float, residuals: Floats, coefficients: Floats
) -> float:
    """One round on a weighted least-squares problem, in place. Returns the largest gain of the first pass."""
    first_gain = 0.0
    for done in range(_MOST_PASSES):
        gain = 0.0
        for feature in range(len(design)):
            old, values = coefficients[feature], design[feature]
            if done and old == 0:
                continue
            slope = curvature = 0.0
            for sample in range(len(values)):
                slope += values[sample] * residuals[sample]
                curvature += values[sample] * values[sample] * curvatures[sample]
            pull = old * curvature + slope
            excess = abs(pull) - (penalty if feature < len(design) - 1 else 0.0)
            new = np.copysign(excess, pull) / curvature if excess > 0 else 0.0
            if new != old:
                coefficients[feature] = new
                gain = max(gain, curvature * (new - old) ** 2)
                for sample in range(len(values)):
                    residuals[sample] -= (new - old) * curvatures[sample] * values[sample]
        if not done:
            first_gain = gain
        if gain < _SETTLED:
            break
    return first_gain
