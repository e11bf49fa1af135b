import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

from voxlearn.algorithms.volumes.depth import depth_below_surface, grown_labels


@pytest.mark.parametrize("shape", [(40, 31), (9, 14, 17), (12, 1, 20)])
@pytest.mark.parametrize("share", [0.3, 0.9, 0.99])
def test_equal_to_scipy(shape, share):
    random = np.random.default_rng(0)
    mask, spacing = np.asfortranarray(random.random(shape) < share), random.uniform(0.3, 4, len(shape))
    assert np.allclose(depth_below_surface(mask, spacing), ndimage.distance_transform_edt(mask, spacing))


def test_a_full_mask_has_no_surface():
    assert np.isinf(depth_below_surface(np.ones((3, 4), bool), np.ones(2))).all()


@pytest.mark.parametrize("shape", [(700, 401), (9, 14, 17)])
def test_labels_grow_to_the_nearest_voxels(shape):
    random = np.random.default_rng(0)
    labels = np.asfortranarray(random.integers(1, 50, shape) * (random.random(shape) < 0.01))
    spacing = random.uniform(0.5, 2, len(shape))
    tree = KDTree(np.argwhere(labels) * spacing)
    places = np.argwhere(np.ones(shape))[::7]
    distances = tree.query(places * spacing)[0]
    grown = grown_labels(labels, spacing, 3)[*places.T]
    assert np.array_equal(grown > 0, distances <= 3)
    for label in range(1, 50):
        own = KDTree(np.argwhere(labels == label) * spacing)
        assert np.allclose(own.query(places[grown == label] * spacing)[0], distances[grown == label])
