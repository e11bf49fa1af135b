import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

from voxlearn.algorithms.volumes.distance_map import squared_distance_map


@pytest.mark.parametrize("shape", [(30, 70, 45), (1, 40, 33), (9, 1, 1)])
@pytest.mark.parametrize("share", [0, 0.002, 0.3])
def test_equal_to_scipy(shape, share):
    targets = np.random.default_rng(0).random(shape) < share
    targets[-1, 0, -1] = True
    spacing = (2.5, 0.7, 1.1)
    expected = distance_transform_edt(~targets, spacing) ** 2
    np.testing.assert_allclose(squared_distance_map(targets, spacing), expected, rtol=1e-12)
