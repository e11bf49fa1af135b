import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import manifold

from voxlearn.embed import MDS
from voxlearn.runtime.errors import InputError, VoxlearnWarning


def test_eurodist(data):
    table = pd.read_csv(data / "tables/eurodist/eurodist.csv", index_col=0)
    three, two = (MDS(count, metric="precomputed").fit(table) for count in (3, 2))
    assert three.eigenvalues_ == pytest.approx([19538377.0895, 11856555.3340, 1528844.4680], abs=1e-3)
    assert (two.spectrum_ < -1).sum() == 9
    assert two.spectrum_[-1] == pytest.approx(-2251844.3317, abs=1e-3)
    assert two.goodness_of_fit_ == pytest.approx((0.753754, 0.867913), abs=1e-6)


@pytest.mark.parametrize(
    ("shape", "metric"),
    [((200, 6), "euclidean"), ((20, 60), "euclidean"), ((90, 5), "cosine"), ((700, 9), "manhattan")],
)
def test_classical_equals_scikit_learn(shape, metric):
    rows = np.random.default_rng(0).normal(size=shape) + 1
    ours, theirs = MDS(3, metric=metric).fit(rows), manifold.ClassicalMDS(3, metric=metric).fit(rows)
    np.testing.assert_allclose(ours.eigenvalues_, theirs.eigenvalues_)
    np.testing.assert_allclose(ours.embedding_, theirs.embedding_, atol=1e-6)


@given(arrays(float, (7, 2), elements=st.integers(-9, 9)), st.sampled_from(["classical", "smacof"]))
def test_points_in_a_plane_are_recovered(rows, method):
    layout = MDS(2, method, "precomputed").fit_transform(cdist(rows, rows))
    np.testing.assert_allclose(pdist(layout), pdist(rows), atol=1e-6)


@pytest.mark.parametrize("components", [1, 2, 3])
def test_smacof_equals_scikit_learn(components):
    rows = np.random.default_rng(0).normal(size=(120, 5))
    settings = {"n_components": components, "init": "random", "n_init": 1, "random_state": 3, "eps": 1e-4}
    ours, theirs = MDS(method="smacof", **settings).fit(rows), manifold.MDS(**settings).fit(rows)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.stress_ == pytest.approx(theirs.stress_)
    np.testing.assert_allclose(ours.embedding_, theirs.embedding_, atol=1e-6)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("init", ["classical_mds", "random"])
def test_smacof_on_a_grid_at_any_scale(metric, init):
    grid = np.indices((8, 8)).reshape(2, -1).T
    small, large = (MDS(2, "smacof", metric, init=init).fit(grid * factor) for factor in (1e-3, 1e3))
    np.testing.assert_allclose(small.embedding_ * 1e3, large.embedding_ / 1e3, atol=1e-6)
    assert (np.diff(small.stress_history_) <= 0).all()
    assert (np.diff(large.stress_history_) <= 0).all()


def test_a_given_start_is_used_or_refused():
    rows, start = np.random.default_rng(0).normal(size=(2, 30, 2))
    expected = manifold.smacof(cdist(rows, rows), init=start, n_init=1, max_iter=3)[0]
    np.testing.assert_allclose(MDS(2, "smacof", max_iter=3).fit_transform(rows, init=start), expected)
    with pytest.raises(InputError, match="smacof"):
        MDS().fit(rows, init=start)


def test_repeated_eigenvalues_of_a_large_matrix():
    grid = np.indices((26, 26)).reshape(2, -1).T
    layout = MDS(metric="precomputed").fit_transform(squareform(pdist(grid)))
    np.testing.assert_allclose(layout, MDS().fit_transform(grid), atol=1e-7)
    np.testing.assert_allclose(pdist(layout), pdist(grid), atol=1e-7)


@pytest.mark.parametrize("method", ["classical", "smacof"])
def test_landmarks_place_the_rest(method):
    rows = np.random.default_rng(0).uniform(size=(300, 2))
    model = MDS(2, method, "precomputed", n_landmarks=40).fit(cdist(rows, rows))
    assert len(model.landmark_indices_) == 40
    np.testing.assert_allclose(pdist(model.embedding_), pdist(rows), atol=1e-3)


def test_many_samples_get_landmarks_only_if_they_need_a_matrix():
    rows = np.random.default_rng(0).normal(size=(10_001, 2))
    assert MDS().fit(rows).landmark_indices_ is None
    assert len(MDS(metric="manhattan").fit(rows).landmark_indices_) == 2000


def test_missing_dimensions_are_zero_with_a_warning():
    with pytest.warns(VoxlearnWarning, match="only 1 of the 3"):
        layout = MDS(3).fit_transform([[0, 0], [1, 1], [2, 2], [5, 5]])
    assert layout[:, 0].any()
    assert not layout[:, 1:].any()


@pytest.mark.parametrize(
    "setting", [{"method": "sammon"}, {"n_landmarks": 2}, {"n_components": 9}, {"eps": -1}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        MDS(**setting).fit(np.eye(5))


def test_normalized_stress_is_scikit_learns():
    rows = np.random.default_rng(0).normal(size=(40, 4))
    settings = {"init": "random", "n_init": 1, "max_iter": 20, "random_state": 0, "normalized_stress": True}
    expected = manifold.MDS(**settings).fit(rows).stress_
    assert MDS(method="smacof", **settings).fit(rows).stress_ == pytest.approx(expected)
