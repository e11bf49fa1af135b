"""The two steps of expectation-maximisation: the moments that a mixture expects, and the mixture they imply.

Both are tables, as `mixture_table` describes. Moments are taken about each component's current mean, so a
tight class far from zero loses no digits. Narrow blocks go through one kernel, which for many samples works
in single precision and adds its tiles' sums in double precision. Wide blocks stay in double precision.
"""

from dataclasses import dataclass

import numpy as np

from voxlearn.algorithms.arrays import Floats, Reals
from voxlearn.algorithms.mixtures.density import TILE, Density, share_out, whiten_tile
from voxlearn.algorithms.mixtures.table import pack
from voxlearn.algorithms.sampling.samples import WIDE, Block, Samples
from voxlearn.runtime.jit import kernel


@dataclass(frozen=True)
class Moments:
    """For each component, weighted sums of 1, of deviations from its mean, and of their products."""

    sums: Floats
    log_likelihood: float

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.sums + other.sums, self.log_likelihood + other.log_likelihood)


def in_single_precision(samples: Samples) -> bool:
    """Whether the moments of these samples carry rounding errors near 1e-7 rather than 1e-16."""
    many = samples.count > (10_000 if samples.channels > 1 else 2**16)
    return many and samples.channels <= WIDE and 1e-9 < samples.summary.weight / samples.count < 1e9


def expected_moments(samples: Samples, density: Density, roots: Floats) -> Moments:
    """The expectation step. `roots` are the inverses of the density's whiteners."""
    if samples.channels > WIDE:
        return samples.sum_blocks(_wide_moments, density)
    single = in_single_precision(samples)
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
    if diagonal:
        _add_squares(np.ascontiguousarray(values.T), shares, origins, firsts, seconds)
    else:
        for label, share in enumerate(shares):
            gaps, share = values.T.compress(share > 0, axis=0) - origins[label], share[share > 0]
            firsts[label] = share @ gaps
            gaps *= np.sqrt(share)[:, None]
            seconds[label] = gaps.T @ gaps
    return pack(shares.sum(axis=1), firsts, seconds)


def maximise(sums: Floats, origins: Floats) -> Floats:
    """The maximisation step, before any constraints. A component that explains nothing stays where it is."""
    table = np.empty(sums.shape)
    _maximise(sums, origins, table)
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


@kernel(fastmath={"contract"})
def _add_squares(rows: Reals, shares: Floats, origins: Floats, firsts: Floats, seconds: Floats) -> None:
    for sample in range(len(rows)):
        for label in range(len(origins)):
            share = shares[label, sample]
            for channel in range(rows.shape[1] if share else 0):
                gap = rows[sample, channel] - origins[label, channel]
                firsts[label, channel] += share * gap
                seconds[label, channel] += share * gap * gap


@kernel
def _maximise(sums: Floats, origins: Floats, table: Floats) -> None:
    size, total = sums.shape[2] - 1, 0.0
    for label in range(len(sums)):
        total += sums[label, 0, size, size]
    for label in range(len(sums)):
        for group in range(sums.shape[1]):
            given, out = sums[label, group], table[label, group]
            weight = given[size, size] + 1e-18 * total
            out[size, size] = weight / total
            for row in range(size):
                shift = given[size, row] / weight
                out[size, row] = out[row, size] = origins[label, group * size + row] + shift
                for column in range(row + 1):
                    covariance = (given[row, column] - shift * given[size, column]) / weight
                    out[row, column] = out[column, row] = covariance
                out[row, row] = max(out[row, row], 0.0)
