import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, pairwise_distances

from voxlearn.cluster import DBSCAN
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.threads import use_threads


def assert_equal_to_scikit_learn(rows, weights=None, **settings):
    ours, theirs = (kind(**settings).fit(rows, sample_weight=weights) for kind in (DBSCAN, cluster.DBSCAN))
    np.testing.assert_array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_array_equal(ours.predict(rows), theirs.labels_)
    return ours


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "precomputed"])
@pytest.mark.parametrize("features", [3, 30])
def test_equal_to_scikit_learn(metric, features):
    rows = make_blobs(900, features, centers=6, cluster_std=2, random_state=0)[0]
    distances = pairwise_distances(rows, metric=metric.replace("precomputed", "euclidean"))
    eps = np.median(np.sort(distances)[:, 6])
    model = assert_equal_to_scikit_learn(
        distances if metric == "precomputed" else rows, eps=eps, metric=metric
    )
    assert set(model.kinds_) == {"core", "border", "noise"}


@given(st.integers(0, 99), st.integers(20, 1500), st.integers(2, 25), st.integers(1, 3), st.integers(1, 40))
def test_copies_weights_and_distances_of_exactly_eps(seed, count, side, eps, min_samples):
    random = np.random.default_rng(seed)
    rows, weights = random.integers(side, size=(count, 3)), random.integers(1, 4, count) / 2
    assert_equal_to_scikit_learn(rows, weights if seed % 2 else None, eps=eps, min_samples=min_samples)


def test_many_leaves_on_several_threads():
    with use_threads(3):
        assert_equal_to_scikit_learn(
            np.random.default_rng(0).normal(size=(40_000, 3)), eps=0.1, min_samples=6
        )


def test_dense_blobs_need_linear_memory():
    rows, truth = make_blobs(100_000, centers=30 * np.eye(4, 3), random_state=0)
    DBSCAN(3).fit(rows[:1000])  # compiling is not the fit's memory
    tracemalloc.start()
    labels = DBSCAN(3).fit_predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert adjusted_rand_score(truth, labels) == 1
    assert peak < 300 * len(rows)


def test_the_suggested_eps_parts_clusters_from_scattered_noise():
    rows, truth = make_blobs(900, centers=15 * np.eye(3), random_state=0)
    noise = np.random.default_rng(0).uniform(-30, 45, (60, 3))
    model = DBSCAN().fit(np.vstack([rows, noise, [[1e6, 0, 0]]]))
    assert adjusted_rand_score(truth, model.labels_[:900]) > 0.95
    assert (model.labels_[900:] == -1).mean() > 0.9
    everything = pairwise_distances(np.vstack([rows, noise]))
    np.testing.assert_allclose(model.k_distances_[:-1], np.sort(np.sort(everything)[:, 4]))


def test_the_suggested_eps_leaves_few_specks_around_large_clusters():
    rows, truth = make_blobs(60_000, centers=10 * np.eye(3, 2), random_state=0)
    model = DBSCAN().fit(rows)
    assert model.labels_.max() < 3 + 10
    assert adjusted_rand_score(truth, model.labels_) > 0.99
    np.testing.assert_array_equal(DBSCAN(model.eps_).fit_predict(rows), model.labels_)


def test_the_suggested_eps_keeps_small_clusters_that_stand_apart():
    centres = np.column_stack([100 * np.arange(21), np.zeros(21)])
    rows, truth = make_blobs(
        [3000] + [20] * 20, centers=centres, cluster_std=[1] + [0.02] * 20, random_state=0
    )
    labels = DBSCAN().fit_predict(rows)
    assert adjusted_rand_score(truth[truth > 0], labels[truth > 0]) == 1


def test_copies_cluster_without_eps():
    assert DBSCAN().fit_predict([[0]] * 6 + [[1]] * 6 + [[7]]).tolist() == [0] * 6 + [1] * 6 + [-1]


def test_all_noise_places_noise():
    assert DBSCAN(0.1).fit(np.eye(4)).predict(np.eye(4)).tolist() == [-1] * 4


@pytest.mark.parametrize("eps", [0, -1, np.nan, "wide"])
def test_a_bad_eps_is_refused(eps):
    with pytest.raises(InputError, match="eps must be a number above 0"):
        DBSCAN(eps).fit(np.eye(3))
