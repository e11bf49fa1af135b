"""Parameters that mean what they mean in scikit-learn."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import is_valid_linkage
from sklearn import cluster, manifold, mixture
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.neighbors import kneighbors_graph

from voxlearn import InputError
from voxlearn.cluster import DBSCAN, GaussianMixture, Hierarchical, MeanShift
from voxlearn.embed import MDS, Isomap

ROWS = np.random.default_rng(0).normal(size=(300, 3))
METRICS = [
    {"metric": "minkowski", "p": 1},
    {"metric": "minkowski", "p": 3},
    {"metric": "chebyshev"},
    {"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 2.0, 0.5])}},
]


@pytest.mark.parametrize("settings", [{}, {"algorithm": "brute"}, *METRICS])
@pytest.mark.parametrize("count", [200, 300])  # by tiles and by tree
def test_dbscan_with_zero_weights_and_any_metric(settings, count):
    weights = np.random.default_rng(1).integers(0, 3, count)
    ours, theirs = (
        kind(0.6, **settings).fit(ROWS[:count], sample_weight=weights) for kind in (DBSCAN, cluster.DBSCAN)
    )
    assert (weights[ours.core_sample_indices_] == 0).any()
    assert np.array_equal(ours.core_sample_indices_, theirs.core_sample_indices_)
    assert np.array_equal(ours.labels_, theirs.labels_)


@pytest.mark.parametrize("settings", [{"n_neighbors": None, "radius": 2.0}, *METRICS])
def test_isomap_with_a_radius_and_any_metric(settings):
    ours, theirs = (kind(**settings).fit(ROWS[:100]) for kind in (Isomap, manifold.Isomap))
    assert np.allclose(ours.dist_matrix_, theirs.dist_matrix_)
    assert np.allclose(abs(ours.transform(ROWS[100:120])), abs(theirs.transform(ROWS[100:120])))
    assert ours.reconstruction_error() == pytest.approx(theirs.reconstruction_error())


def test_mds_takes_dissimilarity_and_metric_params():
    matrix = pairwise_distances(ROWS[:40], metric="minkowski", p=3)
    expected = MDS(metric="precomputed").fit_transform(matrix)
    assert np.allclose(MDS(dissimilarity="precomputed", metric=True).fit_transform(matrix), expected)
    assert np.allclose(MDS(metric="minkowski", metric_params={"p": 3}).fit_transform(ROWS[:40]), expected)
    with pytest.raises(InputError, match="either metric or dissimilarity"):
        MDS(metric="cosine", dissimilarity="precomputed").fit(matrix)


@pytest.mark.parametrize(
    "settings",
    [
        {"connectivity": kneighbors_graph(ROWS, 6)},
        {"metric": "correlation", "linkage": "average"},
        {"metric": "chebyshev", "linkage": "single"},
    ],
)
def test_hierarchical_with_connectivity_and_any_metric(settings):
    kinds = Hierarchical, cluster.AgglomerativeClustering
    ours, theirs = (kind(5, compute_distances=True, **settings).fit(ROWS) for kind in kinds)
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert np.allclose(ours.distances_, theirs.distances_)
    assert is_valid_linkage(ours.linkage_matrix_)


def test_min_bin_freq_counts_the_rows_of_a_bin():
    thin = np.linspace(19.2, 20.8, 12)  # enough rows for a mode, but spread over three bins
    rows = np.concatenate([ROWS[:40, 0] / 9, 10 + ROWS[:40, 1] / 9, thin])[:, None]
    settings = {"bandwidth": 1, "bin_seeding": True, "min_bin_freq": 10}
    ours, theirs = MeanShift(**settings).fit(rows), cluster.MeanShift(**settings).fit(rows)
    assert np.allclose(ours.cluster_centers_, theirs.cluster_centers_)
    assert np.array_equal(ours.labels_, theirs.labels_)


def test_max_iter_alone_keeps_the_stopping_rule_of_scikit_learn():
    rows = load_iris().data
    assert GaussianMixture(8, max_iter=50).fit(rows).converged_
    for kind in GaussianMixture, mixture.GaussianMixture:
        with pytest.warns(ConvergenceWarning):
            kind(8, max_iter=2, random_state=0).fit(rows)
