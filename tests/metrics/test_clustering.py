from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import metrics

from voxlearn.metrics import adjusted_rand, clustering_accuracy, silhouette
from voxlearn.metrics.clustering import matched_confusion, silhouette_samples, variation
from voxlearn.runtime.errors import InputError, VoxlearnWarning

label_pairs = st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 3)), min_size=1, max_size=30)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "precomputed"])
@pytest.mark.parametrize(("features", "clusters"), [(3, 2), (3, 500), (30, 9)])
def test_silhouettes_equal_scikit_learn(metric, features, clusters):
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(1100, features)), random.integers(-1, clusters - 1, 1100)
    rows = cdist(rows, rows) if metric == "precomputed" else rows
    expected = metrics.silhouette_samples(rows, labels, metric=metric)
    np.testing.assert_allclose(silhouette_samples(rows, labels, metric), expected, atol=1e-9)


def test_silhouette_with_clusters_that_end_with_a_strip_and_with_noise():
    rows, labels = np.random.default_rng(0).normal(size=(800, 3)), np.repeat([0, 1, -1], [256, 512, 32])
    assert silhouette(rows, labels, noise=-1) == pytest.approx(
        metrics.silhouette_score(rows[:768], labels[:768])
    )


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2]])
def test_an_undefined_silhouette_is_nan_with_the_reason(labels):
    with pytest.warns(VoxlearnWarning, match="at least 2 clusters"):
        assert np.isnan(silhouette(np.eye(3), labels))


@given(label_pairs)
def test_accuracy_is_the_best_of_all_matchings(pairs):
    truth, labels = np.array(pairs).T
    best = max(np.mean(np.array([*order, -9])[labels] == truth) for order in permutations(range(4)))
    assert clustering_accuracy(truth, labels) == pytest.approx(best)


@given(label_pairs)
def test_adjusted_rand_equals_scikit_learn(pairs):
    truth, labels = np.array(pairs).T
    assert adjusted_rand(truth, labels) == pytest.approx(metrics.adjusted_rand_score(truth, labels))


def test_adjusted_rand_does_not_overflow():
    truth = np.arange(400_000) % 2
    assert adjusted_rand(truth, np.arange(400_000) % 4) == pytest.approx(0.5, abs=1e-4)


def test_matched_confusion_puts_pairs_first_and_noise_last():
    table = matched_confusion(list("aaabbbb"), [5, 5, 1, 2, 2, -1, -1])
    assert table.classes.tolist() == ["a", "b"]
    assert table.clusters.tolist() == [5, 2, 1, -1]
    assert table.counts.tolist() == [[2, 0, 1, 0], [0, 2, 0, 2]]
    assert table.accuracy == 4 / 7


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_variation_by_hand(metric):
    rows = np.array([[0.0], [2], [9], [11], [13], [99]]) + 1e6
    sums = variation(cdist(rows, rows) if metric == "precomputed" else rows, [0, 0, 1, 1, 1, -1], metric)
    assert sums.sizes.tolist() == [2, 3]
    assert [*sums.within, *sums.between] == pytest.approx([2, 8, 72, 48])
    assert (sums.compactness, sums.separation) == pytest.approx((10, 120))
    assert np.isnan(variation(np.eye(2), [-1, -1]).compactness)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [([0, 1], "each of 3 samples"), ([0, 1, np.nan], "missing"), (["a", None, "b"], "missing")],
)
def test_bad_labels_are_named(labels, cause):
    with pytest.raises(InputError, match=cause):
        adjusted_rand([0, 1, 1], labels)
