import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import voxlearn as vl
from voxlearn.algorithms.mean_shift import modes as mean_shift_modes
from voxlearn.cluster import MeanShift


def blobs(count, features, gap=6):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=count)
    return rng.normal(size=(count, features)) * (1 + truth[:, None] / 4) + gap * truth[:, None], truth


def step(points, rows, bandwidth, kernel):
    squares = cdist(points, rows, "sqeuclidean") / bandwidth**2
    weights = np.exp(-squares / 2) if kernel == "gaussian" else squares <= 1
    return weights @ rows / weights.sum(1, keepdims=True)


def test_scikit_learn_checks():
    check_estimator(MeanShift(), on_skip=None)


def test_modes_are_those_of_scikit_learn():
    rows, _ = blobs(150, 2)
    expected = cluster.MeanShift(bandwidth=3).fit(rows).cluster_centers_
    assert MeanShift(bandwidth=3).fit(rows).cluster_centers_ == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("kernel", "bandwidth"), [("flat", 2.0), ("gaussian", 0.9)])
@pytest.mark.parametrize(("count", "features"), [(600, 2), (6000, 1), (6000, 3), (6000, 4)])
def test_rows_take_the_true_mode_that_they_climb_to(count, features, kernel, bandwidth):
    rows, _ = blobs(count, features, gap=5 / np.sqrt(features))
    model = MeanShift(bandwidth=bandwidth, kernel=kernel).fit(rows)
    modes = model.cluster_centers_
    assert np.linalg.norm(step(modes, rows, bandwidth, kernel) - modes, axis=1).max() < 0.002 * bandwidth
    ends = rows[:150]
    for _ in range(40):
        ends = step(ends, rows, bandwidth, kernel)
    assert np.mean(cdist(ends, modes).argmin(1) == model.labels_[:150]) > 0.97
    assert np.array_equal(model.predict(rows), model.labels_)


@pytest.mark.parametrize("kernel", ["flat", "gaussian"])
def test_the_automatic_bandwidth_survives_repeats_and_many_dimensions(kernel):
    model = MeanShift(kernel=kernel).fit(np.repeat([10.0, 11, 200], 400)[:, None])
    assert model.bandwidth_ > 0
    assert np.sort(model.cluster_centers_.ravel()) == pytest.approx([10.5, 200], abs=0.01)
    assert model.fit(np.full((1200, 1), 10.0)).cluster_centers_.tolist() == [[10]]
    truth = np.arange(300) % 2
    rows = np.random.default_rng(0).normal(size=(300, 100)) + 2 * truth[:, None]
    assert adjusted_rand_score(truth, model.fit_predict(rows)) == 1


@pytest.mark.parametrize("shape", [(300, 1), (500, 2), (20_000, 1), (400, 6)])
def test_one_gaussian_is_one_cluster(shape):
    assert len(MeanShift().fit(np.random.default_rng(0).normal(size=shape)).cluster_centers_) == 1


@pytest.mark.parametrize(
    "name", ["sipu/s1", "sipu/a2", "sipu/r15", "sipu/unbalance", "fcps/hepta", "fcps/tetra"]
)
def test_the_published_clusters_are_found_with_no_tuning(data, name):
    stem = data / "tables" / "clustering_benchmarks" / name
    truth = np.loadtxt(f"{stem}.labels0.gz")
    model = MeanShift().fit(np.loadtxt(f"{stem}.data.gz"))
    assert len(model.cluster_centers_) == truth.max()
    assert adjusted_rand_score(truth, model.labels_) > 0.95


def test_neither_units_nor_threads_matter():
    rows, _ = blobs(3000, 2)
    expected = MeanShift().fit(rows)
    for threads in (1, 4):
        with vl.use_threads(threads):
            assert np.array_equal(MeanShift().fit(rows).cluster_centers_, expected.cluster_centers_)
    for scale in (1e-9, 1e9):
        assert np.array_equal(MeanShift().fit_predict(rows * scale), expected.labels_)


def test_seeds_and_orphans_follow_scikit_learn():
    rows = np.array([[0.0], [0.5], [1], [2.2], [9], [9.5]])
    settings = {"bandwidth": 1.2, "seeds": [[0], [9], [100]], "cluster_all": False}
    ours, theirs = MeanShift(**settings).fit(rows), cluster.MeanShift(**settings).fit(rows)
    assert ours.cluster_centers_ == pytest.approx(theirs.cluster_centers_)
    assert ours.labels_.tolist() == theirs.labels_.tolist()
    with pytest.raises(vl.InputError, match="within a bandwidth"):
        MeanShift(bandwidth=1, seeds=[[100]]).fit(rows)


@given(arrays(np.float64, st.tuples(st.integers(1, 20), st.integers(1, 5)), elements=st.integers(-5, 5)))
def test_any_rows_get_labels_that_are_all_in_use(rows):
    model = MeanShift().fit(rows)
    assert np.array_equal(np.unique(model.labels_), np.arange(len(model.cluster_centers_)))


@pytest.mark.parametrize("levels", [[0, 1], [1, 2, 3], [50, 120, 200]])
@pytest.mark.parametrize("scale", [1e-9, 1])
def test_levels_without_noise_are_clusters(levels, scale):
    values = np.repeat(levels, 400)
    assert adjusted_rand_score(values, MeanShift().fit_predict(scale * values[:, None])) == 1


@pytest.mark.parametrize(("count", "features"), [(300, 2), (2000, 8)])
def test_rows_that_climbed_themselves_have_the_labels_that_predict_gives(count, features):
    rows = blobs(count // 2, features, gap=2)[0].repeat(2, axis=0)
    fitted = MeanShift(bandwidth=features**0.5).fit(rows)
    assert len(fitted.cluster_centers_) > 1
    assert np.array_equal(fitted.labels_, fitted.predict(rows))


def test_climbers_that_are_interrupted_after_every_step_reach_the_same_modes(monkeypatch):
    rows = blobs(120, 2)[0]
    expected = MeanShift(bandwidth=3).fit(rows)
    monkeypatch.setattr(mean_shift_modes, "_VALUES_PER_CALL", 0)
    found = MeanShift(bandwidth=3).fit(rows)
    assert np.array_equal(found.labels_, expected.labels_)
    assert found.cluster_centers_ == pytest.approx(expected.cluster_centers_, abs=0.05)
