import numpy as np
import pytest
from scipy import ndimage

from voxlearn.algorithms.volumes.class_moments import class_moments


@pytest.mark.parametrize("classes", [3, 5000])
def test_equal_to_scipy_whatever_lies_outside(classes):
    rng = np.random.default_rng(0)
    labels = np.zeros(700_000, np.int32)
    labels[1 : 4 * classes + 1] = np.arange(4 * classes) // 4 + 1
    values = np.where(labels > 0, rng.normal(1e6, 1, len(labels)), np.nan)
    moments, wanted = class_moments(values[None], labels, classes), np.arange(1, classes + 1)
    assert (moments.counts == 4).all()
    np.testing.assert_allclose(moments.means[:, 0], ndimage.mean(values, labels, wanted), rtol=1e-14)
    np.testing.assert_allclose(moments.deviations[:, 0], values[labels > 0].reshape(-1, 4).std(1), rtol=1e-8)
