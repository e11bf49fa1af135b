import numpy as np
import pytest
from scipy import ndimage

from voxlearn.algorithms.volumes.depth import depth_below_surface


@pytest.mark.parametrize("shape", [(40, 31), (9, 14, 17), (12, 1, 20)])
@pytest.mark.parametrize("share", [0.3, 0.9, 0.99])
def test_equal_to_scipy(shape, share):
    random = np.random.default_rng(0)
    mask, spacing = np.asfortranarray(random.random(shape) < share), random.uniform(0.3, 4, len(shape))
    assert np.allclose(depth_below_surface(mask, spacing), ndimage.distance_transform_edt(mask, spacing))


def test_a_full_mask_has_no_surface():
    assert np.isinf(depth_below_surface(np.ones((3, 4), bool), np.ones(2))).all()
