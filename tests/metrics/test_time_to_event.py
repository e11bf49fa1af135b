import numpy as np
import pytest

from voxlearn.algorithms.survival.risk_sets import KaplanMeier, follow_up
from voxlearn.metrics.time_to_event import c_index, horizon_metrics, observed_risk


def sample(rows, seed):
    """The risks, the true times, and the times as censored."""
    random = np.random.default_rng(seed)
    risk = random.normal(size=rows)
    times, ends = random.exponential(np.exp(-risk)), random.exponential(1.5, rows)
    return risk, times, follow_up(times <= ends, np.minimum(times, ends))


def at_time_one(risk, y, copies=1):
    patients = np.tile(np.arange(len(y)), copies)
    risk, y = risk[patients], y[patients]
    metrics = horizon_metrics(y, risk, 1 - np.exp(-np.exp(risk)), 1, patients)
    return metrics | {"uno": c_index(y, risk, uno=True, horizon=1, patient=patients)}


def test_harrells_c_counts_every_pair_with_ties():
    risk, _, y = sample(80, 0)
    risk, y["time"] = risk.round(), y["time"].round(1)
    pairs = [
        (np.sign(own - other) + 1) / 2
        for (event, time), own in zip(y.tolist(), risk, strict=True)
        for (later_event, later), other in zip(y.tolist(), risk, strict=True)
        if event and (later > time or (later == time and not later_event))
    ]
    assert c_index(y, risk).value == pytest.approx(np.mean(pairs))


def test_the_observed_risk_is_kaplan_meiers_with_ties():
    _, _, y = sample(80, 0)
    y["time"] = y["time"].round(1)
    assert observed_risk(y, 1, np.arange(80)).value == pytest.approx(1 - KaplanMeier.of(y).at(1))


def test_intervals_hold_what_uncensored_times_would_give():
    risk, times, _ = sample(100_000, 0)
    truth = {name: each.value for name, each in at_time_one(risk, follow_up(times > 0, times)).items()}
    assert truth["brier"] == pytest.approx(np.mean(np.square((times <= 1) - 1 + np.exp(-np.exp(risk)))))
    assert [truth["calibration_slope"], truth["observed_over_expected"]] == pytest.approx([1, 1], abs=0.02)
    found = [at_time_one(*sample(200, seed)[::2]) for seed in range(1, 201)]
    for name, value in truth.items():
        assert np.mean([each[name].low <= value <= each[name].high for each in found]) >= 0.91, name


def test_copies_of_a_patient_do_not_narrow_the_intervals():
    risk, _, y = sample(200, 0)
    for once, thrice in zip(at_time_one(risk, y).values(), at_time_one(risk, y, 3).values(), strict=True):
        assert thrice.high - thrice.low == pytest.approx(once.high - once.low, rel=0.03)


def test_what_cannot_be_measured_is_undefined():
    assert "outlasted" in c_index(follow_up([0, 0], [1, 2]), [1, 2]).reason
    risk, _, y = sample(50, 0)
    assert "nobody" in horizon_metrics(y, risk, None, 99, np.arange(50))["auc"].reason
