import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import voxlearn as vl
from voxlearn.cli.main import main
from voxlearn.io.vxl import read_container, write_container
from voxlearn.survival import c_index, follow_up

QUICK = {"target": "months", "event": "died", "folds": 3, "repeats": 1}


def cohort(rows=300, seed=0, effect=0.8):
    """The true survival at t months is exp(-t / 40 * exp(effect * marker))."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 3)), columns=["marker", "b", "c"])
    times, ends = random.exponential(40 * np.exp(-effect * table["marker"])), random.uniform(5, 100, rows)
    return table.assign(months=np.minimum(times, ends), died=(times <= ends).astype(int))


@pytest.fixture(scope="module")
def study():
    return vl.train(cohort(1200), horizon=24, test=cohort(seed=1), **QUICK)


def test_the_estimate_and_the_predicted_survival_are_near_the_truth(study, tmp_path):
    new = cohort(2000, seed=2)
    best = c_index(follow_up(new["died"], new["months"]), new["marker"]).value
    for metrics in (study.metrics, study.holdout.metrics):
        assert metrics["c_index"].low < best < metrics["c_index"].high
        assert metrics["observed_over_expected"].low < 1 < metrics["observed_over_expected"].high
    study.save(tmp_path / "m.vxl")
    for horizon in (24, 48):
        predicted = vl.predict(
            tmp_path / "m.vxl", new.drop(columns=["months", "died"]), horizon=horizon
        ).table
        truth = np.exp(-horizon / 40 * np.exp(0.8 * new["marker"]))
        assert np.abs(predicted[f"survival_at_{horizon}"] - truth).mean() < 0.06
    assert ((predicted["risk"] > study.model.outcome.cut) == (predicted["risk_group"] == "high")).all()
    with pytest.raises(vl.InputError, match="followed up to"):
        vl.predict(study.model, new, horizon=500)


def test_groups_are_cut_on_the_training_rows(study):
    sicker = cohort(seed=3).assign(marker=lambda table: table["marker"] + 1.5)
    assert (study.model.predict(sicker)["risk_group"] == "high").mean() > 0.8


def test_evaluating_the_written_predictions_gives_the_same_figures(study):
    again = vl.evaluate(study.predictions, target="months", event="died")
    assert_allclose(
        [each.value for each in again.metrics.values()], [e.value for e in study.metrics.values()]
    )
    assert again.summary()["log_rank"] == study.summary()["log_rank"]


def test_a_saved_model_is_validated_in_one_step(study):
    result = vl.evaluate_model(study.model, cohort(seed=1))
    assert result.metrics["c_index"].value == study.holdout.metrics["c_index"].value
    later = cohort(seed=1).assign(months=lambda table: 3 * table["months"])
    assert any("miscalibrated" in warning for warning in vl.evaluate_model(study.model, later).warnings)
    assert not any("miscalibrated" in warning for warning in result.warnings)


def test_a_patients_rows_stay_together_and_count_once():
    single = cohort(60, effect=0).assign(patient=range(60))
    table = pd.concat([single] * 4, ignore_index=True)
    table[["marker", "b", "c"]] += np.random.default_rng(0).normal(0, 0.2, (240, 3))
    for pooling in (None, "mean"):
        study = vl.train(table, per_patient=pooling, **QUICK)
        assert study.metrics["c_index"].low < 0.5 < study.metrics["c_index"].high
        assert study.predictions.groupby("patient")["fold"].nunique().max() == 1


def test_a_difference_between_sites_is_no_skill():
    table = cohort(360, effect=0).assign(site=np.repeat(list("ABCDEF"), 60))
    is_worse = table["site"] < "D"
    table.loc[is_worse, ["marker", "b", "c"]] += 2
    table.loc[is_worse, "months"] /= 5
    metrics = vl.train(table, target="months", event="died", site="site").metrics
    assert metrics["c_index"].low < 0.5 < metrics["c_index"].high < metrics["c_index_pooled"].value


def test_size_is_the_baseline_and_scores_are_compared():
    table = cohort().assign(volume=lambda table: np.exp(table["b"]))
    baseline = vl.train(table, **QUICK).evaluation.baseline
    assert baseline.metric == "c_index"
    assert baseline.p_value < 0.001
    result = vl.evaluate(table, target="months", event="died", score=["marker", "c"])
    y = follow_up(table["died"], table["months"])
    gap = c_index(y, table["marker"]).value - c_index(y, table["c"]).value
    assert result.comparisons["marker", "c"].difference.value == pytest.approx(gap)


@pytest.mark.parametrize("model", ["cox", "lasso", "coxnet", "forest"])
def test_each_model_learns(model):
    assert vl.train(cohort(), model=model, **QUICK).metrics["c_index"].low > 0.6


def test_hazards_that_cross_are_noticed():
    random = np.random.default_rng(0)
    risk = random.normal(size=400)
    table = pd.DataFrame({"t": random.weibull(np.exp(-risk / 2)), "e": 1, "risk": risk})
    assert any("not proportional" in text for text in vl.evaluate(table, target="t", event="e").warnings)
    assert not vl.evaluate(cohort(), target="months", event="died", score="marker").warnings


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"horizon": 500}, "nobody was followed"),
        ({}, {"horizon": -1}, "horizon="),
        ({}, {"event": None, "horizon": 12}, "event="),
        ({}, {"target": "died", "event": "months"}, "holds no times"),
        ({"months": lambda table: table["months"] - 10}, {}, "the time, 'months', is -"),
        ({"died": lambda table: table.index < 3}, {}, "at least 5"),
        ({"stay": lambda table: table["months"] * 30}, {}, "'stay' seems to be known only after"),
        ({"pfs_months": lambda table: table["b"].abs()}, {}, "only after follow-up"),
    ],
)
def test_what_cannot_be_learnt_is_refused(change, options, message):
    with pytest.raises(vl.InputError, match=message):
        vl.train(cohort(100).assign(**change), **QUICK | options)


@pytest.mark.parametrize("change", [{"baseline": None}, {"cut": None}, {"baseline": -np.ones((2, 3))}])
def test_a_damaged_file_is_refused(study, tmp_path, change):
    study.model.save(tmp_path / "m.vxl")
    document = read_container(tmp_path / "m.vxl")
    document["content"]["outcome"] |= change
    write_container(document, tmp_path / "m.vxl")
    with pytest.raises(vl.FileFormatError, match="damaged"):
        vl.load_model(tmp_path / "m.vxl")


def test_the_commands_write_json_and_reports(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cohort(120).to_csv("t.csv", index=False)
    truth = "--target months --event died --json --report r.html"
    for line in (
        f"train t.csv -o m.vxl --model cox --repeats 1 {truth}",
        f"evaluate t.csv --score marker {truth}",
    ):
        assert not main(line.split())
        assert json.loads(capsys.readouterr().out)["metrics"]["c_index"]["value"] > 0.6
        assert "Kaplan-Meier curves" in (tmp_path / "r.html").read_text("utf-8")
    assert not main(["predict", "m.vxl", "t.csv", "-o", "p.csv", "--horizon", "12", "--report", "p.html"])
    assert list(pd.read_csv("p.csv")) == ["row", "risk", "survival_at_12", "risk_group"]


def test_another_endpoint_is_found_by_the_times_that_it_shares():
    table, random = cohort(100), np.random.default_rng(1)
    relapse = random.exponential(40, 100)
    table["days_to_relapse"] = np.rint(30.4 * np.minimum(relapse, table["months"]))
    table["relapse"], table["earlier_relapse"] = relapse < table["months"], random.integers(2, size=100)
    with pytest.raises(vl.InputError, match=r"drop=\['days_to_relapse', 'relapse'\]"):
        vl.train(table, **QUICK)
    with pytest.raises(vl.InputError, match=r"drop=\['relapse'\]"):
        vl.train(table, drop="days_to_relapse", **QUICK)


def test_a_usual_dose_is_no_endpoint_although_most_follow_up_ends_together():
    random = np.random.default_rng(0)
    months = np.minimum(random.exponential(200, 300), random.uniform(59, 61, 300))
    table = pd.DataFrame({"dose": random.choice([70, 70, 70, 66], 300), "age": random.normal(65, 8, 300)})
    vl.train(table.assign(months=months, died=months < 59), model="cox", **QUICK)


def test_all_endpoints_of_a_public_cohort_are_named_at_once(data):
    clinical = pd.read_csv(data / "survival/hn1/HN_ClinicalData.csv")
    with pytest.raises(vl.InputError) as refusal:
        vl.train(data / "survival/hn1/table.csv", target="time", event="event", join=clinical, on="id")
    assert f"drop={list(clinical)[-10:]}" in str(refusal.value)


def test_predictions_are_summarised_by_risk_group(study):
    result = vl.predict(study.model, cohort(seed=2))
    high = result.table.query("risk_group == 'high'")
    assert result.overview()[0] == {
        "risk_group": "high",
        "cases": len(high),
        "median_risk": high["risk"].median(),
        "median_survival_at_24": high["survival_at_24"].median(),
    }
