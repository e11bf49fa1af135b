"""Expectation-maximisation for Gaussian mixtures (Dempster, Laird and Rubin, 1977), plain and accelerated.

Where classes overlap, EM creeps, and a small gain in likelihood does not mean that it has arrived.
`converge` therefore watches the parameters, and leaps along the path of each two steps (Varadhan and
Roland's SQUAREM, 2008), keeping a leap only if the likelihood did not fall.
"""

from dataclasses import dataclass

import numpy as np

from voxlearn.algorithms.mixture import Mixture
from voxlearn.algorithms.mixture_moments import Regulariser, expected_moments, in_single_precision, maximise
from voxlearn.algorithms.samples import Doubles, Samples
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import serial_blas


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
    samples: Samples, start: Mixture, regulariser: Regulariser, *, cycles: int = 1000, precision: float = 1e-8
) -> MixtureFit:
    """Accelerated EM, until a step moves the parameters by less than `precision` standard deviations."""
    single = in_single_precision(samples)
    precision, rounding = max(precision, 3e-6 * single), 1e-6 if single else 1e-12
    mixture, history, reach = start, [], 4.0
    once, log_likelihood = _step(samples, mixture, regulariser)
    for _ in track(range(cycles), "Gaussian mixture"):
        history.append(log_likelihood)
        first = _change(mixture, once, mixture)
        if converged := bool(_length(first) < precision):
            break
        twice, to_beat = _step(samples, once, regulariser)
        bend = _length(_change(once, twice, mixture) - first)
        stride = float(np.clip(_length(first) / (bend or np.inf), 1, reach))
        if leap := _leap(mixture, once, twice, stride, regulariser):
            landed, log_likelihood = _step(samples, leap, regulariser)
        if leap and log_likelihood >= to_beat - rounding:
            mixture, reach = landed, reach * (4 if stride == reach else 1)
        else:
            mixture, reach = twice, max(2.0, stride / 4)
        once, log_likelihood = _step(samples, mixture, regulariser)
    return MixtureFit(once, tuple(history), converged, samples.summary.weight)


def _step(samples: Samples, mixture: Mixture, regulariser: Regulariser) -> tuple[Mixture, float]:
    """The next mixture, and the mean log-likelihood of this one."""
    moments = expected_moments(samples, mixture)
    improved = maximise(moments, mixture.means, mixture.kind, regulariser)
    return improved, float(moments.log_likelihood / moments.weights.sum())


def _change(old: Mixture, new: Mixture, ruler: Mixture) -> Doubles:
    """All parameters' changes as one vector, in the standard deviations of `ruler`."""
    deviations = np.sqrt(ruler.variances)
    if ruler.diagonal:
        spreads = (new.variances - old.variances) / ruler.variances
    else:
        spreads = (new.matrices - old.matrices) / (deviations[:, :, None] * deviations[:, None, :])
    shapes = np.hstack([(new.means - old.means) / deviations, spreads.reshape(len(deviations), -1)])
    return np.append(
        shapes * np.sqrt(ruler.weights)[:, None], 2 * (np.sqrt(new.weights) - np.sqrt(old.weights))
    )


def _length(change: Doubles) -> float:
    return float(np.sqrt(np.square(change).sum()))


def _leap(
    start: Mixture, once: Mixture, twice: Mixture, stride: float, regulariser: Regulariser
) -> Mixture | None:
    """The mixture `stride` times as far along the curve through three, unless it is no valid one."""

    def extrapolated(name: str) -> Doubles:
        a, b, c = (getattr(mixture, name) for mixture in (start, once, twice))
        return a + 2 * stride * (b - a) + stride**2 * ((c - b) - (b - a))

    weights, covariances = extrapolated("weights"), extrapolated("covariances")
    if (weights <= 0).any():
        return None
    if regulariser.floors is not None:
        with serial_blas:
            covariances = regulariser.apply(covariances, start.kind)
    leap = Mixture(weights / weights.sum(), extrapolated("means"), covariances, start.kind)
    try:
        return leap if np.isfinite(leap.roots).all() else None
    except InputError:
        return None
