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
