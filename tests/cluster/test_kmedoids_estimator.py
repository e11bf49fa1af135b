from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from scipy.optimize import milp
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from voxlearn.cluster import KMedoids
from voxlearn.runtime.errors import InputError


@pytest.mark.parametrize(
    ("count", "medoids", "cost"),
    [(2, {"CUB", "USA"}, 38.84), (3, {"CUB", "USA", "ZAI"}, 30.08), (4, set(), 25.25)],
)
def test_countries(data, count, medoids, cost):
    table = pd.read_csv(data / "tables/countries/countries.csv", index_col=0)
    model = KMedoids(count, "precomputed").fit(table)
    assert model.inertia_ == pytest.approx(cost)
    assert medoids <= set(table.index[model.medoid_indices_])
    if count == 3:
        groups = {" ".join(table.index[model.labels_ == label]) for label in range(3)}
        assert groups == {"CHI CUB USS YUG", "BEL EGY FRA ISR USA", "BRA IND ZAI"}


def test_published_optima_of_p_median_problems(data):
    folder, reached = data / "tables/orlib_pmed", 0
    for problem in pd.read_csv(folder / "pmedopt.csv").itertuples():
        lengths = np.zeros((problem.n, problem.n))
        for one, other, length in np.loadtxt(folder / f"{problem.instance}.txt", int, skiprows=1):
            lengths[one - 1, other - 1] = lengths[other - 1, one - 1] = length
        reached += KMedoids(problem.p, "precomputed").fit(shortest_path(lengths)).inertia_ == problem.optimum
    assert reached == 20


@pytest.mark.parametrize("seed", range(4))
def test_real_valued_matrices_reach_the_optimum_of_an_integer_programme(seed):
    size, count = 60, 9
    matrix = cdist(*[np.random.default_rng(seed).normal(size=(size, 8))] * 2)
    served, opened = (
        sparse.kron(sparse.eye(size), np.ones(size)),
        sparse.kron(np.ones((size, 1)), sparse.eye(size)),
    )
    is_medoid = np.r_[np.zeros(size**2), np.ones(size)]
    constraints = [
        (sparse.hstack([served, np.zeros((size, size))]), 1, 1),
        (sparse.hstack([sparse.eye(size**2), -opened]), -1, 0),
        (is_medoid, count, count),
    ]
    costs = np.r_[matrix.ravel(), np.zeros(size)]
    exact = milp(costs, integrality=is_medoid, constraints=constraints, options={"mip_rel_gap": 0})
    assert KMedoids(count, "precomputed").fit(matrix).inertia_ == pytest.approx(exact.fun)


def test_the_memory_order_of_a_large_matrix_does_not_matter():
    matrix = cdist(*[np.random.default_rng(0).random((2100, 2))] * 2)
    one, other = (KMedoids(25, "precomputed").fit(given) for given in (matrix, pd.DataFrame(matrix)))
    np.testing.assert_array_equal(one.medoid_indices_, other.medoid_indices_)


@given(arrays(float, (9, 2), elements=st.integers(-5, 5), fill=st.nothing()), st.integers(1, 4))
def test_small_problems_are_solved_exactly(rows, count):
    assume(len(np.unique(rows, axis=0)) >= count)
    matrix = cdist(rows, rows, "cityblock")
    best = min(matrix[:, medoids].min(1).sum() for medoids in combinations(range(9), count))
    assert KMedoids(count, "manhattan").fit(rows).inertia_ == best


@pytest.mark.parametrize("init", [None, [0, 1, 2, 3, 4]])
def test_no_swap_improves_a_large_problem(init):
    rows = np.random.default_rng(0).normal(size=(2100, 3))
    rows[-2:] += 500  # a subset is likely to miss these
    model, matrix = KMedoids(5, init=init).fit(rows), cdist(rows, rows)
    assert model.inertia_ == pytest.approx(matrix[model.medoid_indices_].min(0).sum())
    assert model.score(rows) == pytest.approx(-model.inertia_)
    for slot in range(5):
        without = matrix[np.delete(model.medoid_indices_, slot)].min(0)
        assert np.minimum(matrix, without).sum(1).min() >= model.inertia_ - 1e-6


@pytest.mark.parametrize("copies", [20, 500])
@pytest.mark.parametrize("features", [3, 40])
def test_repeated_rows(copies, features):
    rows = np.tile(np.random.default_rng(0).normal(size=(5, features)), (copies, 1))
    model = KMedoids(5).fit(rows)
    assert len(np.unique(model.cluster_centers_, axis=0)) == 5
    assert model.inertia_ == 0
    for init in (None, range(6)):
        with pytest.raises(InputError, match="5 distinct samples cannot make 6"):
            KMedoids(6, init=init).fit(rows)


@pytest.mark.parametrize("init", [[0, 0], [0, 9], [0], "build", [0.5, 1]])
def test_a_bad_start_is_refused(init):
    with pytest.raises(InputError, match="2 different row numbers from 0 to 3"):
        KMedoids(2, init=init).fit(np.eye(4))
