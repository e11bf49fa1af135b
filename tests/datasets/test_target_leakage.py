import numpy as np
import pandas as pd
import pytest

import voxlearn as vl
from voxlearn.datasets.dataset import Dataset, Schema
from voxlearn.datasets.feature_columns import ColumnOptions, choose_features
from voxlearn.datasets.measured_scans import MeasuredTable
from voxlearn.datasets.outcome_types import find_outcome
from voxlearn.datasets.target_leakage import find_leaks

RANDOM = np.random.default_rng(0)
GRADE = np.arange(120) % 4
ILL = GRADE % 2
NOISE = RANDOM.normal(size=120)
NONE = [], []


def leaks(target, **columns):
    table = pd.DataFrame({"target": target, **columns})
    inputs, _ = choose_features(table, ColumnOptions(), measured=(), taken=["target"])
    dataset = Dataset.of(MeasuredTable(table), Schema(find_outcome(table, "target", None, None), inputs))
    return find_leaks(dataset)


@pytest.mark.parametrize(
    ("target", "column"),
    [
        (ILL, ILL),
        (ILL, 5 - 3 * ILL + NOISE / 10),
        (ILL, GRADE),
        (ILL, np.where(np.arange(120) < 2, 1 - ILL, ILL)),
        (ILL, np.array(["cyst", "carcinoma", "fibroma", "sarcoma"])[GRADE]),
        (ILL, np.where(ILL, NOISE, np.nan)),
        (ILL, np.where(np.arange(120) % 5, ILL + NOISE / 10, np.nan)),
        (GRADE, GRADE + NOISE / 10),
        (NOISE, np.exp(NOISE).round(1)),
        (NOISE, np.where(np.abs(NOISE) > 0.4, -NOISE, np.nan)),
    ],
    ids=[
        "copy",
        "noisy",
        "codes",
        "typos",
        "text",
        "missing",
        "gaps",
        "classes",
        "quantity",
        "gappy quantity",
    ],
)
def test_the_target_is_known_in_disguise(target, column):
    assert leaks(target, suspect=column, other=RANDOM.normal(size=120)).whole == ["suspect"]


def test_strong_features_and_chance_are_not_leaks():
    assert leaks(ILL, marker=2.5 * ILL + NOISE, sex=np.arange(120) // 60) == NONE
    assert leaks(GRADE, tells_one_class=9 * (GRADE == 0) + NOISE) == NONE
    assert leaks(NOISE, related=NOISE + RANDOM.normal(size=120) / 3) == NONE
    assert leaks(ILL[:10], **{f"f{index}": RANDOM.normal(size=10) for index in range(500)}) == NONE


@pytest.mark.parametrize(
    ("target", "column"),
    [
        (ILL, np.where(GRADE == 0, "follow-up", "biopsy")),
        (ILL, np.where(GRADE == 1, 2.0, 1.0)),
        (ILL, np.where(GRADE == 1, NOISE, np.nan)),
    ],
    ids=["text", "codes", "missing"],
)
def test_a_column_that_settles_the_target_for_some_is_suspected(target, column):
    assert leaks(target, suspect=column, sex=np.arange(120) // 60) == ([], ["suspect"])


def test_how_a_lesion_was_confirmed_draws_a_warning_unless_allowed(data):
    table = pd.read_csv(
        data / "breast_ultrasound" / "cases.csv", usecols=["label", "verification", "spacing"]
    )
    settings = {"target": "label", "model": "logistic", "folds": 2, "repeats": 1}
    assert "'verification' may leak the target" in vl.train(table, **settings).warnings[0]
    assert "may leak" not in str(vl.train(table, allow="verification", **settings).warnings)


QUICK = {"target": "target", "model": "bayes", "scale": "zscore", "repeats": 1, "folds": 2}
CONTROLS_FIRST = (np.arange(120) + 30 * NOISE > 60).astype(int)


@pytest.mark.parametrize("numbers", [101 + np.arange(120), 20_000 + np.arange(120) ** 2])
def test_a_running_number_is_no_feature_if_it_tells_the_target(numbers):
    table = pd.DataFrame({"noise": RANDOM.normal(size=120), "Eingang": numbers})
    with pytest.raises(vl.InputError, match="'Eingang' seems to number the cases"):
        vl.train(table.assign(target=CONTROLS_FIRST), **QUICK)
    assert vl.train(table.assign(target=ILL), **QUICK).metrics


def test_dates_are_no_features_however_they_are_stored():
    days = pd.Series(pd.Timestamp("2015-01-01") + pd.to_timedelta(np.arange(120) // 20 * 99, "D"))
    table = pd.DataFrame({"noise": NOISE, "target": ILL, "Tag": days.dt.strftime("%d.%m.%Y")})
    table["scanned"] = days.dt.strftime("%Y%m%d").astype(int)
    table["scan_date"] = table["voxels"] = (days - pd.Timestamp("1899-12-30")).dt.days
    assert vl.train(table, **QUICK).model.schema.features.names == ["noise", "voxels"]
    assert "scanned" in vl.train(table, allow="scanned", **QUICK).model.schema.features.names


def test_a_code_for_missing_is_asked_about():
    table = pd.DataFrame({"age": np.where(np.arange(120) % 9, 60 + 9 * NOISE, 999), "target": ILL})
    with pytest.raises(vl.InputError, match="`missing='999'`"):
        vl.train(table, **QUICK)
    assert np.nanmax(vl.train(table, missing="999", **QUICK).dataset.samples.x) < 100
