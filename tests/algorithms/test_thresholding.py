from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxlearn import InputError
from voxlearn.algorithms.sampling.histogram import Histogram, histogram
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.algorithms.thresholding import optimal_partition, partition_levels


def exact_levels(values):
    levels, counts = np.unique(values.astype(np.float64), return_counts=True)
    return Histogram(counts.astype(np.float64), levels, levels, levels)


@given(st.dictionaries(st.integers(-50, 50), st.integers(1, 20), min_size=5, max_size=11), st.integers(1, 5))
def test_equals_trying_every_set_of_cuts(counts, classes):
    levels = sorted(counts)
    values = np.repeat(levels, [counts[level] for level in levels]).astype(float)
    least = min(
        sum(part.var() * len(part) for part in np.split(values, np.searchsorted(values, cuts)))
        for cuts in combinations(levels[1:], classes - 1)
    )
    found = optimal_partition(Samples(list(counts), list(counts.values())), classes)
    assert found.inertia == pytest.approx(least, abs=1e-8)


def test_a_full_16_bit_range_has_a_level_for_each_value():
    values = np.random.default_rng(0).permutation(np.tile(np.arange(2**16, dtype=np.uint16), 2))
    levels = histogram(values)
    np.testing.assert_array_equal(levels.means, np.arange(2**16))
    assert (levels.weights == 2).all()
    np.testing.assert_allclose(optimal_partition(values, 5).thresholds, np.arange(1, 5) * 2**16 / 5, atol=2)


@pytest.mark.parametrize("outliers", [[], [1e6], [-1e12, 1e5, 1e18]])
@pytest.mark.parametrize("classes", [5, 12])
def test_refined_bins_reach_the_optimum_over_all_values(outliers, classes):
    values = np.append(np.random.default_rng(1).gamma(2, size=100_000), outliers)
    found = optimal_partition(values, classes, bins=4096)
    labels = np.searchsorted(found.thresholds, values)
    inertia = sum(values[labels == label].var() * np.sum(labels == label) for label in range(classes))
    assert inertia == pytest.approx(partition_levels(exact_levels(values), classes).inertia, rel=1e-6)


@pytest.mark.parametrize("repeats", [1, 40_000])
def test_adjacent_values_get_classes_of_their_own(repeats):
    values = np.repeat([0, 1e-9, 65535], repeats)
    np.testing.assert_array_equal(optimal_partition(values, 3).thresholds, [0, 1e-9])
    with pytest.raises(InputError, match="3 distinct values cannot make 4 classes"):
        optimal_partition(values, 4)
