"""A mixture of Gaussians as plain arrays, and what it says of any samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from voxlearn.algorithms.centres.samples import Block, Doubles, Floats, Labels, Samples, as_samples
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import serial_blas

Covariance = Literal["full", "tied", "diag", "spherical"]
COVARIANCES: tuple[Covariance, ...] = ("full", "tied", "diag", "spherical")

TILE = 512
FEW_CHANNELS = 16
"""Up to here, loops across a tile of samples beat matrix products."""
MANY_CHANNELS = 80
"""Beyond this, decomposing the covariances would take longer than the rest of a step."""

_ROOT_TWO_PI = (2 * np.pi) ** 0.5


def covariance_shape(kind: Covariance, components: int, channels: int) -> tuple[int, ...]:
    """The shape of a mixture's `covariances`, which is scikit-learn's."""
    return {
        "full": (components, channels, channels),
        "tied": (channels, channels),
        "diag": (components, channels),
        "spherical": (components,),
    }[kind]


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components' weights, means (one a row) and covariances."""

    weights: Doubles
    means: Doubles
    covariances: Doubles
    kind: Covariance = "full"

    @property
    def diagonal(self) -> bool:
        return self.kind in ("diag", "spherical")

    @property
    def variances(self) -> Doubles:
        """Components by channels."""
        if self.kind == "diag":
            return self.covariances
        if self.kind == "spherical":
            return self.covariances[:, None].repeat(self.means.shape[1], axis=1)
        return self.matrices.diagonal(axis1=1, axis2=2)

    @property
    def matrices(self) -> Doubles:
        """One full covariance matrix for each component."""
        if self.diagonal:
            return self.variances[:, :, None] * np.eye(self.means.shape[1])
        return self._for_each(self.covariances)

    @property
    def parameter_count(self) -> int:
        count, channels = self.means.shape
        triangle = channels * (channels + 1) // 2
        spreads = {"full": count * triangle, "tied": triangle, "diag": count * channels, "spherical": count}
        return count - 1 + count * channels + spreads[self.kind]

    @cached_property
    def roots(self) -> Doubles:
        """Each covariance's lower Cholesky factor, or its standard deviations if it is diagonal."""
        try:
            if not self.diagonal:
                with serial_blas:
                    return self._for_each(np.linalg.cholesky(self.covariances).astype(np.float64, copy=False))
            if (self.covariances > 0).all():
                return np.sqrt(self.variances)
        except np.linalg.LinAlgError:
            pass
        raise InputError(
            "A component has collapsed: its covariance is not positive definite. "
            "Leave reg_covar at its default, raise it, or ask for fewer components."
        )

    @cached_property
    def whiteners(self) -> Doubles:
        """The inverses of `roots`, which turn deviations from a mean into standard normal ones."""
        if self.diagonal:
            return 1 / self.roots
        roots = np.array(self.roots[: 1 if self.kind == "tied" else None], order="C")
        inverses = np.zeros(roots.shape)
        _invert_triangles(roots, inverses)
        return self._for_each(inverses[0] if self.kind == "tied" else inverses)

    @cached_property
    def log_peaks(self) -> Doubles:
        """The logarithm of each component's weighted density at its mean."""
        pivots = self.whiteners if self.diagonal else self.whiteners.diagonal(axis1=1, axis2=2)
        return np.log(np.maximum(self.weights, 1e-300)) + np.log(pivots / _ROOT_TWO_PI).sum(axis=1)

    @cached_property
    def tile_terms(self) -> tuple[Doubles, Doubles, Doubles]:
        """For `whiten_tile`: the means, the inverse standard deviations, and whiteners without units."""
        scales = np.sqrt(self.variances)
        factors = np.empty((len(scales), 0, 0)) if self.diagonal else self.whiteners * scales[:, None, :]
        return np.array(self.means, order="C"), np.array(1 / scales, order="C"), np.array(factors, order="C")

    def knowing(self, whiteners: Doubles) -> "Mixture":
        """Itself, spared from factorising its covariance matrices again."""
        vars(self)["whiteners"] = self._for_each(whiteners)
        return self

    def reordered(self, order: NDArray[np.intp]) -> "Mixture":
        """The same mixture with its components in another order."""
        covariances = self.covariances if self.kind == "tied" else self.covariances[order]
        return Mixture(self.weights[order], self.means[order], covariances, self.kind)

    def labels(self, samples: Samples | ArrayLike) -> Labels:
        """Each sample's most probable component."""
        with serial_blas:
            return as_samples(samples).per_sample(self._label_block, dtype=np.int32)

    def posteriors(self, samples: Samples | ArrayLike, dtype: DTypeLike = np.float32) -> Floats:
        """Components by samples; each column sums to 1."""
        with serial_blas:
            return as_samples(samples).per_sample(
                lambda block: self.explain(block.values)[0], rows=len(self.means), dtype=dtype
            )

    def log_densities(self, samples: Samples | ArrayLike) -> Doubles:
        """The logarithm of the mixture's density at each sample."""
        with serial_blas:
            return as_samples(samples).per_sample(
                lambda block: self.explain(block.values)[1], dtype=np.float64
            )

    def explain(self, values: Floats) -> tuple[Doubles, Doubles]:
        """The posteriors and log densities of a few samples, in double precision."""
        joint = self._squared_distances(values)
        joint *= -0.5
        joint += self.log_peaks[:, None]
        highest = joint.max(axis=0)
        joint -= highest
        np.exp(np.maximum(joint, -300, out=joint), out=joint)  # subnormal numbers are slow
        total = joint.sum(axis=0)
        joint /= total
        return joint, highest + np.log(total)

    def _for_each(self, matrices: Doubles) -> Doubles:
        """One matrix for each component, also where they share it."""
        return (
            np.broadcast_to(matrices, (len(self.means), *matrices.shape)) if self.kind == "tied" else matrices
        )

    def _squared_distances(self, values: Floats) -> Doubles:
        """Mahalanobis distances, components by samples."""
        if self.diagonal and len(values) > FEW_CHANNELS:
            # Expanding the square serves all components with two matrix products.
            middle, precisions = self.weights @ self.means, self.whiteners**2
            gaps, offsets = values - middle[:, None], self.means - middle
            linear = (offsets**2 * precisions).sum(axis=1, keepdims=True) - 2 * (offsets * precisions) @ gaps
            return linear + precisions @ np.square(gaps, out=gaps)
        squares, gaps = np.empty((len(self.means), values.shape[1])), np.empty_like(values, np.float64)
        for row, mean, whitener in zip(squares, self.means, self.whiteners, strict=True):
            np.subtract(values, mean[:, None], out=gaps)
            white = gaps * whitener[:, None] if self.diagonal else (gaps.T @ whitener.T).T
            np.einsum("ij,ij->j", white, white, out=row)
        return squares

    def _label_block(self, block: Block) -> NDArray[np.integer]:
        if len(block.values) > FEW_CHANNELS:
            return self.explain(block.values)[0].argmax(axis=0)
        labels = np.zeros(len(block), np.int32)
        scratch = np.empty((len(block.values) + 2, TILE))
        _most_probable(block.values, *self.tile_terms, self.log_peaks, scratch, labels)
        return labels


@kernel(fastmath={"contract"})
def _invert_triangles(lowers: Doubles, inverses: Doubles) -> None:
    """Forward substitution, into zeros."""
    for index in range(len(lowers)):
        lower, inverse = lowers[index], inverses[index]
        for row in range(len(lower)):
            inverse[row, row] = 1 / lower[row, row]
            for above in range(row):
                share = lower[row, above] * inverse[row, row]
                for column in range(above + 1):
                    inverse[row, column] -= share * inverse[above, column]


@kernel(fastmath={"contract"})
def whiten_tile(
    values: Floats, start: int, mean: Doubles, scales: Doubles, factor: Floats, white: Floats, squares: Floats
) -> None:
    """Standardise a tile of samples for one component, in the precision of `white`, and sum their squares."""
    size = min(TILE, values.shape[1] - start)
    for channel in range(len(values)):
        run, centre, scale = values[channel, start:], mean[channel], scales[channel]
        for slot in range(size):
            white[channel, slot] = (run[slot] - centre) * scale
    for channel in range(len(factor) - 1, 0, -1):  # from the last, which no other needs, so in place
        row, own, first = white[channel], factor[channel, channel], factor[channel, 0]
        for slot in range(size):
            row[slot] = own * row[slot] + first * white[0, slot]
        for other in range(1, channel):
            share = factor[channel, other]
            for slot in range(size):
                row[slot] += share * white[other, slot]
    for slot in range(size):
        squares[slot] = white[0, slot] * white[0, slot]
    for channel in range(1, len(values)):
        for slot in range(size):
            squares[slot] += white[channel, slot] * white[channel, slot]


@kernel(fastmath={"nnan", "nsz"})
def _most_probable(
    values: Floats,
    means: Doubles,
    scales: Doubles,
    factors: Doubles,
    log_peaks: Doubles,
    scratch: Doubles,
    labels: Labels,
) -> None:
    squares, highest = scratch[-2], scratch[-1]
    for start in range(0, len(labels), TILE):
        winners = labels[start : start + TILE]
        for slot in range(TILE):
            highest[slot] = -np.inf
        for label in range(len(means)):
            whiten_tile(values, start, means[label], scales[label], factors[label], scratch, squares)
            peak = log_peaks[label]
            for slot in range(len(winners)):
                joint = peak - 0.5 * squares[slot]
                winners[slot] = max(winners[slot], np.int32(label if joint > highest[slot] else 0))
                highest[slot] = max(highest[slot], joint)
