"""A saved model on another cohort: its scores, the shift, and sites that ComBat has not seen."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import voxlearn as vl
from voxlearn.evaluation.feature_summary import FeatureSummary
from voxlearn.preprocess import ComBat
from voxlearn.report.write import render

FIXTURES = Path(__file__).parents[1] / "models" / "fixtures"
QUICK = {"target": "label", "model": "logistic", "scale": "zscore", "select": 999, "repeats": 1}


def cohort(seed, rows=150, offsets=None):
    random = np.random.default_rng(seed)
    label, age = (random.random(rows) < 0.3).astype(int), random.normal(60, 10, rows)
    table = pd.DataFrame(random.normal(size=(rows, 6)) + age[:, None] / 20).add_prefix("f")
    table["f0"] += 2 * label
    if offsets:
        site = np.resize(list(offsets), rows)
        table = table.add([offsets[name] for name in site], axis=0).assign(site=site)
    return table.assign(age=age, label=label, patient=[f"s{seed}p{row}" for row in range(rows)])


@pytest.fixture(scope="module")
def model():
    return vl.train(cohort(0), **QUICK).model


def test_the_command_predicts_and_scores_at_the_models_threshold(command, model, tmp_path):
    new, saved, table = cohort(1), tmp_path / "m.vxl", tmp_path / "new.csv"
    new["f0"] -= 2
    model.save(saved)
    new.to_csv(table, index=False)
    result = json.loads(command("evaluate", saved, table, "--json", "--report", tmp_path / "r.html").out)
    predicted = model.predict(new)
    assert result["metrics"]["auc"]["value"] == pytest.approx(
        roc_auc_score(new["label"], predicted["probability_1"])
    )
    assert result["metrics"]["accuracy"]["value"] == pytest.approx(
        (predicted["prediction"] == new["label"]).mean()
    )
    assert result["threshold"]["value"] == model.outcome.threshold
    assert result["shift"]["moved"] == ["f0"]
    assert any("miscalibrated" in message for message in result["warnings"])
    assert "--threshold does not go" in command("evaluate", saved, table, "--threshold", "0.5").err


def test_like_cohorts_seldom_count_as_shifted_and_a_change_of_spread_does(model):
    samples = [model.schema.read(cohort(seed, 60 + seed % 2 * 90)) for seed in range(200)]
    pairs = zip(samples[::2], samples[1::2], strict=True)
    assert sum(FeatureSummary.of(old).shift(new, "abcdefg").differs for new, old in pairs) <= 8  # 4 are due
    new = cohort(1).assign(f3=lambda table: 3 + 4 * (table["f3"] - 3)).rename(columns={"label": "truth"})
    first = vl.evaluate_model(model, new, target="truth").shift.features[0]
    assert (first["feature"], first["moved"], first["differs_most_in"]) == ("f3", True, "spread")


def test_a_survival_model_is_miscalibrated_where_patients_live_longer():
    def followed(seed, scale):
        table = cohort(seed, 200)[["f0", "f1"]]
        times = scale * np.random.default_rng(seed).exponential(np.exp(3 - table["f0"]))
        return table.assign(years=times.clip(max=3), died=times < 3)

    model = vl.train(followed(0, 1), target="years", event="died", model="cox", repeats=1).model
    like, longer = (vl.evaluate_model(model, followed(1, scale), horizon=1) for scale in (1, 6))
    assert not any("miscalibrated" in message for message in like.warnings)
    assert any("the event are too high" in message for message in longer.warnings)


def test_a_model_without_a_summary_is_still_scored():
    new = pd.read_csv(FIXTURES / "trained_new.csv")
    old = vl.load_model(FIXTURES / "trained_default.vxl")
    result = vl.evaluate_model(old, new.assign(**{old.outcome.name: old.predict(new)["prediction"]}))
    assert result.metrics["accuracy"].value == 1
    assert result.shift is None


@pytest.mark.parametrize(
    ("test", "message"), [(cohort(1).drop(columns="label"), "label"), (cohort(0)[:9], "shares 9 patients")]
)
def test_a_hold_out_table_is_checked_before_anything_is_measured(monkeypatch, test, message):
    monkeypatch.setattr("voxlearn.training.train.measure_for_training", None)
    with pytest.raises(vl.InputError, match=message):
        vl.train(cohort(0), test=test, **QUICK)


def test_combat_in_the_folds_serves_a_new_site(tmp_path):
    table, new = cohort(0, offsets={"a": 0, "b": 8, "c": -5}), cohort(1, offsets={"d": 30})
    study = vl.train(table, site="site", harmonise="combat", protect="age", **QUICK)
    assert study.unharmonised.metrics == vl.train(table, site="site", **QUICK).metrics
    unshifted = vl.train(cohort(0, offsets=dict.fromkeys("abc", 0)), site="site", **QUICK)
    assert study.metrics["auc_pooled"].value == pytest.approx(unshifted.metrics["auc"].value, abs=0.02)
    assert "without ComBat" in render(study)
    study.model.save(tmp_path / "m.vxl")
    model, columns = vl.load_model(tmp_path / "m.vxl"), [*study.model.schema.features.names, "site"]
    peer = ComBat(covariates="age").fit(table[columns]).transform(new[columns])
    np.testing.assert_allclose(model.harmonising.apply(model.schema.read(new)), peer)
    assert abs(vl.evaluate_model(model, new).calibration["1"]["intercept"].value) < 0.7
    assert len(model.predict(table[:1])) == 1
    for rows, message in ((new[:5], "fewer of 'd'"), (new.drop(columns="site"), "every row's site")):
        with pytest.raises(vl.InputError, match=message):
            model.predict(rows)
    with pytest.raises(vl.InputError, match="never be protected"):
        vl.train(table, harmonise="combat", protect="label", **QUICK)
    with pytest.raises(vl.InputError, match="know the sites"):
        vl.train(cohort(0), harmonise="combat", **QUICK)


def test_a_stored_harmonised_model_gives_its_stored_predictions():
    model, new = vl.load_model(FIXTURES / "harmonised.vxl"), pd.read_csv(FIXTURES / "harmonised.csv")
    np.testing.assert_allclose(model.predict(new)["probability_1"], new["expected"], rtol=1e-7)
    assert vl.evaluate_model(model, new).shift.differs


def clinic(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"ml": random.lognormal(2, 0.5, 80), "sex": random.choice(["F", "M"], 80)})
    table["smoker"], table["months"] = random.integers(2, size=80), random.uniform(1, 60, 80)
    return table.assign(died=random.integers(2, size=80))


@pytest.fixture(scope="module")
def cox():
    return vl.train(clinic(0), target="months", event="died", model="cox", select=9, repeats=1, folds=2).model


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ml": lambda table: table["ml"] * 1000}, "'ml' seems to be in another unit"),
        ({"ml": lambda table: table["ml"] / 1000}, "'ml' seems to be in another unit"),
        ({"months": lambda table: table["months"] * 30}, "'months' seems to be in another unit"),
        ({"sex": lambda table: table["sex"].replace("F", "W")}, "'W', where the model learnt 'F', 'M'"),
        ({"smoker": lambda table: table["smoker"] + 1}, "'1', '2', where the model learnt '0', '1'"),
    ],
)
def test_other_units_and_codes_are_refused(cox, change, message):
    with pytest.raises(vl.InputError, match=message):
        vl.evaluate_model(cox, clinic(1).assign(**change))


def test_the_truth_may_have_another_name_and_coding(cox):
    table = clinic(1)
    expected = vl.evaluate_model(cox, table).metrics["c_index"]
    table["status"] = table.pop("died") + 1
    assert vl.evaluate_model(cox, table, event="status", positive="2").metrics["c_index"] == expected


def test_the_training_cases_are_recognised(cox):
    assert "was trained on" in " ".join(vl.evaluate_model(cox, clinic(0)[::-1]).warnings)
    assert "cases that the model" not in " ".join(vl.evaluate_model(cox, clinic(1)).warnings)
