import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

import voxlearn as vl
from voxlearn.images.resampling import resample

LPS = np.diag([-1.0, -1, 1, 1])
TURN = Rotation.from_euler("xz", [11, 23], degrees=True).as_matrix()
GRID = vl.Image(np.zeros((50, 47, 31)), nib.affines.from_matvec(TURN * [0.3, 0.4, 0.6], [0.3, -2.1, 1.2]))
SOURCE = vl.Image(np.random.default_rng(0).integers(0, 999, (11, 12, 8), np.int16), np.diag([1, 1.3, 2, 1]))
MOVE = nib.affines.from_matvec(Rotation.from_euler("y", 9, degrees=True).as_matrix() * 1.1, [1, 0.5, -2])


@pytest.mark.parametrize(
    ("interpolation", "method"),
    [("nearest", sitk.sitkNearestNeighbor), ("linear", sitk.sitkLinear), ("cubic", sitk.sitkBSpline)],
)
def test_a_world_transform_gives_what_simpleitk_gives(interpolation, method):
    in_lps = LPS @ MOVE @ LPS
    transform = sitk.AffineTransform(in_lps[:3, :3].ravel().tolist(), in_lps[:3, 3].tolist())
    peer = sitk.Resample(SOURCE.to_simpleitk(), GRID.to_simpleitk(), transform, method, 7, sitk.sitkFloat32)
    ours = resample(SOURCE, GRID, MOVE, interpolation=interpolation, outside=7)
    # A centre within 1e-4 voxels of a border may fall to either side.
    assert (np.abs(ours.data - sitk.GetArrayFromImage(peer).T) > 0.05).mean() < 1e-3
    assert (ours.data != 7).mean() > 0.2


def test_a_function_moves_points_as_its_matrix_does():
    by_function = resample(SOURCE, GRID, lambda points: MOVE[:3, :3] @ points + MOVE[:3, 3:])
    np.testing.assert_allclose(by_function.data, resample(SOURCE, GRID, MOVE).data, atol=1e-3)


def test_labels_keep_their_type_and_every_digit():
    labels = vl.Image(np.array([[2**60 + 1, 3]]), np.diag([1, 2, 1, 1]))
    found = resample(labels, vl.Image(np.zeros((1, 4)), np.eye(4)), interpolation="nearest")
    assert found.data.tolist() == [[2**60 + 1, 3, 3, 0]]


@pytest.mark.parametrize("interpolation", ["linear", "cubic"])
def test_nan_reaches_only_the_voxels_that_it_has_a_weight_in(interpolation):
    line = vl.Image(np.array([[5, 5, np.nan, 5, 5]]), np.diag([1, 2, 1, 1]))
    found = resample(line, vl.Image(np.zeros((1, 9)), np.eye(4)), interpolation=interpolation)
    np.testing.assert_allclose(found.data[0], [5, 5, 5, np.nan, np.nan, np.nan, 5, 5, 5])


def test_each_channel_of_a_picture_is_resampled_by_itself():
    picture = vl.Image(np.random.default_rng(0).random((9, 8, 3)), np.diag([2, 2, 1, 1]), multichannel=True)
    grid = vl.Image(np.zeros((15, 13)), np.eye(4))
    alone = [resample(channel, grid).data for channel in picture.channels()]
    np.testing.assert_array_equal(resample(picture, grid).data, np.stack(alone, axis=-1))
