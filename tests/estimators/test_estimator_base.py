"""What holds for every estimator that takes a metric."""

import dataclasses

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.utils.estimator_checks import check_estimator

from voxlearn.cluster import DBSCAN, Hierarchical, KMedoids
from voxlearn.embed import MDS, Isomap
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.threads import use_threads

ESTIMATORS = [KMedoids(3), Hierarchical(3), DBSCAN(), MDS(), MDS(method="smacof", max_iter=20), Isomap()]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)


def blobs(count, features=3):
    return make_blobs(count, features, centers=3, random_state=4)[0]


def fitted(estimator, rows, **settings):
    model = clone(estimator).set_params(**settings).fit(rows)
    return model, model.labels_ if hasattr(model, "labels_") else model.embedding_


@each_estimator
def test_scikit_learn_checks(estimator):
    check_estimator(estimator, on_skip=None)


@each_estimator
def test_a_matrix_gives_what_its_vectors_give(estimator):
    old, new = np.split(blobs(340), [300])
    by_rows, expected = fitted(estimator, old)
    by_matrix, found = fitted(estimator, cdist(old, old), metric="precomputed")
    np.testing.assert_allclose(found, expected, atol=1e-7)
    placed = by_matrix.placement_.place(cdist(new, old))
    np.testing.assert_allclose(placed, by_rows.placement_.place(new), atol=1e-5)


@each_estimator
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_plain_arrays_place_the_fitted_samples_where_they_were(estimator, metric):
    rows = blobs(300)
    model, expected = fitted(estimator, rows, metric=metric)
    fields = dataclasses.asdict(model.placement_)
    assert all(np.asarray(value).dtype != object for value in fields.values())
    np.testing.assert_allclose(type(model.placement_)(**fields).place(rows), expected, atol=1e-7)


@each_estimator
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_do_not_matter(estimator, factor):
    rows = blobs(1100)
    (model, scaled), (_, plain) = fitted(estimator, rows * factor), fitted(estimator, rows)
    np.testing.assert_allclose(scaled if hasattr(model, "labels_") else scaled / factor, plain, atol=1e-6)


@each_estimator
@pytest.mark.parametrize("features", [3, 30])
def test_threads_do_not_matter(estimator, features):
    rows, results = blobs(1100, features), []
    for count in (1, 4):
        with use_threads(count):
            results.append(fitted(estimator, rows)[1].tobytes())
    assert results[0] == results[1]


@each_estimator
@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "row 131"), (np.inf, "row 131"), (1e200, "too large")])
def test_one_bad_value_is_found(estimator, metric, value, cause):
    rows = cdist(blobs(140), blobs(140)) if metric == "precomputed" else blobs(140)
    rows[130, 2] = value
    with pytest.raises(InputError, match=cause):
        fitted(estimator, rows, metric=metric)


@each_estimator
def test_a_given_matrix_is_left_unchanged(estimator):
    matrix = cdist(blobs(320), blobs(320))
    fitted(estimator, given := matrix.copy(), metric="precomputed")
    np.testing.assert_array_equal(given, matrix)
