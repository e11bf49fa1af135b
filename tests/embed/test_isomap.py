import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn import manifold
from sklearn.datasets import make_swiss_roll

from voxlearn.embed import Isomap
from voxlearn.runtime.errors import VoxlearnWarning


@pytest.mark.parametrize(("features", "metric"), [(3, "euclidean"), (3, "manhattan"), (30, "euclidean")])
def test_equal_to_scikit_learn(features, metric):
    old, new = np.split(np.random.default_rng(0).normal(size=(690, features)), [650])
    ours, theirs = (kind(n_neighbors=7, metric=metric).fit(old) for kind in (Isomap, manifold.Isomap))
    np.testing.assert_allclose(ours.dist_matrix_, theirs.dist_matrix_)
    np.testing.assert_allclose(ours.embedding_, theirs.embedding_, atol=1e-6)
    np.testing.assert_allclose(ours.transform(new), theirs.transform(new), atol=1e-6)


@pytest.mark.parametrize(("parts", "size"), [(2, 50), (4, 100)])
def test_separate_parts_are_joined_with_a_warning(parts, size):
    rows = np.random.default_rng(0).normal(size=(parts * size, 3))
    rows[:, 0] += 100 * (np.arange(len(rows)) % parts)
    with pytest.warns(VoxlearnWarning, match=f"{parts} separate parts"):
        paths = Isomap(n_neighbors=5).fit(rows).dist_matrix_
    assert (paths >= cdist(rows, rows) - 1e-9).all()
    assert paths.max() < 100 * parts
    assert np.count_nonzero(paths) == paths.size - len(paths)


def test_copies_share_a_place():
    rows = np.repeat(np.arange(10.0), 8)[:, None]
    layout = Isomap(n_components=1).fit_transform(rows)
    np.testing.assert_allclose(pdist(layout), pdist(rows), atol=1e-9)


def test_landmarks_unroll_a_swiss_roll_as_all_samples_do():
    rows = make_swiss_roll(1000, random_state=0)[0]
    exact, rough = (Isomap(n_neighbors=9, n_landmarks=count).fit(rows) for count in (None, 60))
    np.testing.assert_allclose(rough.dist_matrix_, exact.dist_matrix_[:, rough.landmark_indices_])
    assert np.corrcoef(pdist(exact.embedding_), pdist(rough.embedding_))[0, 1] > 0.999
    np.testing.assert_allclose(rough.transform(rows), rough.embedding_, atol=1e-8)
