import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import voxlearn as vl
from voxlearn.algorithms.survival.risk_sets import KaplanMeier
from voxlearn.metrics.intervals import student_quantile
from voxlearn.survival import CoxNet, CoxPH, SurvivalForest, c_index, follow_up, kaplan_meier, log_rank_test


@pytest.fixture(params=["gbsg2", "veteran", "lung", "rossi"])
def classic(data, request):
    """A table, its covariates and follow-up, and the answers of R's survival and glmnet."""
    folder = data / "survival" / "classic"
    table = pd.read_csv(folder / f"{request.param}.csv")
    answers = json.loads((folder / "expected.json").read_text())[request.param]
    return table, table[answers["covariates"]], follow_up(table["event"], table["time"]), answers


def simulated(rows=300, columns=5, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    times, ends = random.exponential(np.exp(-x[:, 0])), random.exponential(3, rows)
    return x, follow_up(times <= ends, np.minimum(times, ends))


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_cox_agrees_with_r(classic, ties):
    _, x, y, answers = classic
    model, expected = CoxPH(ties=ties).fit(x, y), answers[ties]
    assert_allclose(model.coef_, expected["coef"], rtol=1e-6)
    assert_allclose(model.summary()["error"], expected["se"], rtol=1e-6)
    assert_allclose([model.null_log_likelihood_, model.log_likelihood_], expected["loglik_null_and_fitted"])
    assert_allclose(model.predict_survival(x[:1], answers["times"])[0], expected["survival_of_row_1"], 1e-6)
    drifts = model.check_proportional_hazards(x, y)["chi_squared"]
    assert_allclose(drifts, expected["zph_chisq_each_then_global"], atol=1e-6)


def test_strata_agree_with_r(classic):
    table, _, y, answers = classic
    expected = answers["efron_stratified"]
    model = CoxPH().fit(table[list(expected["coef"])], y, strata=table[expected["by"]])
    assert_allclose(model.coef_, list(expected["coef"].values()), rtol=1e-6)


def test_concordance_agrees_with_r(classic):
    _, x, y, answers = classic
    risk, expected = CoxPH().fit(x, y).predict(x), answers["efron"]
    found = c_index(y, risk)
    assert found.value == pytest.approx(expected["harrell_c"], abs=1e-9)
    error = (found.high - found.low) / 2 / student_quantile(len(y) - 1)
    assert error == pytest.approx(expected["harrell_c_se"], rel=0.01)
    assert c_index(y, risk, uno=True).value == pytest.approx(expected["uno_c"], abs=1e-6)


def test_curves_and_log_rank_agree_with_r(classic):
    table, _, y, answers = classic
    test = log_rank_test(y, table[answers["logrank"]["by"]])
    assert_allclose([test.chi_squared, test.p_value], [answers["logrank"]["chisq"], answers["logrank"]["p"]])
    curve, expected = kaplan_meier(y).set_index("time").asof(answers["times"]), answers["kaplan_meier"]
    theirs = [expected[name] for name in ("survival", "greenwood_se", "lower_loglog", "upper_loglog")]
    assert_allclose(curve[["survival", "error", "low", "high"]].T, theirs)
    assert_allclose(KaplanMeier.of(y).median(), pd.to_numeric(expected["median_lower_upper"][0], "coerce"))


@pytest.mark.parametrize("share", [1, 0.5])
def test_elastic_net_agrees_with_glmnet(classic, share):
    _, x, y, answers = classic
    expected = answers["glmnet_breslow_standardised"][f"alpha_{share}"]
    model = CoxNet(l1_ratio=share, alphas=expected["lambda"]).fit(StandardScaler().fit_transform(x), y)
    assert_allclose(model.coef_.T, expected["coef"], atol=1e-3)


def test_a_wide_path_meets_the_conditions_of_an_optimum():
    x, y = simulated(60, 200)
    model = CoxNet(n_alphas=12, tol=1e-12).fit(x, y)
    assert not model.coef_[:, 0].round(12).any()
    at_risk = y["time"] >= y["time"][y["event"], None]
    for alpha, coefficients in zip(model.alphas_, model.coef_.T, strict=True):
        shares = at_risk * np.exp(x @ coefficients)
        gradient = (x[y["event"]] - shares @ x / shares.sum(1, keepdims=True)).sum(0) / len(x)
        pull, used = gradient - alpha / 2 * coefficients, coefficients != 0
        assert_allclose(pull[used], alpha / 2 * np.sign(coefficients[used]), atol=1e-5)
        assert (np.abs(pull[~used]) <= alpha / 2 + 1e-5).all()


def test_the_end_of_the_path_is_the_plain_model():
    x, y = simulated()
    plain = CoxPH(ties="breslow").fit(x, y).predict_survival(x, [0.5, 2])
    assert_allclose(CoxNet().fit(x, y).predict_survival(x, [0.5, 2]), plain, atol=2e-3)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_do_not_matter_to_cox(unit):
    x, y = simulated()
    units = np.array([unit, 1, 1, 1, 1])
    assert_allclose(CoxPH().fit(x * units, y).coef_ * units, CoxPH().fit(x, y).coef_)


def test_the_forest_finds_a_risk_that_is_not_linear():
    x, y = simulated(2000)
    seen = np.column_stack([np.exp(x[:, 0]) * np.sign(x[:, 1]), x[:, 2:]])
    forest = SurvivalForest(random_state=0).fit(seen[:1000], y[:1000])
    assert forest.score(seen[1000:], y[1000:]) > c_index(y[1000:], x[1000:, 0]).value - 0.025
    assert CoxPH().fit(seen[:1000], y[:1000]).score(seen[1000:], y[1000:]) < 0.56
    truth = np.exp(-np.outer(np.exp(x[1000:, 0]), [0.3, 1]))
    error = np.abs(forest.predict_survival(seen[1000:], [0.3, 1]) - truth).mean()
    assert error < np.abs(truth - truth.mean(0)).mean() / 2


def test_the_forest_is_the_same_on_any_number_of_threads():
    x, y = simulated(2000)
    with vl.use_threads(1):
        alone = SurvivalForest(random_state=1).fit(x, y).predict(x)
    assert_array_equal(SurvivalForest(random_state=1).fit(x, y).predict(x), alone)


@pytest.mark.parametrize("model", [CoxPH(), CoxNet(n_alphas=5), SurvivalForest(20, random_state=0)])
def test_estimators_work_in_pipelines_with_any_field_names(model):
    x, y = simulated()
    y = y.astype([("died", bool), ("days", "f4")])
    assert cross_val_score(make_pipeline(StandardScaler(), model), x, y, cv=3).mean() > 0.68


def test_what_cannot_be_fitted_is_refused():
    x, y = simulated(50)
    with pytest.raises(vl.InputError, match="structured array"):
        CoxPH().fit(x, y["time"])
    with pytest.raises(vl.InputError, match="1 or 0"):
        follow_up([1, 2], [3, 4])
    with pytest.raises(vl.InputError, match="no event"):
        SurvivalForest().fit(x, follow_up(np.zeros(50), y["time"]))
    with pytest.raises(vl.InputError, match="combination of others"):
        CoxPH().fit(np.column_stack([x, x[:, 0] + x[:, 1]]), y)
    with pytest.raises(vl.InputError, match="strata"):
        CoxPH().fit(x, y, strata=x[:, 1] > 0).predict_survival(x, 1)
    with pytest.warns(ConvergenceWarning, match="without end"):
        CoxPH().fit(-y["time"].argsort().argsort()[:, None], y)
