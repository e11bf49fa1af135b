from itertools import permutations, product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import voxlearn as vl
from voxlearn.images.image import Provenance
from voxlearn.images.viewing import Viewed

VALUES = np.arange(6 * 7 * 8).reshape(6, 7, 8)


def volume(steps, degrees=(0, 0, 0), origin=(3, -5, 9), values=VALUES):
    affine = np.eye(4)
    affine[:3] = np.column_stack([Rotation.from_euler("xyz", degrees, True).as_matrix() @ steps, origin])
    return vl.Image(values, affine)


def assert_each_voxel_is_in_its_place(view):
    shown = view.shown()
    seen = view.frame @ (np.indices(shown.shape).reshape(3, -1).T * view.scale + view.shift).T
    stored = np.unravel_index(shown.ravel(), VALUES.shape)
    assert np.allclose(seen, view.image.affine[:3, :3] @ stored + view.image.affine[:3, 3:])
    assert np.array_equal(view.stored(shown), VALUES)
    box = np.s_[1:2, 0:3, 2:6]
    assert np.array_equal(view.turned(VALUES[view.stored_box(box)]), shown[box])


def test_every_order_and_flip_is_shown_as_a_radiologist_views_it():
    for order, signs in product(permutations(range(3)), product([1, -1], repeat=3)):
        view = Viewed.among(volume(np.eye(3)[:, order] * signs), [])
        assert view.directions == ["inferior", "posterior", "left"]
        assert_each_voxel_is_in_its_place(view)


@pytest.mark.parametrize(
    ("steps", "directions"),
    [
        ([1, 1, 5], ["inferior", "posterior", "left"]),
        ([1, 5, 1], ["anterior", "inferior", "left"]),
        ([5, 1, 1], ["left", "inferior", "posterior"]),
    ],
)
@pytest.mark.parametrize("degrees", [(0, 0, 0), (12, -20, 7)])
def test_thick_slices_are_shown_as_acquired_and_never_mirrored(steps, directions, degrees):
    first = Viewed.among(volume(np.diag(steps), degrees), [])
    assert first.directions == directions
    assert np.allclose(first.scale, [5, 1, 1])
    assert np.isclose(np.linalg.det(first.frame), 1)
    assert_each_voxel_is_in_its_place(first)
    second = Viewed.among(volume(np.diag([-2, 0.7, 3])[:, [2, 0, 1]], degrees, (0, 8, 1)), [first])
    assert second.stand_in is None
    assert_each_voxel_is_in_its_place(second)


def test_a_thin_slab_is_viewed_face_on():
    assert Viewed.among(volume(np.eye(3), values=np.zeros((4, 60, 60))), []).shape == (4, 60, 60)


def test_grids_are_compared_in_voxels_however_small():
    view = Viewed.among(volume(np.eye(3) * 1e-4), [])
    assert view.covers(view.shape, view.scale, view.shift)
    assert not view.covers(view.shape, view.scale, view.shift + 5e-5)
    assert not view.covers(view.shape, view.scale * 1.1, view.shift)


def test_a_tilted_gantry_keeps_its_slices():
    view = Viewed.among(volume(np.array([[0.5, 0, 0], [0, 0.5, 1.2], [0, 0, 5]])), [])
    assert view.stand_in is None
    assert_each_voxel_is_in_its_place(view)


def test_a_scan_that_is_tilted_against_the_first_is_shown_in_its_true_place():
    first, tilted = Viewed.among(volume(np.eye(3)), []), volume(np.diag([1, 1, 2]), (20, 0, 30))
    heights = np.tensordot(tilted.affine[2, :3], np.indices(VALUES.shape), 1) + tilted.affine[2, 3]
    view = Viewed.among(tilted.with_data(heights), [first])
    middle = tuple(length // 2 for length in view.shape)
    assert np.isclose(view.shown()[middle], -(middle * view.scale + view.shift)[0], atol=1e-4)
    assert view.holding(view.shown(), labels=False).image is view.image


def test_only_what_is_painted_on_a_resampled_copy_is_carried_back():
    first = Viewed.among(volume(np.eye(3)), [])
    labels = volume(np.eye(3), (20, 0, 30)).with_data(VALUES % 5, Provenance(labels=True))
    view = Viewed.among(labels, [first])
    shown = view.shown()
    assert np.array_equal(view.holding(shown, labels=True).image.data, labels.data)
    shown[4] = 9
    back = view.holding(shown, labels=True).image.data
    heights = np.tensordot(labels.affine[2, :3], np.indices(VALUES.shape), 1) + labels.affine[2, 3]
    assert np.array_equal(back, np.where(np.abs(heights + view.shift[0] + 4) < 0.5, 9, labels.data))


def test_a_picture_is_shown_as_stored_and_a_placed_slice_upright():
    pixels = np.arange(60).reshape(4, 5, 3)
    picture = Viewed.among(vl.Image(pixels, multichannel=True), [Viewed.among(volume(np.eye(3)), [])])
    assert np.array_equal(picture.shown(), pixels)
    coronal = Viewed.among(volume(np.diag([2, 1, 3])[:, [0, 2, 1]], values=pixels[..., 0]), [])
    assert np.array_equal(coronal.shown(), pixels[::-1, ::-1, 0].T)
    assert coronal.scale.tolist() == [3, 2]
    assert np.array_equal(coronal.stored(coronal.shown()), pixels[..., 0])
