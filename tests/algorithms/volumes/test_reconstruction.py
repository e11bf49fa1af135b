import numpy as np
import pytest
from scipy import ndimage
from skimage.morphology import reconstruction

from voxlearn.algorithms.volumes.reconstruction import reconstruct


@pytest.mark.parametrize("shape", [(9, 14, 11), (1, 30, 20)])
@pytest.mark.parametrize("marked", [0, 0.02, 1])
def test_reconstruction_equals_that_of_scikit_image(shape, marked):
    rng = np.random.default_rng(0)
    values, marker = rng.random((2, *shape), np.float32)
    marker *= rng.random(shape) < marked
    faces = ndimage.generate_binary_structure(3, 1)
    expected = reconstruction(np.minimum(marker, values), values, footprint=faces)
    np.testing.assert_array_equal(reconstruct(marker, values), expected)
