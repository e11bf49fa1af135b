import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import voxlearn as vl
from voxlearn.cluster import SOM, GaussianMixture, KMeans, MeanShift


def blobs(count=600, channels=3, groups=5, spread=2.0):
    return make_blobs(count, channels, centers=groups, cluster_std=spread, random_state=0)[0]


@pytest.mark.parametrize("settings", [{}, {"algorithm": "online"}, {"min_cluster_size": 1}])
def test_is_an_estimator(settings):
    check, reason = "check_sample_weight_equivalence_on", "scikit-learn's own KMeans fails it too"
    excused = {f"{check}_dense_data": reason, f"{check}_sparse_data": reason}
    check_estimator(KMeans(2, **settings), expected_failed_checks=excused, on_skip=None)


@pytest.mark.parametrize(("count", "channels"), [(500, 1), (40_000, 3), (500, 7), (1500, 101)])
@pytest.mark.parametrize(("max_iter", "tol"), [(1, 0), (300, 0), (300, 1e-2)])
def test_given_centres_mean_scikit_learns_iterations(count, channels, max_iter, tol):
    rows, weights = blobs(count, channels, spread=4), np.random.default_rng(0).uniform(0.1, 2, count)
    settings = {"n_clusters": 7, "init": rows[:7], "max_iter": max_iter, "tol": tol}
    ours, theirs = (kind(**settings).fit(rows, sample_weight=weights) for kind in (KMeans, cluster.KMeans))
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-9)
    np.testing.assert_allclose(ours.transform(rows), theirs.transform(rows), atol=1e-5)
    assert (ours.inertia_, ours.n_iter_) == (pytest.approx(theirs.inertia_), theirs.n_iter_)
    assert ours.score(rows) == pytest.approx(theirs.score(rows))


@pytest.mark.parametrize("algorithm", ["lloyd", "online"])
def test_an_empty_cluster_is_refilled(algorithm):
    rows = blobs()
    model = KMeans(3, init=[rows[0], rows[0], [1e3] * 3], algorithm=algorithm).fit(rows)
    assert set(model.labels_) == {0, 1, 2}


def test_an_outlier_that_refills_a_cluster_leaves_the_sums_of_the_others_intact():
    rows = blobs()
    rows[-1] = 1e30
    model = KMeans(4, init=[*rows[:3], [-1e3] * 3], tol=0).fit(rows)
    means = [rows[model.labels_ == label].mean(axis=0) for label in range(4)]
    np.testing.assert_allclose(model.cluster_centers_, means)


@pytest.mark.parametrize("name", ["a1", "a2", "s1", "s2", "s3", "r15", "unbalance"])
def test_defaults_find_every_true_cluster(data, name):
    stem = data / "tables" / "clustering_benchmarks" / "sipu" / name
    rows, labels = np.loadtxt(f"{stem}.data.gz"), np.loadtxt(f"{stem}.labels0.gz")
    truth = np.array([rows[labels == label].mean(0) for label in np.unique(labels)])
    solved = 0
    for seed in range(20):
        gaps = cdist(truth, KMeans(len(truth), random_state=seed).fit(rows).cluster_centers_)
        solved += len(set(gaps.argmin(0))) == len(set(gaps.argmin(1))) == len(truth)
    assert solved >= 19


@pytest.mark.parametrize("channels", [1, 2])
def test_float32_far_from_zero_keeps_its_inertia(channels):
    rows = np.zeros((1000, channels), np.float32)
    rows[:, 0] = np.repeat([2999.75, 3000.25, -2999.75, -3000.25], 250)
    assert KMeans(2).fit(rows).inertia_ == 62.5


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("unit", "dtype"), [(1e-9, "f8"), (1e9, "f8"), (2.0**-100, "f4"), (2.0**80, "f4")])
def test_units_do_not_matter(channels, unit, dtype):
    rows = blobs(channels=channels).astype(dtype)
    np.testing.assert_array_equal(KMeans(6).fit_predict(rows * unit), KMeans(6).fit_predict(rows))


def test_a_few_far_rows_among_many_get_their_cluster():
    rows = np.vstack([blobs(100_000, groups=3, spread=1), np.full((5, 3), 900)]).astype(np.float32)
    assert sorted(np.bincount(KMeans(4).fit_predict(rows)))[0] == 5


def fitted_bytes(threads):
    rows = blobs(70_000, spread=0.7).astype(np.float32)
    with vl.use_threads(threads):
        models = KMeans(5).fit(rows), KMeans(3).fit(rows[:, :1]), GaussianMixture(5).fit(rows)
    arrays = models[0].cluster_centers_, models[0].inertia_, models[1].inertia_, models[2].covariances_
    return b"".join(np.asarray(array).tobytes() for array in arrays)


def test_the_same_bytes_on_any_threads():
    with ThreadPoolExecutor(4) as pool:
        assert len({fitted_bytes(1), *pool.map(fitted_bytes, [4, 4, 2, 3])}) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_the_same_bytes_in_a_forked_child():
    expected = fitted_bytes(4)
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(fitted_bytes(4) != expected))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_online_equals_moving_the_means_after_each_sample():
    rows = blobs(200, spread=5)
    labels = cdist(rows, rows[:4]).argmin(1)
    for index, row in enumerate(rows):
        labels[index] = cdist([row], [rows[labels == label].mean(0) for label in range(4)]).argmin()
    model = KMeans(4, init=rows[:4], algorithm="online", max_iter=2).fit(rows)
    np.testing.assert_allclose(model.cluster_centers_, [rows[labels == label].mean(0) for label in range(4)])


@pytest.mark.parametrize(
    ("start", "rules"),
    [(1, {"max_spread": 0.5}), (2, {"max_cluster_size": 150}), (12, {"min_cluster_size": 90})],
)
def test_size_rules_reach_the_true_count(start, rules):
    model = KMeans(start, **rules).fit(blobs(500, spread=0.3))
    assert model.n_clusters_ == 5
    assert np.bincount(model.labels_).tolist() == [100] * 5


def test_contradictory_size_rules_keep_the_least_size_and_warn():
    with pytest.warns(vl.VoxlearnWarning, match="did not settle"):
        model = KMeans(2, min_cluster_size=80, max_spread=0.01).fit(blobs(500))
    assert np.bincount(model.labels_).min() >= 80


@given(
    arrays(float, st.tuples(st.integers(1, 25), st.integers(1, 3)), elements=st.integers(-4, 4)),
    st.integers(1, 6),
)
def test_any_rows_give_k_means_of_their_clusters_or_a_refusal(rows, count):
    if len(np.unique(rows, axis=0)) < count:
        with pytest.raises(vl.InputError, match=r"distinct|n_samples"):
            KMeans(count).fit(rows)
        return
    model = KMeans(count, tol=0).fit(rows)
    means = [rows[model.labels_ == label].mean(0) for label in range(count)]
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-12)


@pytest.mark.parametrize(
    ("settings", "weights", "message"),
    [
        ({"n_clusters": 3}, None, "2 distinct values cannot make 3 clusters"),
        ({"n_clusters": 2.5}, None, "whole number"),
        ({"init": "best"}, None, "k-means.., random"),
        ({"init": [[1, 2]]}, None, r"shape \(2, 1\)"),
        ({}, [1, -1, 1, 1], "negative"),
        ({}, [1, 0, 1, 0], "1 distinct value cannot"),
    ],
)
def test_refusals_name_the_cause(settings, weights, message):
    with pytest.raises(vl.InputError, match=message):
        KMeans(**{"n_clusters": 2, **settings}).fit([[50], [120], [50], [120]], sample_weight=weights)


@pytest.mark.parametrize("estimator", [KMeans, GaussianMixture, lambda _: SOM()])
@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, r"X\[77, \d+\] is NaN"), (-np.inf, "infinity"), (1e200, "too large")]
)
@pytest.mark.parametrize("channels", [1, 3, 30])
def test_a_value_without_a_square_is_refused_even_without_weight(estimator, value, cause, channels):
    rows, weights = blobs(channels=channels), np.ones(600)
    rows[77, -1], weights[77] = value, np.isfinite(value)
    with pytest.raises(vl.VoxlearnError, match=cause):
        estimator(2).fit(rows, sample_weight=weights)


def test_bytes_give_what_doubles_give():
    pixels = np.clip(128 + 6 * blobs(channels=30, spread=9), 0, 255).astype(np.uint8)
    ours, theirs = (kind(5, init=pixels[:5]).fit(pixels) for kind in (KMeans, cluster.KMeans))
    assert ours.cluster_centers_.dtype == np.float64
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_)
    np.testing.assert_array_equal(ours.predict(pixels), theirs.labels_)


def test_values_too_small_to_square_are_refused():
    with pytest.raises(ValueError, match="too small"):
        KMeans(2).fit(np.random.default_rng(0).normal(size=(20, 2)) * 1e-170)


@pytest.mark.parametrize("estimator", [KMeans(2), GaussianMixture(2), SOM(), MeanShift()])
def test_rows_too_large_to_square_are_not_placed(estimator):
    with pytest.raises(vl.InputError, match="too large"):
        estimator.fit(blobs()).predict(blobs()[:1] * 1e200)


def test_float32_too_small_to_square_among_zeros():
    rows = np.zeros((1000, 3), np.float32)
    rows[1::16] = blobs(63)
    np.testing.assert_array_equal(KMeans(4).fit_predict(rows * 2.0**-100), KMeans(4).fit_predict(rows))


@pytest.mark.parametrize("estimator", [KMeans(4), GaussianMixture(4), MeanShift()])
def test_a_no_data_value_does_not_blur_the_other_rows(estimator):
    rows, truth = make_blobs(600, 3, centers=3, cluster_std=0.3, random_state=0)
    rows[0] = np.finfo(np.float32).min
    assert adjusted_rand_score(truth[1:], estimator.fit_predict(rows.astype(np.float32))[1:]) == 1


def test_sparse_rows_give_what_dense_ones_give_unless_they_cannot_fit():
    rows = blobs(channels=30).clip(min=4) - 4
    dense, thin = KMeans(5).fit(rows), KMeans(5).fit(sparse.coo_array(rows))
    np.testing.assert_array_equal(thin.cluster_centers_, dense.cluster_centers_)
    np.testing.assert_array_equal(thin.transform(sparse.csr_matrix(rows)), dense.transform(rows))
    with pytest.raises(vl.VoxlearnError, match="dense copy"):
        KMeans(2).fit(sparse.eye_array(3_000_000))


def test_many_rows_are_placed_where_they_lie():
    rows = blobs(100_000)
    model = KMeans(5).fit(rows[:500])
    distances = cdist(rows, model.cluster_centers_)
    np.testing.assert_array_equal(model.predict(rows), distances.argmin(1))
    np.testing.assert_allclose(model.transform(rows), distances)
    assert model.score(rows) == pytest.approx(-np.square(distances.min(1)).sum())
