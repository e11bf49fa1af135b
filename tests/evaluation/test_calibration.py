"""What reviewers ask of an evaluation: calibration, net benefit, comparators and the cohort."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import voxlearn as vl
from voxlearn.metrics import compare_aucs
from voxlearn.report.write import render


def risks(seed=0, slope=1.0, intercept=0.0):
    random = np.random.default_rng(seed)
    log_odds = random.normal(size=400)
    ill = random.random(400) < expit(slope * log_odds + intercept)
    return pd.DataFrame({"ill": ill.astype(int), "probability": expit(log_odds)})


def remarks(table):
    return [text for text in vl.evaluate(table, target="ill").warnings if "miscalibrated" in text]


def test_calibration_and_net_benefit_follow_their_definitions():
    table = risks(slope=0.5, intercept=1)
    ill, risk = table["ill"], table["probability"]
    result = vl.evaluate(table, target="ill")
    found = result.calibration["1"]
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(logit(table[["probability"]]), ill)
    assert found["slope"].value == pytest.approx(peer.coef_.item(), abs=1e-4)
    assert expit(logit(risk) + found["intercept"].value).sum() == pytest.approx(ill.sum())
    assert found["observed_over_expected"].value == pytest.approx(ill.sum() / risk.sum())
    point = next(row for row in result.summary()["decision_curve"] if row["threshold"] == 0.2)
    assert point["net_benefit"] == pytest.approx((ill - (1 - ill) / 4)[risk >= 0.2].sum() / 400)


def test_only_a_miscalibrated_model_is_called_so():
    assert "too low" in remarks(risks(intercept=2.6))[0]
    assert "too extreme" in remarks(risks(slope=0.3))[0]
    assert sum(len(remarks(risks(seed))) for seed in range(20)) <= 1


@pytest.mark.parametrize(
    "grades",
    [["3", "4a", "4B", "5"], ["BI-RADS 2", "BIRADS 4", "BI-RADS 4c", "5"], ["IB", "IIA", "III", "IV"],
     ["low", "moderate", "high", "very high"]],
)  # fmt: skip
def test_an_ordered_grade_is_a_comparator(grades):
    table = risks()
    places = np.digitize(table["probability"], [0.3, 0.5, 0.7])
    result = vl.evaluate(
        table.assign(reader=np.array(grades)[places]), target="ill", score=["probability", "reader"]
    )
    assert result.aucs["reader"].value == pytest.approx(roc_auc_score(table["ill"], places))


def test_words_without_an_order_are_refused():
    with pytest.raises(vl.InputError, match="reader"):
        vl.evaluate(risks().assign(reader=["round", "oval"] * 200), target="ill", score="reader")


def test_size_the_cohort_and_the_flow_of_cases():
    table = risks().assign(volume=np.random.default_rng(1).lognormal(size=400), sex=["f", "m"] * 200)
    table["volume"] += table["ill"] / 3
    table.loc[:9, "probability"] = np.nan
    result, kept = vl.evaluate(table, target="ill"), table[10:]
    delong = compare_aucs(kept["ill"], kept["probability"], kept["volume"])
    assert result.baseline.gain.value == pytest.approx(delong.difference.value)
    assert result.baseline.gain.high == pytest.approx(delong.difference.high, abs=1e-3)
    assert [row["rows"] for row in result.flow] == [400, 10, 390]
    women = next(row for row in result.cohort if row["characteristic"] == "sex = f")
    assert women["ill = 1"].startswith(f"{kept['ill'][kept['sex'] == 'f'].sum()} (")
    page = render(result)
    assert page.index("Size alone") < page.index("<h2>Metrics") < page.index("Scores of 0.5 or more")
