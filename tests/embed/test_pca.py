import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition
from sklearn.utils.estimator_checks import check_estimator

from voxlearn.embed import PCA
from voxlearn.runtime.errors import InputError

ROWS = np.random.default_rng(0).normal(size=(400, 4)) * [4, 3, 2, 1]


def test_scikit_learn_checks():
    check_estimator(PCA(), on_skip=None)


@pytest.mark.parametrize("whiten", [False, True])
def test_equal_to_scikit_learn_and_placed_by_plain_arrays(whiten):
    expected, model = decomposition.PCA(2, whiten=whiten).fit_transform(ROWS), PCA(2, whiten=whiten)
    np.testing.assert_allclose(model.fit_transform(ROWS), expected)
    np.testing.assert_allclose(model.placement_.place(ROWS), expected)


def test_loadings_rebuild_the_covariance():
    loadings = PCA().fit(ROWS).loadings_
    np.testing.assert_allclose(loadings @ loadings.T, np.cov(ROWS.T))


def test_an_offset_changes_nothing():
    table = pd.DataFrame(ROWS + 1e9, columns=list("abcd"))
    model = PCA(2)
    np.testing.assert_allclose(model.fit_transform(table), PCA(2).fit_transform(ROWS), atol=1e-5)
    assert list(model.feature_names_in_) == list("abcd")


def test_too_many_components_are_an_input_error():
    with pytest.raises(InputError, match="n_components=5"):
        PCA(5).fit(ROWS)
