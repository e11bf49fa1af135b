"""A mixture of Gaussians as plain arrays, in scikit-learn's shapes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from voxlearn.algorithms.arrays import Floats, Indices, Labels, Reals
from voxlearn.algorithms.mixtures.density import Density
from voxlearn.algorithms.mixtures.table import diagonals, factorise, means_of, pack
from voxlearn.algorithms.sampling.samples import Samples

Covariance = Literal["full", "tied", "diag", "spherical"]
COVARIANCES: tuple[Covariance, ...] = get_args(Covariance)
DIAGONAL = ("diag", "spherical")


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
    return np.array(matrices[0] if kind == "tied" else matrices[:, 0] if kind == "spherical" else matrices)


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
        """The packed form that `mixture_table` describes."""
        return pack(self.weights, self.means, self._spreads)

    @cached_property
    def density(self) -> Density:
        table, tied = self.table, self.kind == "tied"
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
