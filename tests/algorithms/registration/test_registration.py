import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation
from sklearn.metrics import mutual_info_score

from voxlearn.algorithms.registration.deformable import Level, register_deformable
from voxlearn.algorithms.registration.linear_search import register_linear
from voxlearn.algorithms.registration.mutual_information import MutualInformation
from voxlearn.algorithms.registration.pyramid import Volume, transformed
from voxlearn.runtime.threads import use_threads

SOLID, PICTURE = (48, 56, 52), (1, 150, 170)


def blobs(shape, sigma=3, seed=0):
    """Smooth noise from 0 to 1 in a ball."""
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    radii = (np.moveaxis(np.indices(shape), 0, -1) + 0.5) / shape - 0.5
    values = (values - values.min()) / np.ptp(values) * (np.linalg.norm(radii, axis=-1) < 0.45)
    return Volume(values.astype(np.float32), np.diag([2, 2, 2, 1.0]))


def motion(degrees, shift, stretch=(1, 1, 1)):
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix() * stretch
    matrix[:3, 3] = shift
    return matrix


def test_information_is_scikit_learns():
    levels = np.random.default_rng(0).integers(0, 4, (30, 30, 30))
    classes = (levels + np.random.default_rng(1).integers(0, 2, levels.shape)).ravel()
    points = np.indices(levels.shape).reshape(3, -1).T
    measure = MutualInformation(points, classes, Volume(np.float32(levels / 3), np.eye(4)), bins=4)
    fits = measure.maximise(np.eye(4)[None], "rigid", reach=1, steps=0)
    assert fits.information[0] == pytest.approx(mutual_info_score(classes, levels.ravel()), rel=0.01)


@pytest.mark.parametrize(
    ("shape", "kind", "truth"),
    [
        (SOLID, "rigid", motion((25, -30, 20), (30, -35, 20))),
        (SOLID, "affine", motion((10, 5, -20), (5, 9, -12), (1.1, 0.92, 1.05))),
        (PICTURE, "rigid", motion((130, 0, 0), (0, 40, -25))),
        (PICTURE, "affine", motion((-20, 0, 0), (0, 10, 5), (1, 1.08, 0.95))),
    ],
)
def test_a_known_motion_is_found_in_another_contrast(shape, kind, truth):
    fixed = blobs(shape, sigma=max(shape) / 20)
    moving = Volume(1e9 * np.sin(4 * fixed.values), truth @ fixed.affine)
    fit = register_linear(fixed, moving, kind)
    points = fixed.positions(np.argwhere(fixed.values))
    errors = np.linalg.norm(transformed(fit.matrix, points) - transformed(truth, points), axis=1)
    assert errors.mean() < 0.3
    if kind == "rigid":
        np.testing.assert_allclose(fit.matrix[:3, :3] @ fit.matrix[:3, :3].T, np.eye(3), atol=1e-9)


def test_a_patient_who_lay_the_other_way_round_is_found():
    fixed, truth = blobs(SOLID), motion((0, 175, 0), (10, -5, 20))
    fit = register_linear(fixed, Volume(1 - fixed.values, truth @ fixed.affine))
    np.testing.assert_allclose(fit.matrix, truth, atol=0.3)


def test_a_small_part_is_found_far_from_the_centre():
    whole, truth = blobs((80, 80, 80)), motion((0, 0, 0), (60, -70, 50))
    part = Volume(whole.values[12:44, 36:68, 14:46], truth @ whole.affine @ motion((0, 0, 0), (12, 36, 14)))
    np.testing.assert_allclose(register_linear(whole, part).matrix, truth, atol=0.5)


def test_only_the_mask_counts():
    fixed = blobs(SOLID)
    values = fixed.values.copy()
    values[:, 22:] = np.roll(values, 4, axis=2)[:, 22:]  # the larger part moves
    inside = fixed.values > 0
    inside[:, 19:] = False
    assert register_linear(fixed, Volume(values, fixed.affine), inside=inside).shift < 0.3


def test_unrelated_images_share_little():
    one, other = (Volume(np.random.default_rng(seed).normal(size=SOLID), np.eye(4)) for seed in (0, 1))
    assert register_linear(one, other).information < 0.05


@pytest.mark.parametrize("shape", [SOLID, PICTURE])
def test_a_known_deformation_is_found_without_folding(shape):
    moving, indices = blobs(shape, sigma=2), np.indices(shape)
    truth = 2.5 * np.sin(indices[[1, 2, 1]] / 9)
    truth[0] *= shape[0] > 1
    fixed = Volume(ndimage.map_coordinates(moving.values, indices + truth, order=3), moving.affine)
    field = register_deformable(fixed, moving, np.eye(4), [Level(8, 30), Level(4, 30), Level(2, 20)])
    inside = ndimage.binary_erosion(fixed.values > 0.1, iterations=2, border_value=1)
    assert np.linalg.norm(field - truth, axis=0)[inside].mean() < 0.4
    axes = np.flatnonzero(np.array(shape) > 1).tolist()
    jacobians = np.array([np.gradient((indices + field)[axis], axis=axes) for axis in axes])
    assert np.linalg.det(np.moveaxis(jacobians, (0, 1), (-2, -1))).min() > 0


def test_threads_change_nothing():
    fixed, moving = blobs((70, 70, 70)), blobs((70, 70, 70), seed=1)
    results = []
    for threads in (1, 3):
        with use_threads(threads):
            matrix = register_linear(fixed, moving, "affine").matrix
            results.append(register_deformable(fixed, moving, matrix, [Level(2, 3)]).tobytes())
    assert results[0] == results[1]
