import numpy as np
import pytest

from voxlearn.datasets.duplicates import duplicate_pairs, joined
from voxlearn.datasets.patient_rows import FeatureRows


def pairs_in(x):
    return duplicate_pairs(FeatureRows(x, np.arange(len(x)), np.full(len(x), ""), np.zeros(len(x))))


def groups(x):
    return joined(np.arange(len(x)), pairs_in(x))


@pytest.mark.parametrize(
    ("features", "copies", "jitter"), [(300, 3, 0.3), (300, 2, 0.01), (20, 8, 0.05), (5, 3, 0.001), (3, 2, 0)]
)
def test_copies_are_grouped_in_any_units(features, copies, jitter):
    random = np.random.default_rng(0)
    truth = np.repeat(np.arange(60), copies)
    x = random.normal(size=(60, features))[truth] + jitter * random.normal(size=(len(truth), features))
    assert np.array_equal(groups(x * 10.0 ** random.integers(-9, 9, features) + 1e-9), truth)


def test_one_copy_with_a_gap_is_found():
    x = np.random.default_rng(0).lognormal(size=(200, 30))
    x[150], x[150, 3] = x[7].round(2), np.nan
    assert {tuple(sorted(pair)) for pair in pairs_in(x).T.tolist()} == {(7, 150)}


@pytest.mark.parametrize("features", [1, 2, 5, 30, 300])
def test_unrelated_rows_are_seldom_joined(features):
    alarms = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        x = random.normal(size=(150, features)) + 4 * random.integers(2, size=(150, 1))
        alarms += bool(pairs_in(x).size)
    assert alarms <= 1


def test_rows_that_agree_in_a_few_ticks_are_not_copies():
    assert not pairs_in(np.random.default_rng(0).integers(3, size=(200, 6)) * 1.0).size
