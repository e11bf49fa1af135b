"""Splits that keep each group of rows on one side."""

from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Indices
from voxlearn.training.learning.samples import Samples


class Split(NamedTuple):
    train: Indices
    test: Indices


def stratified_splits(samples: Samples, count: int, random: np.random.Generator) -> list[Split]:
    """Deal the groups out like cards, one class or one band of the target after another.

    Unlike scikit-learn's splitters this serves quantities too, and leaves no fold empty.
    """
    groups = np.unique(samples.groups, return_inverse=True)[1]
    strata = _strata(samples, groups, count)
    folds = np.empty(len(strata), np.intp)
    folds[np.lexsort([random.random(len(strata)), strata])] = np.arange(len(strata)) % count
    return leave_one_out(samples, folds[groups])


def leave_one_out(samples: Samples, units: Indices) -> list[Split]:
    """Hold out each unit in turn. A group with rows in the held-out unit is not trained on."""
    tests = [np.flatnonzero(units == unit) for unit in np.unique(units)]
    return [Split(np.flatnonzero(~np.isin(samples.groups, samples.groups[test])), test) for test in tests]


def _strata(samples: Samples, groups: Indices, count: int) -> Indices:
    """For each group, the band of its mean quantity, or the rarest of its classes."""
    if not samples.class_count:
        means = np.bincount(groups, samples.y) / np.bincount(groups)
        return means.argsort(kind="stable").argsort() // count
    rarity = samples.groups_per_class().argsort(kind="stable").argsort()
    rarest = np.full(groups.max() + 1, samples.class_count)
    np.minimum.at(rarest, groups, rarity[samples.y])
    return rarest
