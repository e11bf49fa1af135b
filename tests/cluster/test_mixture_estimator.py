import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn import mixture
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import voxlearn as vl
from voxlearn.algorithms.mixtures.gaussians import COVARIANCES
from voxlearn.algorithms.mixtures.mixture_search import choose_mixture, fit_mixture
from voxlearn.cluster import GaussianMixture

each_covariance = pytest.mark.parametrize("kind", COVARIANCES)


def slanted(count=600, channels=3):
    rows = make_blobs(count, channels, centers=3, cluster_std=[1, 2, 3], random_state=0)[0]
    return rows @ (np.eye(channels) + np.random.default_rng(0).normal(0, 0.3, (channels, channels)))


@each_covariance
def test_is_an_estimator(kind):
    check_estimator(GaussianMixture(2, covariance_type=kind), on_skip=None)


@each_covariance
@pytest.mark.parametrize(
    ("count", "channels", "error"),
    [(600, 3, 1e-8), (600, 20, 1e-6), (600, 30, 1e-6), (25_000, 3, 1e-4), (70_000, 1, 1e-4)],
)
@pytest.mark.filterwarnings("ignore:Best performing")
def test_explicit_settings_mean_scikit_learns_iterations(kind, count, channels, error):
    rows = slanted(count, channels)
    unit = {"full": [np.eye(channels)] * 3, "tied": np.eye(channels), "diag": np.ones((3, channels))}
    settings = {
        "n_components": 3, "covariance_type": kind, "tol": 1e-3, "max_iter": 6, "reg_covar": 0.01,
        "means_init": rows[:3], "weights_init": [0.2, 0.3, 0.5],
        "precisions_init": np.array(unit.get(kind, np.ones(3))) / 20,
    }  # fmt: skip
    ours, theirs = (make(**settings).fit(rows) for make in (GaussianMixture, mixture.GaussianMixture))
    for name in (
        "weights_",
        "means_",
        "covariances_",
        "precisions_",
        "precisions_cholesky_",
        "lower_bounds_",
    ):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=error, atol=error)
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
    for method in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        found, expected = (getattr(model, method)(rows[:300]) for model in (ours, theirs))
        np.testing.assert_allclose(found, expected, rtol=error, atol=10 * error)


def test_defaults_reach_the_published_fit_of_old_faithful(data):
    waiting = np.loadtxt(data / "tables" / "faithful" / "faithful.csv", delimiter=",", skiprows=1)[:, 1:]
    model = GaussianMixture(2, covariance_type="tied").fit(waiting)
    np.testing.assert_allclose(model.weights_, [0.3608494, 0.6391506], atol=1e-6)
    np.testing.assert_allclose(model.means_[:, 0], [54.613626, 80.090304], atol=2e-6)
    assert np.sqrt(model.covariances_[0, 0]) == pytest.approx(5.869091, abs=1e-6)
    assert model.score(waiting) * 272 == pytest.approx(-1034.001760, abs=1e-6)


def test_defaults_arrive_where_plain_em_creeps():
    rng = np.random.default_rng(0)
    rows = np.append(rng.normal(0, 1, 1500), rng.normal(1.7, 1, 1000))[:, None]
    model = GaussianMixture(2).fit(rows)
    patient = GaussianMixture(2, tol=1e-15, max_iter=20_000).fit(rows)
    np.testing.assert_allclose(model.means_, patient.means_, atol=1e-4)
    assert model.converged_
    assert model.n_iter_ < patient.n_iter_ / 10
    assert np.diff(model.lower_bounds_).min() > -1e-10


@pytest.mark.parametrize("seed", range(3))
def test_defaults_find_the_species_of_iris(seed):
    rows, species = load_iris(return_X_y=True)
    assert adjusted_rand_score(species, GaussianMixture(3, random_state=seed).fit_predict(rows)) > 0.9


@each_covariance
def test_weights_count_as_repeats(kind):
    rows, weights = slanted(), np.random.default_rng(0).integers(4, size=600)
    repeats = np.repeat(rows, weights, axis=0)
    weighted = GaussianMixture(3, covariance_type=kind).fit(rows, sample_weight=weights)
    repeated = GaussianMixture(3, covariance_type=kind).fit(repeats)
    np.testing.assert_allclose(weighted.covariances_, repeated.covariances_, rtol=1e-6)
    assert weighted.bic(rows, weights) == pytest.approx(repeated.bic(repeats))


@pytest.mark.parametrize(("repeats", "channels"), [(500, 1), (50_000, 1), (10_000, 2)])
def test_a_constant_class_in_float32(repeats, channels):
    noisy = np.random.default_rng(0).normal(50, 3, (repeats, channels))
    rows = np.vstack([np.full_like(noisy, 12001), noisy]).astype(np.float32)
    model = GaussianMixture(2).fit(rows)
    assert (np.linalg.eigvalsh(model.covariances_) > 0).all()
    assert np.isfinite(model.predict_proba(rows)).all()
    assert model.covariances_[0, 0, 0] == pytest.approx(noisy[:, 0].var(), rel=1e-4)
    np.testing.assert_array_equal(model.predict(rows), np.repeat([1, 0], repeats))


def test_no_class_shrinks_onto_a_spike_or_a_grey_level():
    rng = np.random.default_rng(0)
    tissue = rng.choice(4, 100_000, p=[0.01, 0.015, 0.575, 0.4])
    values = np.round(rng.normal(np.array([0, 20, 45, 62])[tissue], np.array([0, 6, 5, 4])[tissue]))
    model = GaussianMixture(3).fit(values[:, None])
    labels = model.predict(values[:, None])
    assert model.covariances_.min() > 1
    assert np.mean(labels[tissue > 1] == tissue[tissue > 1] - 1) > 0.96


@each_covariance
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter(kind, unit):
    rows = np.column_stack([slanted(), np.full(600, 0.1)])
    model = GaussianMixture(3, covariance_type=kind)
    np.testing.assert_array_equal(model.fit_predict(rows * unit), model.fit_predict(rows))


@each_covariance
def test_samples_follow_the_mixture(kind):
    model = GaussianMixture(3, covariance_type=kind).fit(slanted())
    rows, labels = model.sample(20_000)
    again = GaussianMixture(3, covariance_type=kind).fit(rows)
    np.testing.assert_allclose(np.bincount(labels) / 20_000, model.weights_, atol=0.02)
    np.testing.assert_allclose(again.covariances_, model.covariances_, atol=0.08 * model.covariances_.max())


def test_samples_do_not_depend_on_the_threads_of_blas():
    model, drawn = GaussianMixture(2).fit(slanted(1000, 201)), set()
    for threads in (1, 2):
        with threadpool_limits(threads):
            drawn.add(model.sample(3000)[0].tobytes())
    assert len(drawn) == 1


def test_warm_starts_continue():
    rows, stepwise = slanted(), GaussianMixture(3, max_iter=1, tol=0, warm_start=True, reg_covar=0)
    for _ in range(4):
        stepwise.fit(rows)
    at_once = GaussianMixture(3, max_iter=4, tol=0, reg_covar=0).fit(rows)
    np.testing.assert_allclose(stepwise.means_, at_once.means_)


@pytest.mark.filterwarnings("ignore:Best performing", "ignore:The mixture had not")
def test_single_warm_steps_converge_when_scikit_learns_do():
    rows = slanted()
    start = {"means_init": rows[:3], "weights_init": [0.2, 0.3, 0.5], "precisions_init": [np.eye(3)] * 3}
    ours, theirs = (
        make(3, max_iter=1, tol=1e-3, reg_covar=1e-6, warm_start=True, **start)
        for make in (GaussianMixture, mixture.GaussianMixture)
    )
    for _ in range(30):
        assert ours.fit(rows).converged_ == theirs.fit(rows).converged_
    assert ours.converged_


@pytest.mark.parametrize("units", [[1e-9, 1, 1e9], [1e9, 1, 1e-9], [1, 1e9, 1e-9]])
def test_a_warm_start_takes_columns_of_any_scales(units):
    rows, model = slanted() * units, GaussianMixture(3, warm_start=True)
    means = model.fit(rows).means_
    np.testing.assert_allclose(model.fit(rows).means_, means, rtol=1e-6)


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("weight", [0, 1])
def test_a_no_data_value_among_many_rows_leaves_the_other_components_alone(kind, weight):
    rows = slanted(12_000).astype(np.float32)
    clean = GaussianMixture(3, covariance_type=kind).fit(rows[1:])
    rows[0] = np.finfo(np.float32).min
    weights = np.append(weight, np.ones(11_999))
    model = GaussianMixture(3 + weight, covariance_type=kind).fit(rows, sample_weight=weights)
    np.testing.assert_allclose(model.means_[weight:], clean.means_, atol=1e-3)


def test_weights_that_sum_to_1_within_rounding_can_be_sampled():
    model = GaussianMixture(3, weights_init=[0.5000004, 0.5, 0], max_iter=0).fit(slanted())
    assert set(model.sample(100)[1]) == {0, 1}


@pytest.mark.parametrize("start", ["k-means++", "random", "random_from_data"])
def test_other_starts_reach_the_same_optimum(start):
    rows = slanted()
    model = GaussianMixture(3, init_params=start, n_init=5).fit(rows)
    assert model.score(rows) == pytest.approx(GaussianMixture(3).fit(rows).score(rows))


def test_bic_finds_the_number_of_components():
    rows = slanted()
    fit, criteria = choose_mixture(rows.T, 30)
    assert len(fit.mixture.weights) == 3
    assert criteria[3] == pytest.approx(
        mixture.GaussianMixture(3, tol=1e-8, random_state=0).fit(rows).bic(rows), abs=0.1
    )


def test_a_component_on_one_value_is_collapsed_but_a_constant_channel_is_not():
    rows = np.column_stack([slanted(), np.ones(600)])
    assert not fit_mixture(rows.T, 3).collapsed
    assert fit_mixture(np.vstack([rows, np.tile([90, 90, 90, 1], (20, 1))]).T, 4).collapsed


@given(
    arrays(float, st.tuples(st.integers(3, 20), st.integers(1, 4)), elements=st.integers(-3, 3)),
    st.sampled_from(COVARIANCES),
)
def test_any_rows_give_proper_posteriors(rows, kind):
    model = GaussianMixture(min(3, len(np.unique(rows, axis=0))), covariance_type=kind, n_init=2).fit(rows)
    posteriors = model.predict_proba(rows)
    np.testing.assert_allclose(posteriors.sum(1), 1)
    np.testing.assert_allclose(posteriors[np.arange(len(rows)), model.predict(rows)], posteriors.max(1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_components": 3}, "2 distinct values cannot make 3 components"),
        ({"covariance_type": "round"}, "full, tied, diag, spherical"),
        ({"reg_covar": 0}, "collapsed"),
        ({"weights_init": [0.5, 0.6]}, "sum to 1"),
        ({"precisions_init": [[[1]], [[-1]]]}, "positive definite"),
    ],
)
def test_refusals_name_the_cause(settings, message):
    with pytest.raises(vl.InputError, match=message):
        GaussianMixture(**{"n_components": 2, **settings}).fit([[50], [120], [50], [120]])


def test_sparse_rows_are_refused():
    with pytest.raises(vl.InputError, match="toarray"):
        GaussianMixture().fit(sparse.eye_array(5))


@pytest.mark.parametrize("weight", [1e-60, 1e60])
def test_the_scale_of_the_weights_does_not_matter(weight):
    rows = slanted(12_000)
    weighted = GaussianMixture(3).fit(rows, sample_weight=weight)
    np.testing.assert_allclose(weighted.means_, GaussianMixture(3).fit(rows).means_, atol=1e-4)


@each_covariance
def test_attributes_set_by_hand_are_predicted_with(kind):
    rows, copy = slanted(), GaussianMixture(3, covariance_type=kind)
    fitted = mixture.GaussianMixture(3, covariance_type=kind, random_state=0).fit(rows)
    for name in ("weights_", "means_", "precisions_cholesky_"):
        setattr(copy, name, getattr(fitted, name))
    np.testing.assert_allclose(copy.score_samples(rows), fitted.score_samples(rows))


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_a_lower_cholesky_factor_set_by_hand_gives_the_same_density(kind):
    rows = slanted()
    model = GaussianMixture(3, covariance_type=kind).fit(rows)
    expected = model.score_samples(rows)
    model.precisions_cholesky_ = np.linalg.cholesky(model.precisions_)
    np.testing.assert_allclose(model.score_samples(rows), expected)


def test_wide_diagonal_classes_far_apart_keep_their_variances():
    near = np.random.default_rng(0).normal(size=(200, 30))
    model = GaussianMixture(2, covariance_type="diag").fit(np.vstack([near, near + 1e9]))
    np.testing.assert_allclose(model.covariances_, [near.var(0)] * 2, rtol=1e-6)
