import numpy as np
import pytest
from scipy import ndimage

from voxlearn.algorithms.volumes.boxes import with_margin
from voxlearn.algorithms.volumes.scale_space import MEASURES, ScaleSpace, Tile


def described(space, values, inside, box):
    """Measures by the voxels of `inside[box]`, at the first scale."""
    count = np.count_nonzero(inside[box])
    measures = np.empty((len(space.scales), len(MEASURES), count), np.float32)
    tile = Tile(space, with_margin(inside, box, space.margin), inside[box])
    tile.measure(with_margin((values * inside).astype(np.float32), box, space.margin), measures)
    return measures[0]


def test_a_quadratic_gives_its_own_derivatives_in_mm():
    spacing, scale = np.array([2, 1, 0.5]), 2.0
    hessian = np.array([[3, 1, -2], [1, -4, 0.5], [-2, 0.5, 1]]) / 100
    points = (np.indices((15, 25, 45)).T - [7, 12, 22]).reshape(45, 25, 15, 3) * spacing
    values = (np.einsum("...i,ij,...j", points, hessian, points) / 2).T
    box = (slice(6, 9), slice(10, 15), slice(18, 27))
    found = described(ScaleSpace([scale], spacing, values.shape), values, np.ones(values.shape, bool), box)

    slopes = np.linalg.norm(points.transpose(2, 1, 0, 3)[box] @ hessian, axis=-1).ravel()
    lowest, _, highest = np.linalg.eigvalsh(hessian) * scale**2
    np.testing.assert_allclose(found[2], slopes * scale, atol=1e-5)
    np.testing.assert_allclose(found[3:].T - [np.trace(hessian) * scale**2, highest, lowest], 0, atol=1e-4)


@pytest.mark.parametrize("shape", [(14, 20, 30), (1, 20, 30), (20, 30, 1)])
def test_mean_and_spread_are_scipys_over_the_mask_alone(shape):
    rng = np.random.default_rng(0)
    values, inside, spacing = rng.normal(size=shape), rng.random(shape) < 0.7, np.array([2, 1, 0.5])
    found = described(ScaleSpace([2], spacing, shape), values, inside, tuple(slice(0, n) for n in shape))

    weight, mean, square = (
        ndimage.gaussian_filter(values**power * inside, 2 / spacing, mode="constant", truncate=2.5)[inside]
        for power in range(3)
    )
    np.testing.assert_allclose(found[0], mean / weight, atol=1e-5)
    np.testing.assert_allclose(found[1], np.sqrt(square / weight - (mean / weight) ** 2), atol=1e-5)


def test_features_are_the_same_bytes_in_any_tile():
    values = np.random.default_rng(0).normal(size=(20, 30, 70))
    space, inside = ScaleSpace([3], [1.5, 1, 1], values.shape), np.ones(values.shape, bool)
    whole = described(space, values, inside, tuple(slice(0, n) for n in values.shape))
    box = (slice(3, 11), slice(17, 30), slice(31, 44))
    part = whole.reshape(-1, *values.shape)[(slice(None), *box)].reshape(len(MEASURES), -1)
    np.testing.assert_array_equal(described(space, values, inside, box), part)


@pytest.mark.parametrize("most", [10**6, 100])
def test_tiles_hold_each_wanted_voxel_once_and_skip_empty_space(most):
    wanted = np.zeros((100, 150, 250), bool)
    wanted[5:50, 10:80, 3] = wanted[99, 149, 249] = True
    covered = np.zeros(wanted.shape, np.uint8)
    for box in ScaleSpace([1], [1, 1, 1], wanted.shape).tiles(wanted, most):
        assert wanted[box].sum() <= most
        covered[box] += 1
    np.testing.assert_array_equal(covered, wanted)
