"""A mixture of Gaussians: its parameters in scikit-learn's shapes, and its density at any samples.

For computing, a *table* holds a whole mixture as one array of square matrices: each component's covariance,
bordered by its mean, with its weight in the corner.

    [[covariance, mean  ],
     [mean,       weight]]

Its axes are components, groups of channels, rows and columns. A full covariance has one group of all channels
and a diagonal one has a group for each channel, so the same loops serve both. Weighted sums of products, of
values and of 1 are packed in the same way.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from voxlearn.algorithms.arrays import Floats, Indices, Labels, Reals
from voxlearn.algorithms.sampling.samples import Block, Samples, as_samples, unit_weights
from voxlearn.algorithms.simd import exp32, exp64, f32, log32, log64
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import serial_blas

Covariance = Literal["full", "tied", "diag", "spherical"]
COVARIANCES: tuple[Covariance, ...] = get_args(Covariance)
DIAGONAL = ("diag", "spherical")

TILE = 512

LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)


def covariance_shape(kind: Covariance, components: int, channels: int) -> tuple[int, ...]:
    """The shape of a mixture's `covariances`."""
    return {
        "full": (components, channels, channels),
        "tied": (channels, channels),
        "diag": (components, channels),
        "spherical": (components,),
    }[kind]


def per_component(matrices: Floats, kind: Covariance, components: int, channels: int) -> Floats:
    """A matrix, or its diagonal, for each component, from an array in `covariance_shape`."""
    if kind == "tied":
        return np.broadcast_to(matrices, (components, channels, channels))
    return matrices[:, None].repeat(channels, axis=1) if kind == "spherical" else matrices


def unpack_matrices(table: Floats, kind: Covariance) -> Floats:
    """A table's matrices in `covariance_shape`."""
    matrices = diagonals(table) if kind in DIAGONAL else table[:, 0, :-1, :-1]
    if kind == "tied":
        return np.array(matrices[0])
    return np.array(matrices[:, 0] if kind == "spherical" else matrices)


@dataclass(frozen=True, eq=False)
class Density:
    """A mixture, ready to be evaluated."""

    means: Floats
    whiteners: Floats
    """The inverse Cholesky factors, as a table. They make deviations from a mean standard normal."""
    log_peaks: Floats
    """The logarithm of each component's weighted density at its mean."""
    tied: bool

    @classmethod
    def of(cls, weights: Floats, means: Floats, whiteners: Floats, tied: bool) -> "Density":
        """From a whitener, or its diagonal, for each component."""
        table = pack(np.ones(len(means)), np.zeros(means.shape), whiteners)
        return cls(np.array(means, np.float64, order="C"), table, _log_peaks(weights, table), tied)

    @property
    def diagonal(self) -> bool:
        return self.whiteners.shape[-1] == 2

    def labels(self, samples: Samples | ArrayLike) -> Labels:
        """Each sample's most probable component."""
        with serial_blas:
            return as_samples(samples).per_sample(self._label_block, dtype=np.int32)

    def posteriors(self, samples: Samples | ArrayLike, dtype: DTypeLike = np.float32) -> Reals:
        """Components by samples; each column sums to 1."""
        with serial_blas:
            return as_samples(samples).per_sample(
                lambda block: self.explain(block, unit_weights(len(block)))[0],
                rows=len(self.means),
                dtype=dtype,
            )

    def log_densities(self, samples: Samples) -> Floats:
        """The logarithm of the mixture's density at each sample."""
        with serial_blas:
            return samples.per_sample(lambda block: self.explain(block, block.weights)[1], dtype=np.float64)

    def explain(self, block: Block, weights: Floats) -> tuple[Floats, Floats]:
        """Each component's share of each sample's weight, and each sample's log density."""
        shares = np.empty((len(self.means) + 2, len(block)))
        self._measure(block, shares[:-2])
        share_out(shares, self.log_peaks, 0.0, weights)
        return shares[:-2], shares[-2]

    def _measure(self, block: Block, squares: Floats) -> None:
        """Fill `squares` with the squared Mahalanobis distances, components by samples."""
        rows, whiteners = block.values.T, self.whiteners[:, 0, :-1, :-1]
        if not block.wide:
            _measure_tiles(block.values, self.means, self.whiteners, np.empty((rows.shape[1], TILE)), squares)
        elif self.diagonal:
            _measure_rows(rows, self.means, diagonals(self.whiteners).copy(), squares)
        elif self.tied:
            white, means = ((points - self.means[0]) @ whiteners[0].T for points in (rows, self.means))
            _measure_rows(white, means, np.ones(means.shape), squares)
        else:
            for mean, whitener, row in zip(self.means, whiteners, squares, strict=True):
                white = (rows - mean) @ whitener.T
                np.vecdot(white, white, out=row)

    def _label_block(self, block: Block) -> Labels:
        squares, labels = np.empty((len(self.means), len(block))), np.zeros(len(block), np.int32)
        self._measure(block, squares)
        _most_probable(squares, self.log_peaks, labels)
        return labels


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components' weights, means (one a row) and covariances."""

    weights: Floats
    means: Floats
    covariances: Floats
    kind: Covariance = "full"

    @classmethod
    def from_table(cls, table: Floats, kind: Covariance) -> "Mixture":
        return cls(table[:, 0, -1, -1].copy(), means_of(table), unpack_matrices(table, kind), kind)

    @property
    def table(self) -> Floats:
        """The packed form that the top of this file describes."""
        return pack(self.weights, self.means, self._spreads)

    @cached_property
    def density(self) -> Density:
        table, tied = self.table, self.kind == "tied"
        with serial_blas:
            _, whiteners, log_peaks = factorise(table, tied)
        return Density(means_of(table), whiteners, log_peaks, tied)

    @property
    def diagonal(self) -> bool:
        return self.kind in DIAGONAL

    @property
    def variances(self) -> Floats:
        """Components by channels."""
        return self._spreads if self.diagonal else self._spreads.diagonal(axis1=1, axis2=2)

    @property
    def matrices(self) -> Floats:
        """One full covariance matrix for each component."""
        return self._spreads[:, :, None] * np.eye(self.means.shape[1]) if self.diagonal else self._spreads

    @property
    def parameter_count(self) -> int:
        count, channels = self.means.shape
        triangle = channels * (channels + 1) // 2
        spreads = {"full": count * triangle, "tied": triangle, "diag": count * channels, "spherical": count}
        return count - 1 + count * channels + spreads[self.kind]

    def labels(self, samples: Samples | ArrayLike) -> Labels:
        """Each sample's most probable component."""
        return self.density.labels(samples)

    def posteriors(self, samples: Samples | ArrayLike, dtype: DTypeLike = np.float32) -> Reals:
        """Components by samples; each column sums to 1."""
        return self.density.posteriors(samples, dtype)

    def reordered(self, order: Indices) -> "Mixture":
        """The same mixture with its components in another order."""
        covariances = self.covariances if self.kind == "tied" else self.covariances[order]
        return Mixture(self.weights[order], self.means[order], covariances, self.kind)

    @property
    def _spreads(self) -> Floats:
        return per_component(self.covariances, self.kind, *self.means.shape)


class CollapseError(InputError):
    """A covariance is not positive definite."""


def pack(weights: Floats, vectors: Floats, matrices: Floats) -> Floats:
    """The table of a weight, a vector and a matrix for each component. A matrix may be only its diagonal."""
    count, size = len(weights), vectors.shape[1] if matrices.ndim == 3 else 1
    table = np.empty((count, vectors.shape[1] // size, size + 1, size + 1))
    table[..., :-1, :-1] = matrices.reshape(count, -1, size, size)
    table[..., -1, :-1] = table[..., :-1, -1] = vectors.reshape(count, -1, size)
    table[..., -1, -1] = weights[:, None]
    return table


def means_of(table: Floats) -> Floats:
    """A copy of a table's means, components by channels."""
    return table[..., -1, :-1].copy().reshape(len(table), -1)


def diagonals(table: Floats) -> Floats:
    """The diagonals of a table's matrices, components by channels."""
    return table.diagonal(axis1=2, axis2=3)[..., :-1].reshape(len(table), -1)


def factorise(table: Floats, tied: bool) -> tuple[Floats, Floats, Floats]:
    """The covariances' lower Cholesky factors, their inverses, and the components' log densities at the mean.

    The factors are tables with a border of 0 and a corner of 1. The densities include the weights.
    """
    covariances = table[: 1 if tied else None].copy()
    covariances[..., -1, :] = covariances[..., -1] = 0
    covariances[..., -1, -1] = 1
    try:
        roots = np.linalg.cholesky(np.asarray_chkfinite(covariances)).astype(np.float64, copy=False)
    except ValueError:
        raise CollapseError(
            "A component has collapsed: its covariance is not positive definite. "
            "Leave reg_covar at its default, raise it, or ask for fewer components."
        ) from None
    whiteners = np.empty(table.shape)
    whiteners[:] = np.linalg.inv(roots.mT).mT  # an upper triangle needs no pivoting, which would mix units
    return roots, whiteners, _log_peaks(table[:, 0, -1, -1], whiteners)


def _log_peaks(weights: Floats, whiteners: Floats) -> Floats:
    log_heights = (np.log(diagonals(whiteners)) - LOG_ROOT_TWO_PI).sum(axis=1)
    return np.log(np.maximum(weights, 1e-300), dtype=np.float64) + log_heights


@kernel(fastmath={"contract"})
def whiten_tile(
    values: Reals, start: int, mean: Floats, whitener: Floats, white: Reals, squares: Reals
) -> None:
    """Standardise a tile of samples for one component, in the precision of `white`, and sum their squares."""
    size, diagonal = min(TILE, values.shape[1] - start), len(whitener) > 1
    for channel in range(len(values)):
        run, centre = values[channel, start:], mean[channel]
        scale = whitener[channel, 0, 0] if diagonal else whitener[0, channel, channel]
        for slot in range(size):
            white[channel, slot] = (run[slot] - centre) * scale
    for channel in range(0 if diagonal else len(values) - 1, 0, -1):  # from the last, which no other needs
        for other in range(channel):
            share = white.dtype.type(whitener[0, channel, other] / whitener[0, other, other])
            for slot in range(size):
                white[channel, slot] += share * white[other, slot]
    for slot in range(size):
        squares[slot] = white[0, slot] * white[0, slot]
    for channel in range(1, len(values)):
        for slot in range(size):
            squares[slot] += white[channel, slot] * white[channel, slot]


@kernel
def _measure_tiles(values: Reals, means: Floats, whiteners: Floats, white: Floats, squares: Floats) -> None:
    for start in range(0, values.shape[1], TILE):
        for label in range(len(means)):
            whiten_tile(values, start, means[label], whiteners[label], white, squares[label, start:])


@kernel(fastmath={"reassoc", "contract"})
def _measure_rows(rows: Reals, means: Floats, scales: Floats, squares: Floats) -> None:
    for sample in range(len(rows)):
        for label in range(len(means)):
            square = 0.0
            for channel in range(rows.shape[1]):
                white = (rows[sample, channel] - means[label, channel]) * scales[label, channel]
                square += white * white
            squares[label, sample] = square


@kernel(fastmath={"reassoc", "contract", "nnan", "nsz"})
def share_out(squares: Reals, log_peaks: Floats, offset: float, weights: Floats) -> float:
    """Turn squared distances into each component's share of each weight, and return the log-likelihood.

    `squares` has two spare rows. The first is left holding the log densities less `offset`, which is there
    to keep them small enough for single precision.
    """
    size, highest, total = len(weights), squares[-2], squares[-1]
    negligible = -50 if squares.itemsize == 4 else -300  # subnormal products are slow
    for slot in range(size):
        highest[slot], total[slot] = -np.inf, 0
    for label in range(len(log_peaks)):
        row, peak = squares[label], squares.dtype.type(log_peaks[label] - offset)
        for slot in range(size):
            row[slot] = peak - f32(0.5) * row[slot]
            highest[slot] = max(highest[slot], row[slot])
    for label in range(len(log_peaks)):
        row = squares[label]
        for slot in range(size):
            below = row[slot] - highest[slot]
            share = exp32(below) if isinstance(below, np.float32) else exp64(below)
            row[slot] = share if below > f32(negligible) else f32(0)
            total[slot] += row[slot]
    log_likelihood = 0.0
    for slot in range(size):
        whole = total[slot]
        highest[slot] += log32(whole) if isinstance(whole, np.float32) else log64(whole)
        log_likelihood += weights[slot] * (highest[slot] + offset)
        total[slot] = squares.dtype.type(weights[slot]) / whole
    for label in range(len(log_peaks)):
        for slot in range(size):
            squares[label, slot] *= total[slot]
    return log_likelihood


@kernel(fastmath={"nnan", "nsz"})
def _most_probable(squares: Floats, log_peaks: Floats, labels: Labels) -> None:
    """The first of equals wins. `labels` start as 0, and the first row of `squares` is overwritten."""
    least = squares[0]
    for label in range(1, len(squares)):
        penalty = 2 * (log_peaks[0] - log_peaks[label])
        for sample in range(len(labels)):
            square = squares[label, sample] + penalty
            labels[sample] = max(labels[sample], np.int32(label if square < least[sample] else 0))
            least[sample] = min(least[sample], square)
