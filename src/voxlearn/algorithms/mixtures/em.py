"""Expectation-maximisation for Gaussian mixtures (Dempster, Laird and Rubin, 1977), plain and accelerated.

Where classes overlap, EM creeps, and a small gain in likelihood does not mean that it has arrived.
`converge` therefore watches the parameters. An EM step is the likelihood's gradient divided by the Fisher
information of labelled samples, so L-BFGS can learn the missing curvature from the steps themselves
(after Jamshidian and Jennrich, 1997). Its leap is kept only if the likelihood does not fall.

Call these under `serial_blas`, as `mixture_fit` does.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.mixtures.constraints import Constraints
from voxlearn.algorithms.mixtures.density import Density
from voxlearn.algorithms.mixtures.moments import expected_moments, in_single_precision, maximise
from voxlearn.algorithms.mixtures.parameters import Mixture
from voxlearn.algorithms.mixtures.table import CollapseError, factorise, means_of
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track

_CREEPING = 1e-3  # a larger gain in mean log-likelihood is left to plain steps, which choose the optimum
_REMEMBERED_STEPS = 12
_STALL_STEPS = 20
_PLACE, _GRADIENT, _STEP = range(3)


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
    """Whether a component owes its likelihood to the floor, as on a spike or a handful of samples."""

    @property
    def bic(self) -> float:
        """The Bayesian information criterion on the fitted samples; lower is better."""
        return float(self.mixture.parameter_count * np.log(self.weight) - 2 * self.weight * self.history[-1])


def iterate(
    samples: Samples, start: Mixture, constraints: Constraints, *, max_iter: int, tol: float, previous: float
) -> MixtureFit:
    """Plain EM, until the mean log-likelihood, which was last `previous`, changes by less than `tol`."""
    table, history, converged = start.table, [previous], False
    for _ in track(range(max_iter), "Gaussian mixture"):
        step = _step(samples, table, constraints)
        table = step.end
        history.append(step.log_likelihood)
        if converged := abs(history[-1] - history[-2]) < tol:
            break
    mixture = Mixture.from_table(table, start.kind)
    return MixtureFit(mixture, tuple(history[1:]), converged, samples.summary.weight)


def converge(
    samples: Samples, start: Mixture, constraints: Constraints, *, max_iter: int, precision: float = 1e-9
) -> MixtureFit:
    """Accelerated EM, until a step moves the parameters by less than `precision` standard deviations.

    Spare components can trade places along a ridge for ever, so it also ends when the likelihood has stalled.
    """
    single = in_single_precision(samples)
    precision = max(precision, 2e-6 * single)
    noise, stall = (1e-7, 1e-6) if single else (1e-12, 1e-8)
    patience = 2 if constraints.large_matrices else _STALL_STEPS  # such steps are slow, and do not creep
    step = _step(samples, start.table, constraints)
    curvature = _Curvature(step.end.size, 0 if constraints.large_matrices else _REMEMBERED_STEPS)
    history, gain = [], 0.0
    for _ in track(range(max_iter), "Gaussian mixture"):
        history.append(step.log_likelihood)
        converged = len(history) > patience and history[-1] - history[-1 - patience] < stall
        if creeping := gain < _CREEPING:
            converged |= curvature.observe(step) < precision
        if converged or len(history) == max_iter:
            break
        leaps = curvature.leaps(step) if creeping else ()
        leap = _first_good(samples, leaps, constraints, step.log_likelihood - noise)
        if leap is None:
            curvature.forget()
        step = leap or _step(samples, step.end, constraints)
        gain = step.log_likelihood - history[-1]
    mixture = Mixture.from_table(step.end, start.kind)
    return MixtureFit(mixture, tuple(history), converged, samples.summary.weight)


class _Step(NamedTuple):
    """One step of plain EM between two tables, with the whiteners and mean log-likelihood at its start."""

    start: Floats
    end: Floats
    whiteners: Floats
    log_likelihood: float


def _step(samples: Samples, table: Floats, constraints: Constraints) -> _Step:
    roots, whiteners, log_peaks = factorise(table, constraints.tied)
    density = Density(means_of(table), whiteners, log_peaks, constraints.tied)
    moments = expected_moments(samples, density, roots)
    improved = constraints.impose(maximise(moments.sums, density.means))
    return _Step(table, improved, whiteners, moments.log_likelihood / samples.summary.weight)


def _first_good(
    samples: Samples, leaps: Iterable[Floats], constraints: Constraints, least: float
) -> _Step | None:
    """The step from the first table that is a valid mixture with at least the given log-likelihood."""
    for table in leaps:
        weights = table[:, 0, -1, -1].tolist()
        if min(weights) > 0:
            table[..., -1, -1] /= sum(weights)
            if not constraints.added:
                constraints.lift(table)
            with suppress(CollapseError):
                if (step := _step(samples, table, constraints)).log_likelihood >= least:
                    return step
    return None


class _Curvature:
    """L-BFGS's memory: how the parameters, the gradient and the EM step changed with each recent move."""

    def __init__(self, size: int, memory: int) -> None:
        self._changes: deque[Floats] = deque(maxlen=memory)
        self._last = np.full((3, size), np.nan)

    def observe(self, step: _Step) -> float:
        """Learn from an EM step, and return its length in standard deviations."""
        move, precisions = step.end - step.start, step.whiteners.mT @ step.whiteners
        change = np.empty(self._last.shape)
        length, bend = _record(step.start, move, precisions @ move @ precisions, self._last, change)
        if bend < 0:  # the likelihood is concave along this move
            self._changes.append(change)
        return length

    def forget(self) -> None:
        self._changes.clear()

    def leaps(self, step: _Step) -> Iterator[Floats]:
        """The quasi-Newton leap from the step last observed, then shorter ones."""
        if self._changes:
            gradient, direction = self._last[_GRADIENT:].copy()
            if _two_loops(np.array(self._changes), gradient, direction, np.empty((2, len(self._changes)))):
                for length in (1, 0.3, 0.05):
                    yield step.start + length * direction.reshape(step.start.shape)


@kernel
def _record(table: Floats, move: Floats, scaled: Floats, last: Floats, change: Floats) -> tuple[float, float]:
    """Update `last` and note its `change`. Return the step's length and the curvature along that change.

    The gradient is the move times the Fisher information. `scaled` is precision @ move @ precision.
    """
    groups, side = table.shape[1], table.shape[2]
    index, square, bend = 0, 0.0, 0.0
    for label in range(len(table)):
        weight = table[label, 0, -1, -1]
        for group in range(groups):
            for row in range(side):
                for column in range(side):
                    entry = label, group, row, column
                    information = 1 / (weight * groups) if row == column == side - 1 else weight / 2
                    now = table[entry], information * scaled[entry], move[entry]
                    for part in range(3):
                        change[part, index], last[part, index] = now[part] - last[part, index], now[part]
                    square += now[_GRADIENT] * now[_STEP]
                    bend += change[_GRADIENT, index] * change[_PLACE, index]
                    index += 1
    return np.sqrt(abs(square)), bend


@kernel(fastmath={"reassoc", "contract"})
def _two_loops(changes: Floats, gradient: Floats, direction: Floats, scratch: Floats) -> bool:
    """Turn the EM step in `direction` into L-BFGS's. False if that is not finite.

    The first guess at the inverse curvature is the one that turns gradients into EM steps.
    """
    bends, shares = scratch[0], scratch[1]
    for move in range(len(changes) - 1, -1, -1):
        bend = slope = 0.0
        for index in range(len(gradient)):
            bend += changes[move, _PLACE, index] * changes[move, _GRADIENT, index]
            slope += changes[move, _PLACE, index] * gradient[index]
        share = slope / bend
        bends[move], shares[move] = bend, share
        for index in range(len(gradient)):
            gradient[index] -= share * changes[move, _GRADIENT, index]
            direction[index] -= share * changes[move, _STEP, index]
    for move in range(len(changes)):
        slope = 0.0
        for index in range(len(gradient)):
            slope += changes[move, _GRADIENT, index] * direction[index]
        share = -shares[move] - slope / bends[move]
        for index in range(len(gradient)):
            direction[index] += share * changes[move, _PLACE, index]
    return abs(share) < np.inf
