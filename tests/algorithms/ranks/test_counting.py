import numpy as np
import pytest

from voxlearn import LimitError
from voxlearn.algorithms.ranks.counting import count_pairs, draw_resamples


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [([0, 1], bool), ([3, 4, 9], "uint8"), ([-100, 0, 27], "int8"), ([0, 255], "uint8"), ([1, 2], "float32"),
     ([5, 100, 200], "int64"), ([2**53, 2**53 + 1], "int64"), ([0.5, 1], "float64")],
)  # fmt: skip
def test_pairs_are_counted_across_blocks_that_hold_different_labels(labels, dtype):
    rng = np.random.default_rng(0)
    first = np.sort(rng.choice(labels, 600_000)).astype(dtype)
    second = np.roll(first, 1000)
    found, counts = count_pairs(first, second)
    assert found.tolist() == labels
    assert counts.tolist() == [[np.sum((first == a) & (second == b)) for b in labels] for a in labels]


def test_too_many_labels_are_refused():
    with pytest.raises(LimitError, match="5,000 different labels"):
        count_pairs(np.arange(5000), np.arange(5000))


def test_resamples_are_multinomial():
    counts = draw_resamples(7, 20_000, seed=1)
    assert (counts.sum(1) == 7).all()
    np.testing.assert_allclose(counts.mean(0), 1, atol=0.03)
    np.testing.assert_allclose(np.cov(counts.T), np.eye(7) - 1 / 7, atol=0.04)
