import numpy as np
import pandas as pd
import pytest

from voxlearn.study.dataset.dataset import Dataset, Layout
from voxlearn.study.dataset.giveaways import find_giveaways
from voxlearn.study.dataset.scans import Measured
from voxlearn.study.dataset.selection import Selection, choose_inputs
from voxlearn.study.dataset.target import find_target

RANDOM = np.random.default_rng(0)
GRADE = np.arange(120) % 4
ILL = GRADE % 2
NOISE = RANDOM.normal(size=120)


def giveaways(target, **columns):
    table = pd.DataFrame({"target": target, **columns})
    inputs, _ = choose_inputs(table, Selection(), measured=(), taken=["target"])
    dataset = Dataset.of(
        Measured(table), Layout(find_target(table, "target", None, None), inputs, None, None, None)
    )
    return find_giveaways(dataset)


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
    ],
    ids=["copy", "noisy", "codes", "typos", "text", "missing", "gaps", "classes", "quantity"],
)
def test_the_target_is_known_in_disguise(target, column):
    assert giveaways(target, suspect=column, other=RANDOM.normal(size=120)) == ["suspect"]


def test_strong_features_and_chance_are_not_giveaways():
    assert not giveaways(ILL, marker=2.5 * ILL + NOISE, sex=np.arange(120) // 60)
    assert not giveaways(GRADE, tells_one_class=9 * (GRADE == 0) + NOISE)
    assert not giveaways(NOISE, related=NOISE + RANDOM.normal(size=120) / 3)
    assert not giveaways(ILL[:10], **{f"f{index}": RANDOM.normal(size=10) for index in range(500)})
