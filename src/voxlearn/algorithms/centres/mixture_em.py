"""Expectation-maximisation for Gaussian mixtures (Dempster, Laird and Rubin, 1977), plain and accelerated.

Where classes overlap, EM creeps, and a small gain in likelihood does not mean that it has arrived.
`converge` therefore watches the parameters. An EM step is the likelihood's gradient divided by the Fisher
information of labelled samples, so L-BFGS can learn the missing curvature from the steps themselves
(after Jamshidian and Jennrich, 1997). Its leap is kept only if the likelihood does not fall.

Call these under `serial_blas`, as `mixture_fit` does.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from voxlearn.algorithms.centres.mixture import MANY_CHANNELS, Mixture
from voxlearn.algorithms.centres.mixture_moments import (
    Regulariser,
    expected_moments,
    in_single_precision,
    maximise,
)
from voxlearn.algorithms.centres.samples import Doubles, Samples
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.progress import track

_CREEPING = 1e-3  # a larger gain in mean log-likelihood is left to plain steps, which choose the optimum
_REMEMBERED_STEPS = 12
_STALL_STEPS = 20


@dataclass(frozen=True, eq=False)
class MixtureFit:
    """A mixture and how it was reached."""

    mixture: Mixture
    history: tuple[float, ...]
    """The mean log-likelihood at the start of each iteration."""
    converged: bool
    weight: float
    """The samples' total weight: their number, if they have no weights."""
    collapsed: bool = False
    """Whether a component owes its likelihood to the regulariser, as on a spike or a handful of samples."""

    @property
    def bic(self) -> float:
        """The Bayesian information criterion on the fitted samples; lower is better."""
        return float(self.mixture.parameter_count * np.log(self.weight) - 2 * self.weight * self.history[-1])


def iterate(
    samples: Samples, start: Mixture, regulariser: Regulariser, *, max_iter: int, tol: float
) -> MixtureFit:
    """Plain EM, until the mean log-likelihood changes by less than `tol`."""
    mixture, history, converged = start, [-np.inf], False
    for _ in track(range(max_iter), "Gaussian mixture"):
        mixture, log_likelihood = _step(samples, mixture, regulariser)
        history.append(log_likelihood)
        if converged := abs(history[-1] - history[-2]) < tol:
            break
    return MixtureFit(mixture, tuple(history[1:]), converged, samples.summary.weight)


def converge(
    samples: Samples,
    start: Mixture,
    regulariser: Regulariser,
    *,
    max_iter: int = 3000,
    precision: float = 1e-9,
) -> MixtureFit:
    """Accelerated EM, until a step moves the parameters by less than `precision` standard deviations.

    Spare components can trade places along a ridge for ever, so it also ends when the likelihood has stalled.
    """
    single = in_single_precision(samples)
    precision = max(precision, 2e-6 * single)
    rounding, stall = (1e-7, 1e-6) if single else (1e-12, 1e-8)
    patience = (
        _STALL_STEPS if samples.channels <= MANY_CHANNELS else 2
    )  # wide steps are dear, and do not creep
    mixture, history, curvature = start, [], _Curvature()
    improved, log_likelihood = _step(samples, mixture, regulariser)
    for _ in track(range(max_iter), "Gaussian mixture"):
        history.append(log_likelihood)
        leaps: Iterator[Mixture] = iter(())
        converged = len(history) > patience and history[-1] - history[-1 - patience] < stall
        if len(history) > 1 and history[-1] - history[-2] < _CREEPING:
            converged |= curvature.observe(mixture, improved) < precision
            leaps = curvature.leaps(mixture, regulariser)
        if converged:
            break
        plain = improved
        for mixture in leaps:
            improved, log_likelihood = _step(samples, mixture, regulariser)
            if log_likelihood >= history[-1] - rounding:
                break
        else:
            curvature.forget()
            mixture = plain
            improved, log_likelihood = _step(samples, mixture, regulariser)
    return MixtureFit(improved, tuple(history), converged, samples.summary.weight)


def _step(samples: Samples, mixture: Mixture, regulariser: Regulariser) -> tuple[Mixture, float]:
    """The next mixture, and the mean log-likelihood of this one."""
    moments = expected_moments(samples, mixture)
    improved = maximise(moments, mixture.means, mixture.kind, regulariser)
    return improved, float(moments.log_likelihood / moments.weights.sum())


class _Curvature:
    """L-BFGS's memory: recent moves of the parameters, and how the gradient fell with each."""

    def __init__(self) -> None:
        self._pairs: deque[tuple[Doubles, Doubles, float]] = deque(maxlen=_REMEMBERED_STEPS)
        self._place = self._gradient = np.empty(0)

    def observe(self, mixture: Mixture, improved: Mixture) -> float:
        """Learn from an EM step, and return its length in standard deviations."""
        place = _flat(mixture)
        step = _flat(improved) - place
        gradient = _times_information(mixture, step)
        if self._place.size and mixture.means.shape[1] <= MANY_CHANNELS:
            move, fall = place - self._place, self._gradient - gradient
            if (bend := float(move @ fall)) > 0:
                self._pairs.append((move, fall, bend))
        self._place, self._gradient = place, gradient
        return float(np.sqrt(abs(step @ gradient)))

    def forget(self) -> None:
        self._pairs.clear()

    def leaps(self, mixture: Mixture, regulariser: Regulariser) -> Iterator[Mixture]:
        """The valid mixtures among the quasi-Newton step from the one last observed, and shorter ones."""
        if not self._pairs:
            return
        direction, shares = self._gradient, []
        for move, fall, bend in reversed(self._pairs):
            shares.append(move @ direction / bend)
            direction = direction - shares[-1] * fall
        direction = _times_information(mixture, direction, inverse=True)
        for (move, fall, bend), share in zip(self._pairs, reversed(shares), strict=True):
            direction += move * (share - fall @ direction / bend)
        for length in (1, 0.3, 0.05):
            if leap := _valid(mixture, self._place + length * direction, regulariser):
                yield leap


def _flat(mixture: Mixture) -> Doubles:
    return np.concatenate([mixture.weights, mixture.means.ravel(), mixture.covariances.ravel()])


def _parts(like: Mixture, flat: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    count, size = len(like.weights), len(like.weights) + like.means.size
    return (
        flat[:count],
        flat[count:size].reshape(like.means.shape),
        flat[size:].reshape(like.covariances.shape),
    )


def _times_information(mixture: Mixture, vector: Doubles, *, inverse: bool = False) -> Doubles:
    """Multiply by the Fisher information of one labelled sample, which makes a step a gradient, or divide."""
    weights, means, covariances = _parts(mixture, vector)
    power = -1 if inverse else 1
    weights = (
        mixture.weights * (weights - mixture.weights @ weights) if inverse else weights / mixture.weights
    )
    shares = mixture.weights**power
    if mixture.diagonal:
        precisions = mixture.variances**-power
        means = means * precisions
        counts = mixture.means.shape[1] if mixture.kind == "spherical" else 1
        covariances = (covariances.T * shares).T / mixture.covariances ** (2 * power) * (counts / 2) ** power
    else:
        precisions = mixture.matrices if inverse else mixture.whiteners.mT @ mixture.whiteners
        means = np.matvec(precisions, means)
        if mixture.kind == "tied":
            covariances = precisions[0] @ covariances @ precisions[0] / 2**power
        else:
            covariances = shares[:, None, None] * (precisions @ covariances @ precisions) / 2**power
    return np.concatenate([weights, (shares[:, None] * means).ravel(), covariances.ravel()])


def _valid(like: Mixture, flat: Doubles, regulariser: Regulariser) -> Mixture | None:
    weights, means, covariances = _parts(like, flat)
    if not (np.isfinite(flat).all() and (weights > 0).all()):
        return None
    if regulariser.floors is not None:
        covariances = regulariser.apply(covariances, like.kind)
    mixture = Mixture(weights / weights.sum(), means, covariances, like.kind)
    try:
        return mixture if mixture.roots.size else None
    except InputError:
        return None
