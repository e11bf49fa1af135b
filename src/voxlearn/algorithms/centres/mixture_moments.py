"""The two steps of expectation-maximisation: the moments that a mixture expects, and the mixture they imply.

Moments are taken about each component's current mean, so a tight class far from zero loses no digits.
Few channels go through a kernel, which for many samples works in single precision and adds its tiles' sums
in double precision. More channels go through matrix products in double precision.
"""

from dataclasses import dataclass, replace
from operator import add

import numpy as np

from voxlearn.algorithms.centres.mixture import (
    FEW_CHANNELS,
    MANY_CHANNELS,
    TILE,
    Covariance,
    Mixture,
    whiten_tile,
)
from voxlearn.algorithms.centres.samples import Block, Doubles, Floats, Samples
from voxlearn.algorithms.simd import exp32, exp64, f32, log32
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import serial_blas

_MANY_SAMPLES = 10_000


@dataclass(frozen=True)
class Moments:
    """For each component, weighted sums of 1, of deviations from its origin, and of their products."""

    weights: Doubles
    firsts: Doubles
    seconds: Doubles
    """Matrices, or only their diagonals if the covariance is diagonal."""
    log_likelihood: float = 0.0

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(*map(add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class Regulariser:
    """What keeps covariances invertible: a variance to add, or the least that each channel may have."""

    added: float = 0.0
    floors: Doubles | None = None

    def apply(self, covariances: Doubles, kind: Covariance) -> Doubles:
        if self.floors is None:
            return covariances + self.added * (
                np.eye(covariances.shape[-1]) if kind in ("full", "tied") else 1
            )
        if kind in ("diag", "spherical") or len(self.floors) == 1:
            return np.maximum(covariances, self.floors.mean() if kind == "spherical" else self.floors)
        if len(self.floors) > MANY_CHANNELS:
            return covariances + np.diag(self.floors)
        try:
            np.linalg.cholesky(covariances - np.diag(self.floors))
        except np.linalg.LinAlgError:
            # Raising the short axes to the floor is the constrained maximum, so the likelihood still rises.
            units = np.outer(self.floors**0.5, self.floors**0.5)
            lengths, axes = np.linalg.eigh(covariances / units)
            return covariances + units * ((axes * np.maximum(1 - lengths, 0)[..., None, :]) @ axes.mT)
        return covariances

    def flat_axes(self, mixture: Mixture) -> int:
        """The most directions in which any component has little variance but what the regulariser gives."""
        floors = np.full(mixture.means.shape[1], self.added) if self.floors is None else self.floors
        if not floors.all():
            return 0
        if mixture.diagonal:
            lengths = mixture.variances / (floors if mixture.kind == "diag" else floors.mean())
        else:
            with serial_blas:
                lengths = np.linalg.eigvalsh(mixture.covariances / np.outer(floors**0.5, floors**0.5))
        return int((lengths < 2).sum(axis=-1).max())


def in_single_precision(samples: Samples) -> bool:
    """Whether the moments of these samples carry rounding errors near 1e-7 rather than 1e-16."""
    return samples.count > _MANY_SAMPLES and samples.channels <= FEW_CHANNELS


def expected_moments(samples: Samples, mixture: Mixture) -> Moments:
    """The expectation step."""
    if samples.channels > FEW_CHANNELS:
        with serial_blas:
            return samples.sum_blocks(_moments_by_products, mixture)
    precision = np.float32 if in_single_precision(samples) else np.float64
    white, roots = samples.sum_blocks(_white_moments, mixture, precision), mixture.roots
    if mixture.diagonal:
        firsts, seconds = roots * white.firsts, roots**2 * white.seconds.diagonal(axis1=1, axis2=2)
    else:
        firsts, seconds = np.matvec(roots, white.firsts), roots @ white.seconds @ roots.mT
    return Moments(white.weights, firsts, seconds, white.log_likelihood)


def weighted_moments(values: Floats, shares: Doubles, origins: Doubles, diagonal: bool) -> Moments:
    """The moments of samples of which each component has the given shares (components by samples)."""
    firsts, seconds = [], []
    for share, origin in zip(shares, origins, strict=True):
        felt = share > 1e-30 * share.max()  # among many channels, most samples belong to one component
        gaps, share = values.T.compress(felt, axis=0).T - origin[:, None], share[felt]
        firsts.append(gaps @ share)
        if diagonal:
            seconds.append(np.square(gaps, out=gaps) @ share)
        else:
            gaps *= np.sqrt(share)
            seconds.append(gaps @ gaps.T)
    return Moments(shares.sum(axis=1), np.array(firsts), np.array(seconds))


def maximise(moments: Moments, origins: Doubles, kind: Covariance, regulariser: Regulariser) -> Mixture:
    """The maximisation step. A component that explains nothing stays where it is."""
    weights = moments.weights + 1e-18 * moments.weights.sum()
    shifts = moments.firsts / weights[:, None]
    if kind in ("diag", "spherical"):
        covariances = np.maximum(moments.seconds / weights[:, None] - shifts**2, 0)
    else:
        covariances = moments.seconds / weights[:, None, None] - shifts[:, :, None] * shifts[:, None, :]
        covariances = (covariances + covariances.mT) / 2
    weights = weights / weights.sum()
    if kind == "tied":
        covariances = np.einsum("k,kij->ij", weights, covariances)
    if kind == "spherical":
        covariances = covariances.mean(axis=1)
    with serial_blas:
        return Mixture(weights, origins + shifts, regulariser.apply(covariances, kind), kind)


def _moments_by_products(block: Block, mixture: Mixture) -> Moments:
    shares, log_densities = mixture.explain(block.values)
    shares *= block.weights
    if mixture.diagonal:  # moments about the middle serve all components, and are then moved to their means
        middle, weights = mixture.weights @ mixture.means, shares.sum(axis=1, keepdims=True)
        gaps, offsets = block.values.T - middle, mixture.means - middle
        firsts = shares @ gaps - weights * offsets
        seconds = shares @ np.square(gaps, out=gaps) - offsets * (2 * firsts + weights * offsets)
        moments = Moments(weights[:, 0], firsts, seconds)
    else:
        moments = weighted_moments(block.values, shares, mixture.means, diagonal=False)
    return replace(moments, log_likelihood=float(log_densities @ block.weights))


def _white_moments(block: Block, mixture: Mixture, precision: type[np.floating]) -> Moments:
    """Moments of standardised deviations, which have no units and so never leave single precision's range."""
    count, channels = mixture.means.shape
    means, scales, factors = mixture.tile_terms
    top = mixture.log_peaks.max()
    terms = (means, scales, factors.astype(precision), (mixture.log_peaks - top).astype(precision))
    white, joint = np.empty((count, channels, TILE), precision), np.empty((count + 2, TILE), precision)
    sums = np.zeros((count, channels + 1, channels + 1))
    log_likelihood = _sum_tiles(block.values, block.weights, terms, white, joint, sums)
    weights = sums[:, -1, -1]
    return Moments(weights, sums[:, -1, :-1], sums[:, :-1, :-1], log_likelihood + top * weights.sum())


@kernel
def _sum_tiles(
    values: Floats,
    weights: Doubles,
    terms: tuple[Doubles, Doubles, Floats, Floats],
    white: Floats,
    joint: Floats,
    sums: Doubles,
) -> float:
    means, scales, factors, log_peaks = terms
    log_likelihood = 0.0
    for start in range(0, len(weights), TILE):
        some = weights[start : start + TILE]
        for label in range(len(means)):
            whiten_tile(
                values, start, means[label], scales[label], factors[label], white[label], joint[label]
            )
        log_likelihood += _share_out(joint, log_peaks, some)
        for label in range(len(means)):
            _add_products(white[label], joint[label], joint[-1], len(some), factors.size > 0, sums[label])
    return log_likelihood


@kernel(fastmath={"contract", "nnan", "nsz"})
def _share_out(joint: Floats, log_peaks: Floats, weights: Doubles) -> float:
    """Turn squared distances into each component's share of each weight; return the log-likelihood."""
    size, highest, total = len(weights), joint[-2], joint[-1]
    for slot in range(size):
        highest[slot], total[slot] = -np.inf, 0
    for label in range(len(log_peaks)):
        row, peak = joint[label], log_peaks[label]
        for slot in range(size):
            row[slot] = peak - f32(0.5) * row[slot]
            highest[slot] = max(highest[slot], row[slot])
    for label in range(len(log_peaks)):
        row = joint[label]
        for slot in range(size):
            below = row[slot] - highest[slot]
            share = exp32(below) if isinstance(below, np.float32) else exp64(below)
            row[slot] = share if below > f32(-50) else f32(0)  # subnormal products are slow
            total[slot] += row[slot]
    for slot in range(size):
        whole = total[slot]
        highest[slot] += log32(whole) if isinstance(whole, np.float32) else np.log(whole)
        total[slot] = joint.dtype.type(weights[slot]) / whole
    for label in range(len(log_peaks)):
        row = joint[label]
        for slot in range(size):
            row[slot] *= total[slot]
    return _weighted_sum(highest, weights)


@kernel(fastmath=True)
def _weighted_sum(values: Floats, weights: Doubles) -> float:
    total = 0.0
    for slot in range(len(weights)):
        total += weights[slot] * values[slot]
    return total


@kernel(fastmath=True)
def _add_products(
    white: Floats, shares: Floats, pulls: Floats, size: int, crossed: bool, sums: Doubles
) -> None:
    """Add the weighted products of the channels and a last one of ones; if not `crossed`, only squares."""
    weight = zero = white.dtype.type(0)
    for slot in range(size):
        weight += shares[slot]
    sums[-1, -1] += weight
    for channel in range(len(white)):
        first = square = zero
        for slot in range(size):
            pull = pulls[slot] = shares[slot] * white[channel, slot]
            first += pull
            square += pull * white[channel, slot]
        sums[-1, channel] += first
        sums[channel, channel] += square
        for other in range(channel if crossed else 0):
            product = zero
            for slot in range(size):
                product += pulls[slot] * white[other, slot]
            sums[channel, other] += product
            sums[other, channel] += product
