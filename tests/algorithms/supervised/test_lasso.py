import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import Lasso, LogisticRegression

from voxlearn.algorithms.supervised.lasso import lasso_path, logistic_lasso_path

PENALTIES = [0.1, 0.03, 0.01]


def correlated(rows, features, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features)) + random.normal(size=(rows, 1)) / 2
    return x, x[:, 0] + random.normal(size=rows), random.uniform(0.2, 3, rows)


@pytest.mark.parametrize(("rows", "features"), [(80, 5), (30, 90)])
def test_the_linear_path_equals_scikit_learns_fits(rows, features):
    x, y, _ = correlated(rows, features)
    for penalty, coefficients, intercepts in zip(PENALTIES, *lasso_path(x, y, PENALTIES), strict=True):
        peer = Lasso(penalty, tol=1e-10, max_iter=100_000).fit(x, y)
        np.testing.assert_allclose(x @ coefficients[0] + intercepts, peer.predict(x), atol=5e-3)


@pytest.mark.parametrize(("rows", "features", "classes"), [(80, 5, 2), (30, 60, 2), (60, 8, 3)])
def test_the_logistic_path_equals_scikit_learns_fits(rows, features, classes):
    x, quantity, weights = correlated(rows, features)
    y = quantity.argsort().argsort() * classes // rows
    path = logistic_lasso_path(x, y, weights, PENALTIES)
    for penalty, coefficients, intercepts in zip(PENALTIES, *path, strict=True):
        peer = LogisticRegression(
            C=1 / penalty / weights.sum(), l1_ratio=1, solver="saga", tol=1e-8, max_iter=20_000
        )
        expected = peer.fit(x, y, sample_weight=weights).predict_proba(x)
        np.testing.assert_allclose(softmax(x @ coefficients.T + intercepts, axis=1), expected, atol=5e-3)


@given(st.integers(6, 40), st.integers(1, 30), st.integers(2, 3), st.integers(0, 99))
def test_separable_classes_with_heavy_tails_are_separated(rows, features, classes, seed):
    x = np.tile(correlated(rows, features, seed)[0] ** 3, 2)
    y = x[:, 0].argsort().argsort() * classes // rows
    coefficients, intercepts = logistic_lasso_path(x / x.std(0), y, np.ones(rows), [0.1, 0.01, 0.001])
    chances = softmax(x / x.std(0) @ coefficients[-1].T + intercepts[-1], axis=1)
    assert -np.log(chances[np.arange(rows), y]).mean() < np.log(classes)
