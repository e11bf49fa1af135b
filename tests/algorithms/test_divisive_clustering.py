import numpy as np
import pytest

from voxlearn.algorithms.divisive_clustering import separated_clusters


def search(columns):
    clusters = separated_clusters(columns, np.ones(len(columns), bool))
    return [cluster.members for cluster in clusters if cluster.is_wide]


@pytest.mark.parametrize("law", ["normal", "uniform", "exponential", "lognormal", "standard_cauchy"])
def test_one_cloud_is_not_cut(law):
    assert search(getattr(np.random.default_rng(0), law)(size=(400, 6))) == []


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_cluster_that_no_single_column_shows(scale):
    columns, hidden = np.random.default_rng(0).normal(size=(200, 30)), np.arange(200) < 40
    columns[hidden] += 1.5
    assert any(np.array_equal(cluster, hidden) for cluster in search(columns * scale))


def test_the_middle_one_of_three_clusters_is_found_despite_a_stray_value():
    groups = np.arange(150) % 3
    columns = np.random.default_rng(0).normal(size=(150, 4))
    columns[:, 0] += np.array([0, 10, 30])[groups]
    columns[2, 0] = 1e6
    assert any(np.array_equal(cluster, groups == 1) for cluster in search(columns))
