"""Each stored predictor against the scikit-learn estimator that it stands for."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Lasso, LassoLars
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR

import voxlearn as vl
from voxlearn.runtime.errors import InputError
from voxlearn.training.learners import FitData, find_learners
from voxlearn.training.predictors import predictor_content, scores_of_each, stored_predictor

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.normal(size=(90, 4)), RANDOM.normal(size=(300, 4))
QUANTITY = X[:, 0] + X[:, 1] ** 2 / 2 + RANDOM.normal(size=90) / 2


def scores(name, setting, class_count):
    y = np.digitize(QUANTITY, [0, 1][: class_count - 1]) if class_count else QUANTITY
    (learner,) = find_learners([name], "classes" if class_count else "regression")
    (predictor,) = learner.fit(FitData(X, y, np.ones(len(y)), 0, True), [setting])
    content = predictor_content(predictor)
    return stored_predictor(content).scores(NEW), y


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    ("name", "setting", "peer"),
    [
        ("lda", {"shrinkage": 0.5}, LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.5)),
        ("bayes", {"var_smoothing": 0.1}, GaussianNB(var_smoothing=0.1)),
    ],
)
def test_probabilities(name, setting, peer, class_count):
    found, y = scores(name, setting, class_count)
    np.testing.assert_allclose(softmax(found, axis=1), peer.fit(X, y).predict_proba(NEW), atol=1e-9)


@pytest.mark.skipif("solver" not in QuadraticDiscriminantAnalysis().get_params(), reason="no peer before 1.8")
@pytest.mark.parametrize("class_count", [2, 3])
def test_quadratic_discriminants(class_count):
    peer = QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.5)
    test_probabilities("qda", {"shrinkage": 0.5}, peer, class_count)


@pytest.mark.parametrize(
    ("name", "setting", "peer"),
    [
        ("lasso", {"penalty": 0.05}, Lasso(0.05, tol=1e-3)),
        ("neighbours", {"neighbours": 5}, KNeighborsRegressor(5)),
        ("svm", {"gamma": 1, "C": 3}, SVR(gamma=0.25, C=3)),
    ],
)
def test_quantities(name, setting, peer):
    np.testing.assert_allclose(
        scores(name, setting, 0)[0][:, 0], peer.fit(X, QUANTITY).predict(NEW), atol=5e-3
    )


def test_neighbours_of_several_counts_take_every_tied_row():
    x, new = X.round(), NEW.round()
    (learner,) = find_learners(["neighbours"], "regression")
    fitted = learner.fit(FitData(x, QUANTITY, np.ones(len(x)), 0, False), learner.settings)
    distances = np.square(new[:, None] - x).sum(2)
    for predictor, found in zip(fitted, scores_of_each(fitted, new), strict=True):
        near = distances <= np.sort(distances)[:, [predictor.count - 1]]
        np.testing.assert_allclose(found[:, 0], near @ QUANTITY / near.sum(1), atol=1e-12)


def test_votes_of_neighbours():
    found, y = scores("neighbours", {"neighbours": 9}, 3)
    np.testing.assert_allclose(
        np.exp(found) - 0.02, KNeighborsClassifier(9).fit(X, y).predict_proba(NEW), atol=1e-12
    )


@pytest.mark.parametrize("class_count", [2, 3])
def test_margins_of_the_svm(class_count):
    found, y = scores("svm", {"gamma": 1, "C": 3}, class_count)
    expected = OneVsRestClassifier(SVC(gamma=0.25, C=3)).fit(X, y).decision_function(NEW)
    np.testing.assert_allclose(found[:, 1] - found[:, 0] if class_count == 2 else found, expected, atol=5e-3)


def test_the_forest_is_as_good_as_scikit_learns():
    found, y = scores("forest", {}, 2)
    expected = (
        RandomForestClassifier(200, min_samples_leaf=3, random_state=0).fit(X, y).predict_proba(NEW)[:, 1]
    )
    truth = NEW[:, 0] + NEW[:, 1] ** 2 / 2 > 0
    assert np.abs(np.exp(found[:, 1]) - 0.02 - expected).mean() < 0.04
    assert roc_auc_score(truth, found[:, 1]) > roc_auc_score(truth, expected) - 0.01


def test_a_forest_on_many_features_finds_steps_and_bends_as_scikit_learns_does():
    rows, features = 200, 400
    random = np.random.default_rng(0)
    x = random.normal(size=(rows + 500, features))
    y = 2 * (x[:, 0] > 0.5) + 2 * np.abs(x[:, 1]) + random.normal(0, 0.3, len(x))
    table = pd.DataFrame(x).add_prefix("f").assign(y=y)
    model = vl.train(table[:rows], target="y", model="forest", folds=2, repeats=1).model
    peer = RandomForestRegressor(100, max_features=1 / 3, min_samples_leaf=5, random_state=0)
    expected = peer.fit(x[:rows], y[:rows]).score(x[rows:], y[rows:])
    assert r2_score(y[rows:], model.predict(table[rows:])["prediction"]) > expected - 0.06


def test_a_final_lasso_on_a_wide_correlated_table_has_the_exact_coefficients():
    random = np.random.default_rng(0)
    x = random.normal(size=(60, 300)) + random.normal(size=(60, 1))
    y = x[:, :3].sum(1) / 3 + random.normal(size=60) / 3
    (learner,) = find_learners(["lasso"], "regression")
    (fitted,) = learner.fit(FitData(x, y, np.ones(60), 0, True), [{"penalty": 0.003}])
    np.testing.assert_allclose(fitted.coefficients[0], LassoLars(0.003).fit(x, y).coef_, atol=1e-3)


def test_a_model_for_the_other_task_is_refused_with_the_right_ones():
    with pytest.raises(InputError, match="linear, lasso"):
        find_learners(["lda"], "regression")
    with pytest.raises(InputError, match="classifier"):
        find_learners([SVR()], "classes")
