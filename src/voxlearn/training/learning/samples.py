"""The rows that a model learns from."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices


@dataclass(frozen=True)
class Samples:
    x: Floats
    """Shaped (rows, features), NaN where missing."""
    y: NDArray[Any]
    """Class indices, or quantities."""
    class_count: int
    """0 for quantities."""
    patients: Indices
    groups: Indices
    """The units of every split: patients, joined wherever they share near-duplicate rows."""
    sizes: Floats
    """What makes a row its patient's largest lesion."""

    def take(self, rows: NDArray[Any]) -> Self:
        taken: dict[str, Any] = {name: array[rows] for name, array in vars(self).items() if np.ndim(array)}
        return replace(self, **taken)

    @property
    def group_count(self) -> int:
        return int(np.count_nonzero(np.bincount(self.groups)))

    def class_shares(self) -> Floats:
        return np.bincount(self.y, minlength=self.class_count) / len(self.y)

    def groups_per_class(self) -> Indices:
        return np.array([len(np.unique(self.groups[self.y == code])) for code in range(self.class_count)])


def balanced_weights(classes: Indices) -> Floats:
    """Weights of mean 1 that give each class the same total."""
    counts = np.bincount(classes)
    return len(classes) / np.count_nonzero(counts) / counts[classes]
