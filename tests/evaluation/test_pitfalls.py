import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import voxlearn as vl
from voxlearn.evaluation.shift import check_shift


def cohort(seed, count=300):
    """Features, of which the first drives the score. A third of the positives are marked `odd`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 6))).add_prefix("f")
    ill = rng.random(count) < 0.4
    table["f0"] += 2.5 * ill
    return table.assign(ill=ill, score=expit(2 * table.f0 - 2.5)), ill & (rng.random(count) < 1 / 3)


def test_a_planted_subclass_is_found_and_described():
    table, odd = cohort(0)
    table.loc[odd, "f3"] += 7
    table.loc[odd, "score"] /= 3
    table.loc[5, "score"] = np.nan
    result = vl.evaluate(table, target="ill")
    (found,) = result.subclasses
    assert found.rows == [row + 1 for row in np.flatnonzero(odd) if row != 5]
    assert found.marks.startswith("high 'f3'")
    assert any("hidden subclass" in warning for warning in result.warnings)


def test_clean_cohorts_raise_few_alarms():
    alarms = 0
    for seed in range(20):
        table, reference = (
            cohort(seed + offset, 200)[0].assign(site=np.arange(200) % 3) for offset in (0, 100)
        )
        table["score"] = expit(2.5 * table.f0 - 2.5**2 / 2 + np.log(0.4 / 0.6))  # the true probability
        alarms += len(vl.evaluate(table, target="ill", by="site", reference=reference).warnings)
    assert alarms <= 3  # under 5% of 80 checks


def test_a_failing_site_is_flagged_but_one_with_more_hard_cases_is_not():
    table, odd = cohort(0, 600)
    table["score"] = expit(2 * table.f0 - 5)  # misses half of the positives everywhere
    table["site"] = np.where(table.ill & (table.f1 > -0.5), "referral", "screening")
    assert not any(group.worse for group in vl.evaluate(table, target="ill", by="site").subgroups)
    table.loc[odd, ["site", "score"]] = "broken", 0.01
    result = vl.evaluate(table, target="ill", by="site")
    assert [group.value for group in result.subgroups if group.worse] == ["broken"]
    assert result.subgroups[0].metrics["sensitivity"].value == 0


def test_one_badly_predicted_patient_is_not_a_failing_subgroup():
    patient = np.arange(12).repeat(50)
    truth = np.random.default_rng(0).normal(size=600)
    table = pd.DataFrame(
        {"who": patient, "ward": patient == 11, "y": truth, "prediction": truth + patient / 10}
    )
    flagged = [
        vl.evaluate(table, target="y", by="ward", patient=name).subgroups[1].worse for name in ("none", "who")
    ]
    assert flagged == [True, False]


@pytest.mark.parametrize("site", ["hungarian", "switzerland", "va"])
def test_the_sites_of_uci_heart_are_told_apart(data, site):
    heart = pd.read_csv(data / "tables" / "uci_heart" / "uci_heart.csv")
    result = vl.evaluate(heart[heart.site == site], target="num", reference=heart[heart.site == "cleveland"])
    assert "chol" in result.shift.moved
    assert "'chol'" in result.warnings[0]


@pytest.mark.parametrize(
    ("change", "aspect"),
    [
        (lambda f: f + 0.6, "level"),
        (lambda f: f * 2, "spread"),
        (lambda f: f.mask(f.index % 4 == 0), "empty cells"),
    ],
)
def test_only_the_changed_feature_is_named(change, aspect):
    table, reference = cohort(1)[0].iloc[:, :6], cohort(2)[0].iloc[:, :6]
    shift = check_shift(table.assign(f2=change(table.f2)), reference)
    assert (shift.moved, shift.features[0]["differs_most_in"]) == (["f2"], aspect)


def test_copies_of_patients_are_no_evidence_of_shift():
    patients = np.arange(30).repeat(20)
    table, reference = (cohort(seed, 30)[0].iloc[patients, :6] for seed in (1, 2))
    assert check_shift(table, reference).differs
    assert not check_shift(table, reference, patients=patients, reference_patients=patients).differs
