from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from voxlearn.algorithms.forests import Forest
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.threads import use_threads


def fitted(rows=200, trees=40, classes=3, **settings):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 5))
    y = (x[:, 0] + random.normal(size=rows)).argsort().argsort() * classes // rows
    return RandomForestClassifier(trees, random_state=0, **settings).fit(x, y), x


@given(st.integers(2, 60), st.integers(1, 4), st.integers(1, 8), st.integers(1, 200))
def test_probabilities_equal_scikit_learns(rows, classes, leaf_size, count):
    peer, _ = fitted(rows, 3, classes, min_samples_leaf=leaf_size)
    new = np.random.default_rng(count).normal(size=(count, 5))
    np.testing.assert_allclose(
        Forest.from_trees(peer.estimators_).predict(new.T).T, peer.predict_proba(new), atol=1e-14
    )


def test_neighbouring_float32_values_fall_on_scikit_learns_sides():
    x = (np.arange(64, dtype=np.int32) + np.float32(1000).view(np.int32)).view(np.float32)[:, None]
    y = 1e9 + np.arange(64) % 7 * 1e3
    peer = RandomForestRegressor(5, random_state=0).fit(x, y)
    np.testing.assert_allclose(
        Forest.from_trees(peer.estimators_).predict(x.T)[0], peer.predict(x), rtol=1e-14
    )


def test_a_sample_gets_the_same_bytes_in_any_company_and_on_any_threads():
    forest = Forest.from_trees(fitted(min_samples_leaf=3)[0].estimators_)
    samples = np.random.default_rng(1).normal(size=(5, 40_000))
    with use_threads(1):
        serial = forest.predict(samples)
    with use_threads(3):
        assert np.array_equal(Forest(**asdict(forest)).predict(samples), serial)
    assert np.array_equal(forest.predict(samples[:, 777:780]), serial[:, 777:780])
    assert forest.predict(samples[:, :0]).shape == (3, 0)


def test_arrays_that_are_no_trees_are_refused():
    forest = Forest.from_trees(fitted(trees=2)[0].estimators_)
    looped = forest.children.copy()
    looped[1, 0] = 0
    for fault in ({"children": looped}, {"feature_count": 2}, {"leaves": forest.leaves[:-1]}):
        with pytest.raises(InputError, match="trees"):
            replace(forest, **fault)
    with pytest.raises(InputError, match="5 features"):
        forest.predict(np.zeros((4, 10)))
