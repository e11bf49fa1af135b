import numpy as np
import pytest
from scipy.stats import ttest_1samp
from sklearn import metrics as peer

from voxlearn.metrics import regression_metrics

RNG = np.random.default_rng(0)
TRUTH = RNG.normal(50, 8, 300)
PREDICTION = TRUTH + RNG.normal(1, 4, 300)


@pytest.mark.parametrize("weights", [None, RNG.random(300)])
def test_equals_scikit_learn(weights):
    found = regression_metrics(TRUTH, PREDICTION, sample_weight=weights)
    for name, expected in {
        "mae": peer.mean_absolute_error,
        "mse": peer.mean_squared_error,
        "rmse": peer.root_mean_squared_error,
        "mape": peer.mean_absolute_percentage_error,
        "r2": peer.r2_score,
    }.items():
        assert found[name].value == pytest.approx(expected(TRUTH, PREDICTION, sample_weight=weights))


def test_bland_altman_agrees_with_the_textbook_on_gaussian_errors():
    found, errors = regression_metrics(TRUTH, PREDICTION), PREDICTION - TRUTH
    assert (found["bias"].low, found["bias"].high) == pytest.approx(
        ttest_1samp(errors, 0).confidence_interval(), abs=0.05
    )
    upper = found["upper_agreement_limit"]
    assert upper.value == pytest.approx(errors.mean() + 1.96 * errors.std(ddof=1))
    assert upper.high - upper.low == pytest.approx(2 * 1.96 * errors.std() * np.sqrt(3 / 300), rel=0.2)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_no_hidden_units(scale):
    plain, scaled = (
        regression_metrics(TRUTH, PREDICTION),
        regression_metrics(TRUTH * scale, PREDICTION * scale),
    )
    for name, power in {"mae": 1, "mse": 2, "r2": 0, "mape": 0, "lower_agreement_limit": 1}.items():
        assert scaled[name].low / scale**power == pytest.approx(plain[name].low)


def test_undefined_figures_give_their_reason():
    found = regression_metrics([0, 0, 0], [1, 2, 3])
    assert np.isnan([found["mape"].value, found["r2"].value]).all()
    assert (found["mape"].reason, found["r2"].reason) == ("a true value is 0", "all true values are equal")


@pytest.mark.parametrize("count", [2, 3, 5, 12, 40])
@pytest.mark.parametrize("wrong", [0, 1, 2, 40])
def test_few_cases_and_mostly_exact_predictions_have_finite_intervals(count, wrong):
    truth = np.arange(1.0, count + 1)
    for figure in regression_metrics(truth, truth + (truth <= wrong)).values():
        assert -1e4 < figure.low <= figure.value <= figure.high < 1e4


def test_a_lone_error_may_have_been_bad_luck():
    truth = np.arange(1.0, 101)
    figures = regression_metrics(truth, truth + 50 * (truth == 1))
    mae = figures["mae"]
    assert figures["r2"].high == pytest.approx(1)
    assert (mae.low, mae.value) == (0, 0.5)
    assert mae.high >= 1.5
