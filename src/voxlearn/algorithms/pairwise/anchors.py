"""Anchors: the samples that a fitted model keeps, to measure new samples against."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Indices
from voxlearn.algorithms.pairwise.checks import not_negative
from voxlearn.algorithms.pairwise.distances import Matrix, Space, Vectors, vectors_of


def anchors_of(samples: NDArray[Any], metric: str, chosen: Indices | None = None) -> NDArray[Any]:
    """The rows of some samples, or of all. With a precomputed metric, their numbers."""
    if metric == "precomputed":
        return np.arange(len(samples)) if chosen is None else chosen
    return samples.copy() if chosen is None else samples.take(chosen, axis=0)


class Anchored:
    """The base of the dataclasses that place new samples by their distances to `anchors`."""

    anchors: NDArray[Any]
    metric: str

    def spaces(self, samples: NDArray[Any]) -> tuple[Space, Space]:
        """The new samples and the anchors. Precomputed samples have a column for each sample of the fit."""
        if self.metric == "precomputed":
            samples = not_negative(samples, may_be_tiny=True)
            return Matrix(samples, range(len(samples))), Matrix(samples, self.anchors)
        return self._vectors.alike(samples), self._vectors

    @cached_property
    def _vectors(self) -> Vectors:
        return vectors_of(self.anchors, self.metric)
