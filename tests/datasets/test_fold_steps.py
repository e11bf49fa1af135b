from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import skew
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from voxlearn.algorithms.column_statistics import climb_ramps, column_quantiles, distinct_counts
from voxlearn.datasets.fold_steps import (
    FillAndRank,
    Standardise,
    Step,
    apply_steps,
    fit_steps,
    kept_columns,
    narrow_steps,
)
from voxlearn.datasets.patient_rows import FeatureRows


def rows_of(x):
    return FeatureRows(x, np.arange(len(x)), np.full(len(x), ""), np.zeros(len(x)))


def fitted(x, scaling):
    return fit_steps([partial(FillAndRank.fit, scaling=scaling), Standardise.fit], rows_of(x))[0]


def with_gaps(rows, seed):
    random = np.random.default_rng(seed)
    x = random.lognormal(size=(rows, 4))
    x[2:][random.random((rows - 2, 4)) < 0.2] = np.nan
    return x


@given(st.integers(3, 60), st.integers(0, 99))
def test_z_scores_equal_scikit_learns(rows, seed):
    old, new = with_gaps(rows, seed), with_gaps(9, seed + 1)
    peer = make_pipeline(SimpleImputer(strategy="median"), StandardScaler()).fit(old)
    np.testing.assert_allclose(
        apply_steps(fitted(old, "zscore"), rows_of(new)).x, peer.transform(new), atol=1e-9
    )
    levels = np.array([0, 0.3, 1])
    np.testing.assert_allclose(column_quantiles(old, levels), np.nanquantile(old, levels, axis=0))
    assert distinct_counts(old.round()).tolist() == pd.DataFrame(old.round()).nunique().tolist()


def test_ramps_interpolate_as_numpy_does_and_ties_take_the_middle():
    values = np.linspace(-1, 5, 25)
    np.testing.assert_allclose(
        climb_ramps(values[:, None], np.array([[0.0], [1], [4]]))[:, 0],
        np.interp(values, [0, 1, 4], [0, 1, 2]),
    )
    assert climb_ramps(np.array([[-1.0], [0], [1]]), np.zeros((5, 1)))[:, 0].tolist() == [0, 2, 4]


def test_ranks_make_skewed_features_normal_and_bound_outliers():
    x = np.random.default_rng(0).lognormal(sigma=2, size=(500, 3))
    steps = fitted(x, "rank")
    assert np.abs(skew(apply_steps(steps, rows_of(x)).x)).max() < 0.1
    assert apply_steps(steps, rows_of(np.full((1, 3), 1e30))).x.max() < 2.7


def test_columns_that_are_empty_or_constant_in_the_fold_are_left_out():
    x = np.column_stack([np.full(6, np.nan), 0.3 + np.arange(6) % 2 * 5e-17, np.arange(6) * 1e-20])
    for scaling in ("rank", "zscore"):
        assert kept_columns(fitted(x, scaling), 3).tolist() == [2]


class RunningSum(Step):
    """Mixes columns, so that none can be dropped before it."""

    def apply(self, rows):
        return rows.x.cumsum(1)


@pytest.mark.parametrize("mixing", [[], [lambda _: RunningSum()]])
def test_narrowed_steps_give_those_columns_of_the_whole(mixing):
    x, places = np.column_stack([np.ones(30), with_gaps(30, 0)]), np.array([1, 3])
    fits = [partial(FillAndRank.fit, scaling="rank"), *mixing, Standardise.fit]
    steps, whole = fit_steps(fits, rows_of(x))
    narrowed = narrow_steps(steps, places)
    assert np.array_equal(apply_steps(narrowed, rows_of(x)).x, whole.x[:, places])
    assert kept_columns(narrowed, 5).tolist() == [2, 4]
