import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import voxlearn as vl
from voxlearn.cluster import SOM
from voxlearn.report.som import som_plots

ALGORITHMS = ["batch", "online"]


def touch(one, other, topology):
    down, across = other[0] - one[0], other[1] - one[1]
    if topology == "rectangular" or down == 0:
        return max(abs(down), abs(across)) == 1
    return abs(down) == 1 and across in ((0, 1) if one[0] % 2 else (-1, 0))


def test_scikit_learn_checks():
    check_estimator(SOM((3, 3), n_clusters=2), on_skip=None)


@pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])
@pytest.mark.parametrize("shape", [(3, 8), (8, 3)])
def test_errors_and_u_matrix_equal_brute_force(shape, topology):
    rows = np.random.default_rng(0).normal(size=(500, 4))
    model = SOM(shape, topology=topology).fit(rows)
    places, distances = list(np.ndindex(shape)), cdist(rows, model.weights_.reshape(-1, 4))
    torn = [not touch(places[best], places[second], topology) for best, second in distances.argsort(1)[:, :2]]
    assert 0 < np.mean(torn) == pytest.approx(model.topographic_error(rows)) == model.topographic_error_
    assert model.quantization_error(rows) == pytest.approx(distances.min(1).mean())
    assert np.array_equal(model.labels_, distances.argmin(1))
    for place in places:
        around = [model.weights_[other] for other in places if touch(place, other, topology)]
        assert model.u_matrix_[place] == pytest.approx(cdist([model.weights_[place]], around).mean())


def test_a_batch_epoch_is_the_textbook_mean():
    rows = np.random.default_rng(0).normal(size=(400, 3))
    before, after = (SOM((3, 4), epochs, sigma=1, final_sigma=1).fit(rows) for epochs in (1, 2))
    places = np.array(list(np.ndindex(3, 4)))
    pulls = np.exp(-cdist(places, places[before.labels_], "sqeuclidean") / 2)
    assert after.weights_.reshape(-1, 3) == pytest.approx(pulls @ rows / pulls.sum(1, keepdims=True))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_square_is_covered_evenly_and_without_folds(algorithm):
    model = SOM((8, 8), algorithm=algorithm).fit(np.random.default_rng(0).random((5000, 2)) * [1.1, 1])
    assert model.topographic_error_ < 0.02
    assert model.quantization_error_ < 1.1 * 0.3826 * 1.05 / 8  # the mean distance to a square cell's centre


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_units_group_into_clusters_whatever_the_units_and_threads(algorithm):
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=40_000)
    rows = rng.normal(size=(len(truth), 5)) + 12 * np.eye(5)[truth]
    model = SOM((6, 6), 5, n_clusters=4, algorithm=algorithm)
    labels, weights = model.fit_predict(rows), model.weights_
    assert adjusted_rand_score(truth, labels) > 0.99
    with vl.use_threads(1):
        assert np.array_equal(model.fit(rows).weights_, weights)
    for scale in (1e-9, 1e9):
        assert np.array_equal(model.fit_predict(rows * scale), labels)


@given(
    rows=arrays(np.float32, st.tuples(st.integers(1, 12), st.integers(1, 4)), elements=st.integers(-5, 5)),
    shape=st.tuples(st.integers(1, 5), st.integers(1, 5)),
    algorithm=st.sampled_from(ALGORITHMS),
)
def test_any_rows_give_a_finite_map(rows, shape, algorithm):
    model = SOM(shape, algorithm=algorithm).fit(rows)
    assert np.isfinite(model.weights_).all()
    assert model.hits_.sum() == len(rows)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"shape": (0, 3)}, "rows and columns"),
        ({"shape": 5}, "rows and columns"),
        ({"shape": (1000, 1000)}, "at most"),
        ({"shape": ((1, 2), 3)}, "rows and columns"),
        ({"shape": np.array([65, 65], np.uint8)}, "at most"),
        ({"topology": "torus"}, "one of"),
        ({"shape": (1, 2), "n_clusters": 3}, "cannot make 3"),
    ],
)
def test_impossible_settings_are_refused(settings, words):
    with pytest.raises(vl.InputError, match=words):
        SOM(**settings).fit(np.eye(5))


def test_many_features_get_a_dozen_planes():
    model = SOM((3, 4), topology="hexagonal").fit(np.random.default_rng(0).normal(size=(50, 15)))
    assert "12 of 15" in som_plots(model.chart_, [f"feature {number}" for number in range(15)])[-1].caption


def test_wide_rows_far_from_zero_train_as_narrow_ones_do():
    rng = np.random.default_rng(0)
    narrow = rng.normal(size=(500, 3)) * [3, 2, 1]
    wide = np.pad(narrow, [(0, 0), (0, 97)]) + 1e6
    weights = rng.integers(3, size=500)
    expected, found = (SOM((4, 5)).fit(rows, sample_weight=weights).weights_ for rows in (narrow, wide))
    np.testing.assert_allclose(found[..., :3] - 1e6, expected, atol=1e-4)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_vanishing_neighbourhood_gives_a_finite_map(algorithm):
    rows = np.random.default_rng(0).normal(size=(200, 3))
    assert np.isfinite(SOM((3, 3), algorithm=algorithm, final_sigma=1e-200).fit(rows).weights_).all()
