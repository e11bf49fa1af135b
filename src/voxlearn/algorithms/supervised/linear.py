"""Ridge-penalised linear and logistic regression, along a whole path of penalties.

Both minimise the weighted mean loss plus penalty / 2 times the squared coefficients. The samples are turned
once onto their principal axes, of which there are at most min(samples, features). There least squares has a
closed form, and the logistic Hessian is nearly diagonal, so that Newton's method needs only a few steps of
conjugate gradients. Each penalty starts from the solution of the one before.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.jit import kernel

Floats = NDArray[np.float64]

_MOST_STEPS = 60
_SETTLED = 1e-9  # the fall in loss that a further Newton step promises


class Path(NamedTuple):
    coefficients: Floats
    """Shaped (penalties, outputs, features)."""
    intercepts: Floats


def ridge_path(samples: Floats, targets: Floats, penalties: Sequence[float]) -> Path:
    """Least squares, with half the squared error as the loss."""
    shares = np.full(len(samples), 1 / len(samples))
    centre, axes, variances, turned = _principal_axes(samples, shares)
    slopes = turned @ (shares * (targets - targets.mean())) / np.add.outer(penalties, variances)
    coefficients = (slopes @ axes)[:, None]
    return Path(coefficients, targets.mean() - coefficients @ centre)


def logistic_path(
    samples: Floats, classes: NDArray[np.intp], weights: Floats, penalties: Sequence[float]
) -> Path:
    """Multinomial logistic regression with one output per class. Give the strongest penalty first."""
    shares = weights / weights.sum()
    centre, axes, variances, turned = _principal_axes(samples, shares)
    design = np.vstack([turned, np.ones(len(samples))])
    truth = np.ascontiguousarray(np.eye(classes.max() + 1)[classes].T)
    solutions = np.zeros((len(penalties) + 1, len(truth), len(design)))
    solutions[0, :, -1] = np.log(truth @ shares)
    work = np.zeros((5, *solutions.shape[1:])), np.zeros((2, *truth.shape))
    for index, penalty in enumerate(penalties, 1):
        solutions[index] = solutions[index - 1]
        ridge = np.append(np.full(len(axes), penalty), 0)
        _newton(design, truth, shares, np.append(variances, 1), ridge, solutions[index], *work)
    coefficients = solutions[1:, :, :-1] @ axes
    return Path(coefficients, solutions[1:, :, -1] - coefficients @ centre)


def _principal_axes(samples: Floats, shares: Floats) -> tuple[Floats, Floats, Floats, Floats]:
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


@kernel
def _newton(
    design: Floats,
    truth: Floats,
    shares: Floats,
    variances: Floats,
    ridge: Floats,
    solution: Floats,
    like_solution: Floats,
    like_truth: Floats,
) -> None:
    """Improve `solution` in place by Newton steps, each solved by preconditioned conjugate gradients.

    The last two arguments are scratch space: five arrays shaped like `solution` and two like `truth`.
    """
    gradient, step, search = like_solution[0], like_solution[1], like_solution[2]
    scaled, curved = like_solution[3], like_solution[4]
    chances, errors = like_truth[0], like_truth[1]
    loss = _loss(design, truth, shares, ridge, solution, chances)
    for _ in range(_MOST_STEPS):
        curvature = _weighted_errors(chances, truth, shares, errors)
        _onto_axes(design, errors, ridge, solution, gradient)
        residual = first = _precondition(gradient, curvature, variances, ridge, scaled)
        if first < _SETTLED:
            return
        _combine(step, 0.0, scaled, 0.0)
        _combine(search, 0.0, scaled, 1.0)
        for _ in range(_MOST_STEPS):  # `gradient` becomes the part of itself that `step` has yet to explain
            _onto_samples(design, search, errors)
            _through_softmax(chances, shares, errors)
            _onto_axes(design, errors, ridge, search, curved)
            length = residual / _dot(search, curved)
            _combine(step, 1.0, search, length)
            _combine(gradient, 1.0, curved, -length)
            residual, before = _precondition(gradient, curvature, variances, ridge, scaled), residual
            if residual < 0.01 * first:
                break
            _combine(search, residual / before, scaled, 1.0)
        before, length = loss, 1.0
        _combine(solution, 1.0, step, -length)
        loss = _loss(design, truth, shares, ridge, solution, chances)
        while loss > before and length > 1e-6:  # the step overshot: take half of it back
            length /= 2
            _combine(solution, 1.0, step, length)
            loss = _loss(design, truth, shares, ridge, solution, chances)


@kernel
def _loss(
    design: Floats, truth: Floats, shares: Floats, ridge: Floats, solution: Floats, chances: Floats
) -> float:
    """The penalised loss. Leaves each class's probability in `chances`."""
    _onto_samples(design, solution, chances)
    loss = 0.0
    for sample in range(len(shares)):
        top, total, own = -np.inf, 0.0, 0.0
        for output in range(len(truth)):
            top = chances[output, sample] if chances[output, sample] > top else top
        for output in range(len(truth)):
            own += truth[output, sample] * (chances[output, sample] - top)
            chances[output, sample] = np.exp(chances[output, sample] - top)
            total += chances[output, sample]
        for output in range(len(truth)):
            chances[output, sample] /= total
        loss += shares[sample] * (np.log(total) - own)
    for output in range(len(truth)):
        for axis in range(len(ridge)):
            loss += ridge[axis] * solution[output, axis] * solution[output, axis] / 2
    return loss


@kernel(inline=True)
def _weighted_errors(chances: Floats, truth: Floats, shares: Floats, errors: Floats) -> float:
    """Fill in the loss's slope at each score, and return its mean curvature."""
    curvature = 0.0
    for output in range(len(truth)):
        for sample in range(len(shares)):
            chance = chances[output, sample]
            errors[output, sample] = shares[sample] * (chance - truth[output, sample])
            curvature += shares[sample] * chance * (1 - chance)
    return curvature / (len(truth) - 1)


@kernel(inline=True)
def _through_softmax(chances: Floats, shares: Floats, changes: Floats) -> None:
    """Turn changes of the scores into weighted changes of the probabilities."""
    for sample in range(len(shares)):
        mean = 0.0
        for output in range(len(chances)):
            mean += chances[output, sample] * changes[output, sample]
        for output in range(len(chances)):
            changes[output, sample] = (
                shares[sample] * chances[output, sample] * (changes[output, sample] - mean)
            )


@kernel(inline=True)
def _precondition(
    gradient: Floats, curvature: float, variances: Floats, ridge: Floats, scaled: Floats
) -> float:
    """Divide the gradient by an estimate of the Hessian's diagonal, and return its norm in that metric."""
    for output in range(len(gradient)):
        for axis in range(len(ridge)):
            scaled[output, axis] = gradient[output, axis] / (curvature * variances[axis] + ridge[axis])
    return _dot(gradient, scaled)


@kernel(fastmath=True)
def _onto_samples(design: Floats, coefficients: Floats, scores: Floats) -> None:
    """scores = coefficients @ design"""
    for output in range(len(scores)):
        for sample in range(design.shape[1]):
            scores[output, sample] = 0
        for axis in range(len(design)):
            coefficient = coefficients[output, axis]
            for sample in range(design.shape[1]):
                scores[output, sample] += coefficient * design[axis, sample]


@kernel(fastmath=True)
def _onto_axes(design: Floats, errors: Floats, ridge: Floats, coefficients: Floats, slopes: Floats) -> None:
    """slopes = errors @ design.T + ridge * coefficients"""
    for axis in range(len(design)):
        for output in range(len(errors)):
            total = 0.0
            for sample in range(design.shape[1]):
                total += design[axis, sample] * errors[output, sample]
            slopes[output, axis] = total + ridge[axis] * coefficients[output, axis]


@kernel
def _combine(target: Floats, keep: float, other: Floats, take: float) -> None:
    """target = keep * target + take * other"""
    for row in range(target.shape[0]):
        for column in range(target.shape[1]):
            target[row, column] = keep * target[row, column] + take * other[row, column]


@kernel
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for row in range(first.shape[0]):
        for column in range(first.shape[1]):
            total += first[row, column] * second[row, column]
    return total
