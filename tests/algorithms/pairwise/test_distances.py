import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_argmin_min

from voxlearn.algorithms.pairwise.distances import all_distances, space_of
from voxlearn.algorithms.pairwise.neighbours import NearestAnchor, nearest_neighbours
from voxlearn.metrics.pairwise import pairwise_distances
from voxlearn.runtime.errors import InputError, LimitError

SCIPY_NAMES = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}


@pytest.mark.parametrize("metric", SCIPY_NAMES)
@pytest.mark.parametrize("features", [2, 3, 7, 40])
def test_distances_equal_scipy(metric, features):
    rows, others = np.random.default_rng(features).normal(size=(2, 450, features))
    name = SCIPY_NAMES[metric]
    np.testing.assert_allclose(all_distances(space_of(rows, metric)), cdist(rows, rows, name), atol=1e-12)
    between = pairwise_distances(rows[:30], others, metric)
    np.testing.assert_allclose(between, cdist(rows[:30], others, name), atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("features", [1, 3, 7, 40])
@pytest.mark.parametrize("anchors", [9, 400])
def test_tied_and_repeated_rows_are_measured_and_placed_as_by_peers(metric, features, anchors):
    rows = np.random.default_rng(0).integers(3, size=(600, features)).astype(float)
    fitted = np.tile(rows[:anchors], (2, 1))
    expected = cdist(rows, fitted, SCIPY_NAMES[metric])
    np.testing.assert_array_equal(pairwise_distances(rows, fitted, metric), expected)
    nearest = NearestAnchor(fitted, np.arange(len(fitted)), metric).place(rows)
    least = pairwise_distances_argmin_min(rows, fitted, metric=metric)[1]
    np.testing.assert_allclose(expected[np.arange(len(rows)), nearest], least)


def test_products_stay_accurate_in_tight_groups_far_apart():
    rows = np.random.default_rng(0).normal(size=(60, 50)) + np.repeat([0, 1e9, -1e9], 20)[:, None]
    rows[25] = rows[21]
    distances = all_distances(space_of(rows))
    np.testing.assert_allclose(distances, cdist(rows, rows), rtol=1e-6)
    assert distances[25, 21] == 0


@pytest.mark.parametrize("offset", [0, 1e7])
def test_new_rows_are_compared_accurately_near_and_far_from_the_origin(offset):
    rows, others = np.random.default_rng(0).normal(size=(2, 40, 50)) + offset
    np.testing.assert_allclose(pairwise_distances(rows, others), cdist(rows, others), rtol=1e-12)


def test_parts_of_a_matrix_index_both_ways():
    matrix = cdist(*[np.random.default_rng(0).normal(size=(9, 2))] * 2)
    space, some = space_of(matrix, "precomputed"), np.array([3, 0, 2])
    np.testing.assert_array_equal(space[2:][some].to(space[some][1:]), matrix[np.ix_(some + 2, some[1:])])
    np.testing.assert_array_equal(space[::2].to(space[some]), matrix[::2, some])


@pytest.mark.parametrize(
    ("values", "metric", "cause"),
    [
        ([[0, 1, 2], [1, 0, 3]], "precomputed", "square; got 2 x 3"),
        ([[0, 1], [2, 0]], "precomputed", "not symmetric: row 1, column 2"),
        ([[0, -1], [-1, 0]], "precomputed", "row 1, column 2 is -1"),
        ([[1, 0.5], [0.5, 1]], "precomputed", "similarities"),
        ([[1, 1], [0, 0]], "cosine", "row of zeros, such as row 2"),
        ([[1e200], [0]], "euclidean", "too large"),
        ([[0, 1e200], [1e200, 0]], "precomputed", "too large"),
        ([[0, 1e-200], [1e-200, 0]], "precomputed", "too small"),
        ([[1e-200], [0]], "euclidean", "too small"),
        ([[1], [0]], "chebyshev", "euclidean, manhattan, cosine, precomputed"),
    ],
)
def test_bad_input_is_named(values, metric, cause):
    with pytest.raises(InputError, match=cause):
        space_of(np.array(values, float), metric)


def test_values_below_0_by_rounding_count_as_0():
    matrix = np.array([[-2e-16, 0.5], [0.5, 0]])
    rule = NearestAnchor(np.arange(2), np.arange(2), "precomputed")
    for spaces in [space_of(matrix, "precomputed")], rule.spaces(matrix):
        assert all_distances(*spaces).tolist() == [[0, 0.5], [0.5, 0]]
    assert matrix[0, 0] < 0


def test_a_matrix_that_cannot_fit_is_refused():
    with pytest.raises(LimitError, match=r"8,000\.0 GB"):
        all_distances(space_of(np.zeros((1_000_000, 1))))


@pytest.mark.parametrize("metric", SCIPY_NAMES)
@pytest.mark.parametrize("features", [3, 30])
def test_neighbours_equal_a_full_sort(metric, features):
    rows = np.random.default_rng(1).normal(size=(700, features))
    rows[100:140] = rows[0]
    everything = cdist(rows, rows, SCIPY_NAMES[metric])
    space = space_of(rows, metric)
    for queries in (None, space[:50]):
        distances, numbers = nearest_neighbours(space, 7, queries)
        wanted = everything[: len(distances)]
        np.testing.assert_allclose(distances, np.sort(wanted)[:, :7], atol=1e-12)
        np.testing.assert_allclose(distances, np.take_along_axis(wanted, numbers, 1), atol=1e-12)
