import numpy as np
import pytest

from voxlearn.algorithms.kmeans.kmeans_search import best_splits
from voxlearn.algorithms.sampling.samples import Samples


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_a_split_parts_two_groups_and_leaves_equal_samples_whole(unit):
    rng = np.random.default_rng(0)
    left, right = rng.normal(0, 1, (90, 3)), rng.normal(9, 1, (10, 3))
    rows, weights = np.vstack([left, right, np.full((5, 3), 100.1)]), np.repeat([1.0, 3, 1], [90, 10, 5])
    centres = np.array([np.average(rows[:100], axis=0, weights=weights[:100]), rows[-1], [-500.0] * 3])
    splits = best_splits(Samples(unit * rows.T, weights), unit * centres)
    np.testing.assert_allclose(np.sort(splits.halves[0] / unit, axis=0), [left.mean(0), right.mean(0)])
    gap = np.square(left.mean(0) - right.mean(0)).sum()
    np.testing.assert_allclose(splits.savings / unit**2, [0.75 * 0.25 * gap, 0, 0])
    np.testing.assert_array_equal(splits.halves[1], [unit * rows[-1]] * 2)
