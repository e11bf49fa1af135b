import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from voxlearn.algorithms.ranks.counting import draw_resamples
from voxlearn.algorithms.ranks.ranking import Ranking, SortedScores


def cases(count, decimals):
    rng = np.random.default_rng(count)
    positive = rng.random(count) < 0.5
    return positive, (rng.normal(size=count) + positive).round(decimals)


@pytest.mark.parametrize("decimals", [0, 6])
def test_area_over_several_blocks(decimals):
    positive, scores = cases(600_000, decimals)
    ranked = SortedScores.of(positive, scores.astype(np.float32))
    expected = roc_auc_score(positive, scores.astype(np.float32))
    assert ranked.roc_area() == pytest.approx(expected, abs=1e-12)
    assert ranked.outline().roc_area() == pytest.approx(expected, abs=1e-4)


def test_placements_equal_a_count_of_pairs():
    positive, scores = cases(60, 0)
    wins = (np.sign(scores[positive, None] - scores[~positive]) + 1) / 2
    placements = Ranking(positive, scores).placements()
    np.testing.assert_allclose(placements[positive], wins.mean(1))
    np.testing.assert_allclose(placements[~positive], wins.mean(0))


def test_resampled_areas_equal_those_of_the_repeated_rows():
    positive, scores = cases(90, 1)
    units, counts = np.arange(90) // 3, draw_resamples(30, 300, seed=0).T
    areas = Ranking(positive, scores).resampled_areas(units, counts)
    for resample in (0, 255, 256, 299):
        drawn = positive.repeat(counts[units, resample]), scores.repeat(counts[units, resample])
        assert areas[:, resample] == pytest.approx([roc_auc_score(*drawn), average_precision_score(*drawn)])
