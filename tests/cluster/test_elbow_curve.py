import numpy as np
import pytest

from voxlearn.algorithms.kmeans.elbow_rule import find_elbow
from voxlearn.cluster import KMeans, elbow


@pytest.mark.parametrize("name", ["a1", "a2", "s1", "s2", "s3", "r15", "unbalance", "hepta", "tetra"])
def test_finds_the_published_count(data, name):
    path = next((data / "tables" / "clustering_benchmarks").glob(f"*/{name}.data.gz"))
    count = int(np.loadtxt(path.with_name(f"{name}.labels0.gz")).max())
    assert elbow(np.loadtxt(path), 2 * count).n_clusters == count


@pytest.mark.parametrize(
    "curve", [np.arange(10, 0, -1), np.arange(9, -1, -1), np.ones(10), np.zeros(10), [5]]
)
def test_a_straight_or_flat_curve_has_none(curve):
    assert find_elbow(curve, 15) is None


@pytest.mark.parametrize(
    "rows",
    [
        np.ones((50, 2)),
        np.eye(20),
        np.arange(300.0)[:, None],
        np.random.default_rng(0).normal(size=(400, 3)),
        np.random.default_rng(0).random((400, 2)),
    ],
)
def test_shapeless_rows_have_no_elbow_but_a_curve(rows):
    found = elbow(rows, 10)
    assert found.n_clusters is None
    assert "No elbow" in found.notes[0]
    assert len(found.wcss) == 10
    assert found.wcss[0] == pytest.approx(rows.var(0).sum() * len(rows))


def test_repeated_rows_count_only_for_want_of_larger_groups():
    assert elbow(np.repeat(np.eye(4), 20, axis=0)).n_clusters == 4
    scores = np.random.default_rng(0).integers(3, size=(300, 2))
    assert elbow(np.vstack([scores, scores + 10])).n_clusters == 2


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_curve_is_that_of_k_means_in_any_unit(unit):
    rng = np.random.default_rng(0)
    rows = unit * (rng.normal(size=(40_000, 2)) + 9 * np.eye(3)[rng.integers(3, size=40_000), :2])
    found = elbow(rows, 6)
    assert found.n_clusters == 3
    assert found.wcss[2] == pytest.approx(KMeans(3).fit(rows).inertia_, rel=1e-4, abs=0)


def test_the_curve_keeps_its_digits_beside_a_far_row():
    rows = np.random.default_rng(0).normal(size=(300, 3))
    found = elbow(np.vstack([rows, [1e9] * 3]), 3)
    assert found.wcss[1] == pytest.approx(len(rows) * rows.var(0).sum())
