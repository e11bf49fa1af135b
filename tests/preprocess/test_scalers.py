import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from voxlearn import InputError
from voxlearn.preprocess import SoftmaxScaler, make_scaler, scale

COLUMN = np.array([[1.0], [2], [3], [4], [15]])
Z = np.array([-4, -3, -2, -1, 10]) / np.sqrt(26)


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("zscore", Z),
        ("minmax", np.array([-7, -6, -5, -4, 7]) / 7),
        ("unit", np.array([0, 1, 2, 3, 14]) / 14),
        ("softmax", 1 / (1 + np.exp(-Z))),
        ("robust", [-1, -0.5, 0, 0.5, 6]),
    ],
)
@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_each_method_follows_its_formula_and_can_be_undone(method, expected, unit):
    scaled = scale(COLUMN * unit, method, (-1, 1))
    np.testing.assert_allclose(scaled[:, 0], expected, atol=1e-12)
    scaler = make_scaler(method, (-1, 1)).fit(COLUMN * unit)
    np.testing.assert_allclose(scaler.inverse_transform(scaled), COLUMN * unit)


def test_softmax_is_an_estimator():
    check_estimator(SoftmaxScaler(), on_skip=None)


def test_bad_settings_are_named():
    with pytest.raises(InputError, match="zscore, minmax"):
        make_scaler("log")
    with pytest.raises(InputError, match="low to high"):
        make_scaler("minmax", (1, 0))
    with pytest.raises(InputError, match="2D array"):
        scale([1, 2, 3])
