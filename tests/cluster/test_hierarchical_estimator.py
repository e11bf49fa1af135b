import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from voxlearn.algorithms.linkage.hierarchy import GEOMETRIC, LINKAGES, link_table
from voxlearn.algorithms.linkage.linkage_tree import agglomerate
from voxlearn.algorithms.pairwise.distances import space_of
from voxlearn.cluster import Hierarchical
from voxlearn.runtime.errors import InputError, LimitError, VoxlearnWarning

each_linkage = pytest.mark.parametrize("linkage", LINKAGES)


@each_linkage
@pytest.mark.parametrize(
    ("shape", "metric"),
    [
        ((60, 4), "euclidean"),
        ((2600, 3), "euclidean"),
        ((1400, 3), "manhattan"),
        ((1200, 9), "euclidean"),
        ((1400, 3), "cosine"),
        ((1100, 70), "euclidean"),
        ((1100, 3), "precomputed"),
    ],
)
def test_equal_to_scipy(linkage, shape, metric, monkeypatch):
    monkeypatch.setattr("voxlearn.algorithms.linkage.hierarchy._SMALL_TABLE", 1100)  # to reach the tree
    random = np.random.default_rng(shape[0])
    rows = random.normal(size=shape) + 6 * random.integers(3, size=(shape[0], 1))
    distances = pdist(rows, {"manhattan": "cityblock", "precomputed": "euclidean"}.get(metric, metric))
    model = Hierarchical(4, linkage, metric).fit(squareform(distances) if metric == "precomputed" else rows)
    np.testing.assert_allclose(model.linkage_matrix_, hierarchy.linkage(distances, linkage), atol=1e-10)


@pytest.mark.parametrize("linkage", ["single", "average", "complete", "ward"])
def test_ties_in_a_matrix_fall_as_in_scipy(linkage):
    distances = pdist(np.random.default_rng(0).integers(5, size=(1200, 4)), "cityblock")
    matrix = squareform(distances)
    matrix[matrix == 0] = -0.0  # as from -log(1)
    merges = Hierarchical(2, linkage, "precomputed").fit(matrix).linkage_matrix_
    np.testing.assert_allclose(merges, hierarchy.linkage(distances, linkage), rtol=1e-12)


@each_linkage
@pytest.mark.parametrize("shape", [(200, 3), (700, 3), (1300, 3), (400, 30)])
def test_repeated_rows_merge_at_scipys_heights(linkage, shape, monkeypatch):
    monkeypatch.setattr("voxlearn.algorithms.linkage.hierarchy._SMALL_TABLE", 1100)
    random = np.random.default_rng(0)
    rows = random.normal(size=shape)[random.integers(shape[0] // 3, size=shape[0])]
    ours, theirs = Hierarchical(2, linkage).fit(rows).linkage_matrix_, hierarchy.linkage(rows, linkage)
    np.testing.assert_allclose(hierarchy.cophenet(ours), hierarchy.cophenet(theirs), atol=1e-10)


@each_linkage
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_ties_among_few_rows_fall_as_in_scipy(linkage, metric):
    rows = np.random.default_rng(0).integers(4, size=(290, 3))
    merges = Hierarchical(2, linkage, metric).fit(rows).linkage_matrix_
    np.testing.assert_allclose(merges, hierarchy.linkage(pdist(rows, metric), linkage), rtol=1e-12)


@given(
    arrays(float, (14, 3), elements=st.integers(0, 2), fill=st.nothing()),
    st.sampled_from(["average", "complete", "centroid", "ward"]),
    st.booleans(),
)
def test_every_merge_among_ties_is_a_closest_pair(rows, linkage, on_table):
    def link(one, other):
        if linkage in GEOMETRIC:
            factor = 2 * len(one) * len(other) / (len(one) + len(other)) if linkage == "ward" else 1
            return np.sqrt(factor) * np.linalg.norm(one.mean(0) - other.mean(0))
        return (np.mean if linkage == "average" else np.max)(cdist(one, other))

    groups = np.arange(len(rows))
    on_table = on_table and linkage == "centroid"  # the others come unsorted from a table
    merges = (
        link_table(cdist(rows, rows), np.ones(14), linkage)
        if on_table
        else agglomerate(space_of(rows), linkage)
    )
    for one, other, height in zip(*merges, strict=True):
        members = {group: rows[groups == group] for group in set(groups)}
        closest = min(link(members[a], members[b]) for a in members for b in members if a < b)
        assert groups[one] != groups[other]
        assert [height, link(members[groups[one]], members[groups[other]])] == pytest.approx([closest] * 2)
        groups[groups == groups[other]] = groups[one]


@each_linkage
def test_cuts_give_the_exact_count_despite_ties_and_inversions(linkage):
    triangle = np.array([[0, 0], [2, 0], [1, 1.8]])
    lattice = np.tile(np.indices((7, 7, 7)).reshape(3, -1).T, (4, 1))
    for rows in (np.vstack([triangle, triangle + 50]), lattice, np.ones((1100, 3))):
        for count in range(1, 7) if len(rows) == 6 else [5]:
            model = Hierarchical(count, linkage).fit(rows)
            assert set(model.labels_) == set(range(count))
            assert hierarchy.is_valid_linkage(model.linkage_matrix_)


def test_a_cut_by_height_equals_scikit_learn():
    rows = np.random.default_rng(0).normal(size=(80, 2))
    ours = Hierarchical(None, distance_threshold=2.5).fit(rows)
    theirs = AgglomerativeClustering(None, distance_threshold=2.5).fit(rows)
    assert ours.n_clusters_ == theirs.n_clusters_ > 2
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1


def test_a_cut_by_height_stays_below_an_inversion():
    model = Hierarchical(None, "centroid", distance_threshold=1.9).fit([[0, 0], [2, 0], [1, 1.8]])
    assert model.distances_.tolist() == pytest.approx([2, 1.8])
    assert model.n_clusters_ == 3


@pytest.mark.parametrize("linkage", GEOMETRIC)
def test_only_a_matrix_that_is_not_euclidean_is_remarked_on(data, linkage):
    for name in ("eurodist", "countries"):
        with pytest.warns(VoxlearnWarning, match="not Euclidean"):
            Hierarchical(2, linkage, "precomputed").fit(
                pd.read_csv(data / f"tables/{name}/{name}.csv", index_col=0)
            )
    with warnings.catch_warnings(action="error"):
        rounded = squareform(pdist(np.random.default_rng(0).normal(size=(50, 4)))).round(2)
        Hierarchical(2, linkage, "precomputed").fit(rounded)


def test_refusals():
    with pytest.raises(InputError, match="either n_clusters"):
        Hierarchical(2, distance_threshold=1).fit(np.eye(3))
    with pytest.raises(InputError, match="single, complete, average, centroid, ward"):
        Hierarchical(2, "median").fit(np.eye(3))
    with pytest.raises(LimitError, match=r"GB.*PCA"):
        Hierarchical(2, "average").fit(np.zeros((500_000, 16), np.float32))
