import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

from voxlearn.algorithms.linear_models import lasso_path, logistic_lasso_path, logistic_ridge_path, ridge_path

PENALTIES = [10, 0.1, 0.001]
LASSO_PENALTIES = [0.1, 0.03, 0.01]


def correlated(rows, features, seed):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, features)) + random.normal(size=(rows, 1)) + 3, random


@pytest.mark.parametrize(("rows", "features", "classes"), [(80, 5, 2), (30, 90, 2), (60, 8, 4), (24, 40, 3)])
def test_the_logistic_path_equals_scikit_learns_fits(rows, features, classes):
    x, random = correlated(rows, features, 0)
    y = (x[:, 0] + random.normal(size=rows)).argsort().argsort() * classes // rows
    weights = random.uniform(0.2, 3, rows)
    for penalty, coefficients, intercepts in zip(
        PENALTIES, *logistic_ridge_path(x, y, weights, PENALTIES), strict=True
    ):
        halves = (
            2 if classes == 2 else 1
        )  # scikit-learn penalises the difference of two classes, not each half
        peer = LogisticRegression(C=halves / penalty / weights.sum(), tol=1e-10, max_iter=10_000)
        expected = peer.fit(x, y, sample_weight=weights).predict_proba(x)
        np.testing.assert_allclose(softmax(x @ coefficients.T + intercepts, axis=1), expected, atol=1e-3)


@given(st.integers(3, 30), st.integers(1, 40), st.integers(0, 99))
def test_the_ridge_path_equals_scikit_learns_fits(rows, features, seed):
    x, random = correlated(rows, features, seed)
    y = x[:, 0] + random.normal(size=rows)
    for penalty, coefficients, intercepts in zip(PENALTIES, *ridge_path(x, y, PENALTIES), strict=True):
        peer = Ridge(alpha=penalty * rows).fit(x, y)
        np.testing.assert_allclose(
            np.append(coefficients, intercepts), np.append(peer.coef_, peer.intercept_), atol=1e-8
        )


@given(st.integers(4, 30), st.integers(1, 6), st.integers(0, 99))
def test_separable_classes_and_repeated_columns_stay_finite(rows, features, seed):
    x = np.tile(correlated(rows, features, seed)[0], 2)
    y = (x[:, 0] > np.median(x[:, 0])).astype(np.intp)
    (coefficients,), (intercepts,) = logistic_ridge_path(x, y, np.ones(rows), [1e-4])
    assert np.mean((x @ coefficients.T + intercepts).argmax(1) == y) >= 0.75
    np.testing.assert_allclose(coefficients[:, :features], coefficients[:, features:], atol=1e-6)


def with_target(rows, features, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features)) + random.normal(size=(rows, 1)) / 2
    return x, x[:, 0] + random.normal(size=rows), random.uniform(0.2, 3, rows)


@pytest.mark.parametrize(("rows", "features"), [(80, 5), (30, 90)])
def test_the_lasso_path_equals_scikit_learns_fits(rows, features):
    x, y, _ = with_target(rows, features)
    for penalty, coefficients, intercepts in zip(
        LASSO_PENALTIES, *lasso_path(x, y, LASSO_PENALTIES), strict=True
    ):
        peer = Lasso(penalty, tol=1e-10, max_iter=100_000).fit(x, y)
        np.testing.assert_allclose(x @ coefficients[0] + intercepts, peer.predict(x), atol=5e-3)


@pytest.mark.parametrize(("rows", "features", "classes"), [(80, 5, 2), (30, 60, 2), (60, 8, 3)])
def test_the_logistic_lasso_path_equals_scikit_learns_fits(rows, features, classes):
    x, quantity, weights = with_target(rows, features)
    y = quantity.argsort().argsort() * classes // rows
    path = logistic_lasso_path(x, y, weights, LASSO_PENALTIES)
    for penalty, coefficients, intercepts in zip(LASSO_PENALTIES, *path, strict=True):
        peer = LogisticRegression(
            C=1 / penalty / weights.sum(), l1_ratio=1, solver="saga", tol=1e-8, max_iter=20_000
        )
        expected = peer.fit(x, y, sample_weight=weights).predict_proba(x)
        np.testing.assert_allclose(softmax(x @ coefficients.T + intercepts, axis=1), expected, atol=5e-3)


@given(st.integers(6, 40), st.integers(1, 30), st.integers(2, 3), st.integers(0, 99))
def test_separable_classes_with_heavy_tails_are_separated(rows, features, classes, seed):
    x = np.tile(with_target(rows, features, seed)[0] ** 3, 2)
    y = x[:, 0].argsort().argsort() * classes // rows
    coefficients, intercepts = logistic_lasso_path(x / x.std(0), y, np.ones(rows), [0.1, 0.01, 0.001])
    chances = softmax(x / x.std(0) @ coefficients[-1].T + intercepts[-1], axis=1)
    assert -np.log(chances[np.arange(rows), y]).mean() < np.log(classes)


def test_a_far_outlier_does_not_overflow():
    x = np.r_[np.linspace(-1, 1, 40), 1e4][:, None]
    coefficients, intercepts = logistic_ridge_path(x, (x[:, 0] > 0).astype(np.intp), np.ones(41), PENALTIES)
    peer = LogisticRegression(C=2 / PENALTIES[-1] / 41, tol=1e-10, max_iter=10_000).fit(x, x[:, 0] > 0)
    np.testing.assert_allclose(
        softmax(x @ coefficients[-1].T + intercepts[-1], axis=1), peer.predict_proba(x), atol=1e-2
    )
