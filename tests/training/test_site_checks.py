"""Sites that differ in features and outcome must not flatter the headline, and size is the baseline."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import voxlearn as vl
from voxlearn.report.write import render

QUICK = {"target": "label", "model": "logistic", "scale": "zscore", "select": 999, "repeats": 1}


def six_sites(seed=0, effect=0.0):
    random = np.random.default_rng(seed)
    site = np.repeat(np.arange(6), 60)
    label = (random.random(360) < np.where(site < 3, 0.8, 0.2)).astype(int)
    table = pd.DataFrame(random.normal(size=(360, 5)) + 2 * (site[:, None] < 3)).add_prefix("f")
    return table.assign(f0=table["f0"] + effect * label, label=label, centre=np.array(list("abcdef"))[site])


@pytest.mark.parametrize("options", [{"site": "centre"}, {}])
def test_sites_without_a_signal_inside_give_chance(options):
    study = vl.train(six_sites(), **QUICK, **options)
    within = study.metrics["auc"]
    assert within.low < 0.5 < within.high < study.metrics["auc_pooled"].value
    assert study.sites.from_features > 0.25
    assert study.sites.outcome_from_site.value == pytest.approx(0.8, abs=0.06)
    assert "within sites" in study.headline()
    assert f"{within}. That figure compares only cases of the same site" in study.methods
    assert "outcome from the site alone" in render(study)
    again = vl.evaluate(study.predictions, target="label", score="score")
    assert again.metrics["auc"].value == pytest.approx(within.value)


def test_a_quantity_that_only_follows_the_site_has_no_r2_within_sites():
    table = six_sites()
    table["label"] = np.random.default_rng(1).normal(size=360) + 4 * (table["centre"] < "d")
    study = vl.train(table, **QUICK | {"model": "linear"})
    assert study.metrics["r2"].value < 0.05 < 0.5 < study.metrics["r2_pooled"].value
    assert any("better than chance" in message for message in study.warnings)


def test_the_auc_within_sites_counts_their_pairs_and_its_interval_covers():
    table = six_sites(effect=1)[20:].round(1)
    wins = [
        (one.f0 > other.f0) + (one.f0 == other.f0) / 2
        for one, other in permutations(table.itertuples(), 2)
        if one.centre == other.centre and one.label > other.label
    ]
    options = {"target": "label", "score": "f0", "features": "none", "patient": "none"}
    metrics = vl.evaluate(table, **options).metrics
    assert metrics["auc"].value == pytest.approx(np.mean(wins))
    assert metrics["auc_pooled"].value == pytest.approx(roc_auc_score(table["label"], table["f0"]))
    assert vl.evaluate(table, site="none", **options).metrics["auc"] == metrics["auc_pooled"]
    aucs = [vl.evaluate(six_sites(seed), **options).metrics["auc"] for seed in range(20)]
    assert sum(auc.low < 0.5 < auc.high for auc in aucs) >= 17


def test_size_alone_is_cross_validated_on_the_same_folds():
    table = six_sites(effect=2)[:180].drop(columns="centre")
    sized = table.rename(columns={"f0": "volume"})
    study, alone = vl.train(sized, **QUICK), vl.train(sized, **QUICK, features="volume")
    assert study.baseline.estimate.value == pytest.approx(alone.metrics["auc"].value, abs=0.005)
    assert study.baseline.gain.value == pytest.approx(
        study.metrics["auc"].value - study.baseline.estimate.value
    )
    assert study.baseline.gain.low < 0
    assert vl.train(table, **QUICK, size="f1").baseline.p_value < 0.001
    assert study.events_per_feature == (table["label"] == 0).sum() / 5
