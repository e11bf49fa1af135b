import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxlearn import InputError
from voxlearn.metrics import choose_threshold


@given(st.integers(0, 2**32), st.sampled_from([0.1, 0.8, 1]))
def test_no_other_threshold_is_better(seed, required):
    rng = np.random.default_rng(seed)
    truth = np.arange(30) < 10
    score = (truth + rng.normal(size=30)).round(1)

    def merits(threshold):
        found, cleared = np.mean(score[truth] >= threshold), np.mean(score[~truth] < threshold)
        cost = 20 * (1 - cleared) + 7 * 10 * (1 - found)
        return [found + cleared, cleared - 2 * (found < required), found - 2 * (cleared < required), -cost]

    best = np.max([merits(threshold) for threshold in [*score, np.inf]], axis=0)
    for index, rule in enumerate(
        [{}, {"sensitivity": required}, {"specificity": required}, {"costs": (1, 7)}]
    ):
        assert merits(choose_threshold(truth, score, **rule))[index] == pytest.approx(best[index])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbouring_floats_are_parted(dtype):
    score = np.array([1, np.nextafter(dtype(1), dtype(2))], dtype)
    assert (score >= choose_threshold([0, 1], score)).tolist() == [False, True]


@pytest.mark.parametrize(
    "rule", [{"sensitivity": 90}, {"costs": (0, 1)}, {"sensitivity": 0.9, "specificity": 0.9}]
)
def test_bad_rules_are_refused(rule):
    with pytest.raises(InputError):
        choose_threshold([0, 1], [0, 1], **rule)
