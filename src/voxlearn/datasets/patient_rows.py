"""Rows of features that know their patient and site: splitting them, and pooling them by patient."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices

Pooling = Literal["largest", "mean", "max"]


@dataclass(frozen=True)
class FeatureRows:
    """What a model may see of the rows that it predicts."""

    x: Floats
    """Shaped (rows, features), NaN where missing."""
    patients: Indices
    sites: NDArray[np.str_]
    """By name, so that they mean the same in every table. Empty where unknown."""
    sizes: Floats
    """What makes a row its patient's largest lesion."""

    def __len__(self) -> int:
        return len(self.x)

    def take(self, rows: NDArray[Any] | slice) -> Self:
        return replace(self, **{name: array[rows] for name, array in vars(self).items()})

    def unlabelled(self) -> "FeatureRows":
        return FeatureRows(self.x, self.patients, self.sites, self.sizes)

    def followed_by(self, other: "FeatureRows") -> "FeatureRows":
        names = [field.name for field in fields(FeatureRows)]
        return FeatureRows(*(np.concatenate([getattr(self, name), getattr(other, name)]) for name in names))

    def top_rows(self, values: NDArray[Any]) -> Indices:
        """Each patient's first row of the highest value. A missing value is the lowest."""
        order = np.lexsort([-values.astype(np.float64), self.patients])
        return order[np.unique(self.patients[order], return_index=True)[1]]

    def pool(self, how: Pooling, outputs: Floats, leading_column: int = 0) -> Floats:
        """From outputs for each row to those for each patient. "max" goes by `leading_column`."""
        if how == "largest":
            return outputs[self.top_rows(self.sizes)]
        if how == "max":
            return outputs[self.top_rows(outputs[:, leading_column])]
        patients = np.unique(self.patients, return_inverse=True)[1]
        sums = np.column_stack([np.bincount(patients, column) for column in outputs.T])
        return sums / np.bincount(patients)[:, None]


@dataclass(frozen=True)
class LabelledRows(FeatureRows):
    """The rows that a model learns from."""

    y: NDArray[Any]
    """The truth, as the outcome codes it."""
    groups: Indices
    """The units of every split: patients, joined wherever they share near-duplicate rows."""

    @property
    def group_count(self) -> int:
        return len(np.unique(self.groups))


class Split(NamedTuple):
    train: Indices
    test: Indices


def stratified_splits(
    groups: Indices, strata: Indices, count: int, random: np.random.Generator
) -> list[Split]:
    """Deal the groups out like cards, one stratum after another. `strata` has one entry for each group.

    Unlike scikit-learn's splitters this serves any outcome, and leaves no fold empty.
    """
    folds = np.empty(len(strata), np.intp)
    folds[np.lexsort([random.random(len(strata)), strata])] = np.arange(len(strata)) % count
    return leave_one_out(groups, folds[np.unique(groups, return_inverse=True)[1]])


def leave_one_out(groups: Indices, units: NDArray[Any]) -> list[Split]:
    """Hold out each unit in turn. A group with rows in the held-out unit is not trained on."""
    tests = [np.flatnonzero(units == unit) for unit in np.unique(units)]
    return [Split(np.flatnonzero(~np.isin(groups, groups[test])), test) for test in tests]
