import numpy as np
import pytest
from scipy import ndimage

from voxlearn.algorithms.registration.pyramid import Volume, smoothed


def noise(shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("shape", [(9, 11, 13), (1, 20, 7), (5, 2, 3), (4, 6, 1), (3, 1, 5), (2, 3, 6)])
def test_smoothing_is_scipys(shape):
    expected = ndimage.gaussian_filter(noise(shape), (1.2, 0.5, 1.4), mode="nearest", radius=3)
    np.testing.assert_allclose(smoothed(noise(shape), (1.2, 0.5, 1.4)), expected, atol=1e-6)


def test_a_wide_gaussian_has_nearly_its_width():
    spike = np.zeros((1, 1, 81))
    spike[..., 40] = 1
    assert np.sqrt(smoothed(spike, 6).ravel() @ np.arange(-40, 41) ** 2) == pytest.approx(6, rel=0.08)


def test_displaced_values_are_scipys():
    values, field = noise((8, 9, 10)), noise((3, 5, 6, 7))
    grid = np.array([[1.2, 0.2, 0, -1], [-0.2, 1.1, 0.1, 2], [0, 0.3, 1.5, 0.5], [0, 0, 0, 1]])
    places = np.tensordot(grid[:3, :3], np.indices((5, 6, 7)) + field, 1) + grid[:3, 3, None, None, None]
    expected = ndimage.map_coordinates(values, places, order=1, mode="nearest")
    volume = Volume(values, np.eye(4))
    np.testing.assert_allclose(volume.onto(grid, (5, 6, 7), field), expected, atol=1e-4)
    np.testing.assert_allclose(volume.at(places.reshape(3, -1).T), expected.ravel(), atol=1e-3)


def test_shrinking_keeps_values_in_place():
    affine = np.diag([0.5, 1, 3, 1.0])
    ramp = np.tensordot([0.5, 2, 9], np.indices((21, 14, 5)), 1)
    small = Volume(ramp, affine).shrunk(2)
    assert small.values.shape == (5, 7, 5)
    positions = small.positions(np.moveaxis(np.indices(small.values.shape), 0, -1))
    np.testing.assert_allclose(small.values, positions @ [1, 2, 3], atol=1e-4)
