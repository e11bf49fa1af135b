import numpy as np
import pytest
from scipy.stats import hypergeom, mannwhitneyu

from voxlearn.algorithms.ranks.two_samples import compare_samples, excess_p_value


@pytest.mark.parametrize(
    ("errors", "members", "shared"), [(10, 20, 4), (60, 50, 24), (6, 10, 2), (150, 40, 36)]
)
def test_the_tail_of_rare_errors_is_near_the_exact_one_or_cautious(errors, members, shared):
    values = (np.arange(200) < errors).astype(float)
    inside = np.roll(np.arange(200) < members, errors - shared)
    exact = hypergeom.sf(shared - 1, 200, errors, members)
    assert 0.9 * exact < excess_p_value([(values, inside)]) < 1.4 * exact


def test_on_ranks_it_is_the_rank_sum_test():
    ranks, inside = np.arange(40.0), np.isin(np.arange(40), [5, 18, 22, 27, 30, 31, 36, 39])
    exact = mannwhitneyu(ranks[inside], ranks[~inside], alternative="greater", method="exact").pvalue
    assert excess_p_value([(ranks, inside)]) == pytest.approx(exact, rel=0.05)


def test_a_changed_correlation_shows_only_in_the_joint_test():
    rng = np.random.default_rng(0)
    first = np.arange(300) < 150
    x = rng.normal(size=300)
    y = np.where(first, 0.8, -0.8) * x + 0.6 * rng.normal(size=300)
    difference = compare_samples(np.column_stack([x, y]), first, seed=0)
    assert difference.joint_p_value < 0.01
    assert difference.column_p_values.min() > 0.05
    assert difference.auc > 0.75
