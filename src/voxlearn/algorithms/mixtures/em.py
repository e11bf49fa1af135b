"""Expectation-maximisation for Gaussian mixtures (Dempster, Laird and Rubin, 1977), plain and accelerated.

Where classes overlap, EM creeps, and a small gain in likelihood does not mean that it has arrived.
`converge` therefore watches the parameters. An EM step is the likelihood's gradient divided by the Fisher
information of labelled samples, so L-BFGS can learn the missing curvature from the steps themselves
(after Jamshidian and Jennrich, 1997). Its leap is kept only if the likelihood does not fall.

Call these under `serial_blas`, as `fit_mixture` does.

Moments are tables, as `gaussians` describes. They are taken about each component's current mean, so a
tight class far from zero loses no digits. Narrow blocks go through one kernel, which for many samples works
in single precision and adds its tiles' sums in double precision. Wide blocks stay in double precision.
"""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Floats, Reals
from voxlearn.algorithms.mixtures.covariance_constraints import Constraints
from voxlearn.algorithms.mixtures.gaussians import (
    TILE,
    CollapseError,
    Density,
    Mixture,
    factorise,
    means_of,
    pack,
    share_out,
    whiten_tile,
)
from voxlearn.algorithms.sampling.samples import WIDE, Block, Samples
from voxlearn.runtime.jit import kernel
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
    noise, stall = 1e-12, 1e-8
    if _in_single_precision(samples):
        precision, noise, stall = max(precision, 2e-6), 1e-7, 1e-6
    patience, memory = _STALL_STEPS, _REMEMBERED_STEPS
    if constraints.large_matrices:  # such steps are slow, and do not creep
        patience, memory = 2, 0
    step = _step(samples, start.table, constraints)
    curvature = _Curvature(memory)
    history, gain = [], 0.0
    for _ in track(range(max_iter), "Gaussian mixture"):
        history.append(step.log_likelihood)
        converged = len(history) > patience and history[-1] - history[-1 - patience] < stall
        if creeping := gain < _CREEPING:
            converged |= curvature.observe(step) < precision
        if converged or len(history) == max_iter:
            break
        leaps = curvature.leaps(step) if creeping else []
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
    moments = _expected_moments(samples, density, roots)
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

    def __init__(self, memory: int) -> None:
        self._changes: deque[tuple[Floats, Floats, Floats, float]] = deque(maxlen=memory)
        self._last: Floats | float = np.nan

    def observe(self, step: _Step) -> float:
        """Learn from an EM step, and return its length in standard deviations."""
        move, precisions = step.end - step.start, step.whiteners.mT @ step.whiteners
        weights = step.start[..., -1, -1]
        # The gradient is the move times the Fisher information.
        gradient = precisions @ move @ precisions * (weights / 2)[..., None, None]
        gradient[..., -1, -1] = move[..., -1, -1] / (weights * weights.shape[1])
        now = np.array([step.start, gradient, move]).reshape(3, -1)
        place_change, gradient_change, move_change = now - self._last
        self._last, self._gradient, self._move = now, now[1], now[2]
        if (bend := place_change @ gradient_change) < 0:  # the likelihood is concave along this move
            self._changes.append((place_change, gradient_change, move_change, bend))
        return float(np.sqrt(abs(self._gradient @ self._move)))

    def forget(self) -> None:
        self._changes.clear()

    def leaps(self, step: _Step) -> list[Floats]:
        """The quasi-Newton leap from the step last observed, by the two-loop recursion, then shorter ones."""
        gradient, direction, shares = self._gradient.copy(), self._move.copy(), []
        for place_change, gradient_change, move_change, bend in reversed(self._changes):
            shares.append(place_change @ gradient / bend)
            gradient -= shares[-1] * gradient_change
            direction -= shares[-1] * move_change
        for place_change, gradient_change, _, bend in self._changes:
            direction -= (shares.pop() + gradient_change @ direction / bend) * place_change
        if not self._changes or not np.isfinite(direction).all():
            return []
        return [step.start + length * direction.reshape(step.start.shape) for length in (1, 0.3, 0.05)]


@dataclass(frozen=True)
class Moments:
    """For each component, weighted sums of 1, of deviations from its mean, and of their products."""

    sums: Floats
    log_likelihood: float

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.sums + other.sums, self.log_likelihood + other.log_likelihood)


def _in_single_precision(samples: Samples) -> bool:
    """Whether the moments of these samples carry rounding errors near 1e-7 rather than 1e-16."""
    many = samples.count > (10_000 if samples.channels > 1 else 2**16)
    return many and samples.channels <= WIDE and 1e-9 < samples.summary.weight / samples.count < 1e9


def _expected_moments(samples: Samples, density: Density, roots: Floats) -> Moments:
    """The expectation step. `roots` are the inverses of the density's whiteners."""
    if samples.channels > WIDE:
        return samples.sum_blocks(_wide_moments, density)
    single = _in_single_precision(samples)
    white = samples.sum_blocks(_white_moments, density, np.float32 if single else np.float64)
    if single and not np.isfinite(white.sums.sum() + white.log_likelihood):  # a far outlier overflowed
        white = samples.sum_blocks(_white_moments, density, np.float64)
    return Moments(roots @ white.sums @ roots.mT, white.log_likelihood)


def weighted_moments(values: Reals, shares: Floats, origins: Floats, diagonal: bool) -> Floats:
    """The sums about `origins` of samples of which each component has the given shares (one row each)."""
    firsts = np.zeros(origins.shape)
    seconds = np.zeros(origins.shape if diagonal else (*origins.shape, len(values)))
    # With many channels most shares are negligible, and making them 0 lets the sums skip those samples.
    shares = shares * (shares > 1e-20 * shares.max(axis=1, keepdims=True))
    for label, share in enumerate(shares):
        gaps, share = values.T.compress(share > 0, axis=0) - origins[label], share[share > 0]
        firsts[label] = share @ gaps
        if diagonal:
            seconds[label] = share @ np.square(gaps, out=gaps)
        else:
            gaps *= np.sqrt(share)[:, None]
            seconds[label] = gaps.T @ gaps
    return pack(shares.sum(axis=1), firsts, seconds)


def maximise(sums: Floats, origins: Floats) -> Floats:
    """The maximisation step, before any constraints. A component that explains nothing stays where it is."""
    total = sums[:, 0, -1, -1].sum()
    weights = sums[..., -1:, -1:] + 1e-18 * total
    table = (sums + sums.mT) / (2 * weights)  # exactly symmetric, whatever rounding did
    shifts = table[..., -1, :-1].copy()
    table -= table[..., -1:] * table[..., -1:, :]
    variances = np.einsum("...ii->...i", table)
    np.maximum(variances, 0, out=variances)
    table[..., -1, :-1] = table[..., :-1, -1] = origins.reshape(shifts.shape) + shifts
    table[..., -1:, -1:] = weights / total
    return table


def _wide_moments(block: Block, density: Density) -> Moments:
    shares, log_densities = density.explain(block, block.weights)
    sums = weighted_moments(block.values, shares, density.means, density.diagonal)
    return Moments(sums, float(log_densities @ block.weights))


def _white_moments(block: Block, density: Density, precision: type[np.floating]) -> Moments:
    """Moments of standardised deviations, which have no units and so suit single precision."""
    count, channels = density.means.shape
    white, shares = np.empty((count, channels, TILE), precision), np.empty((count + 2, TILE), precision)
    sums = np.zeros(density.whiteners.shape)
    terms = density.means, density.whiteners, density.log_peaks
    return Moments(sums, _sum_tiles(block.values, block.weights, *terms, white, shares, sums))


@kernel
def _sum_tiles(
    values: Reals,
    weights: Floats,
    means: Floats,
    whiteners: Floats,
    log_peaks: Floats,
    white: Reals,
    shares: Reals,
    sums: Floats,
) -> float:
    log_likelihood, top = 0.0, -np.inf
    for label in range(len(means)):
        top = max(top, log_peaks[label])
    for start in range(0, len(weights), TILE):
        some = weights[start : start + TILE]
        for label in range(len(means)):
            whiten_tile(values, start, means[label], whiteners[label], white[label], shares[label])
        log_likelihood += share_out(shares, log_peaks, top, some)
        for label in range(len(means)):
            _add_products(white[label], shares[label], shares[-1], len(some), sums[label])
    return log_likelihood


@kernel(fastmath=True)
def _add_products(white: Reals, shares: Reals, pulls: Reals, count: int, sums: Floats) -> None:
    """Add `count` samples to one component's sums. `pulls` is scratch."""
    size = sums.shape[1] - 1
    weight = zero = white.dtype.type(0)
    for slot in range(count):
        weight += shares[slot]
    for group in range(len(sums)):
        sums[group, size, size] += weight
        for row in range(size):
            channel, first, square = white[group * size + row], zero, zero
            for slot in range(count):
                pull = pulls[slot] = shares[slot] * channel[slot]
                first += pull
                square += pull * channel[slot]
            sums[group, row, row] += square
            sums[group, size, row] = sums[group, row, size] = sums[group, row, size] + first
            for column in range(row):
                product = zero
                for slot in range(count):
                    product += pulls[slot] * white[column, slot]
                sums[group, column, row] = sums[group, row, column] = sums[group, row, column] + product
