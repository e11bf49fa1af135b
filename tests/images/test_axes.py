from itertools import permutations, product

import nibabel as nib
import numpy as np
import pytest

import voxlearn as vl
from voxlearn.images.axes import Axes, slice_axes

VALUES = np.random.default_rng(0).random((4, 5, 6))


def every_storage(spacing):
    """One image in each of the 48 orders and directions of its axes."""
    image = nib.Nifti1Image(VALUES, np.diag([*spacing, 1]))
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        stored = image.as_reoriented(np.column_stack([order, signs]))
        yield vl.Image(stored.get_fdata(), stored.affine)


def test_the_turned_image_is_the_same_however_it_was_stored():
    for image in every_storage((1, 2, 3)):
        axes = Axes(image)
        np.testing.assert_array_equal(axes.turn(image.data), VALUES.T)
        np.testing.assert_allclose(axes.affine, np.diag([1, 2, 3, 1])[:, [2, 1, 0, 3]])
        assert (axes.shape, axes.spacing) == ((6, 5, 4), (3, 2, 1))
        assert axes.stored(axes.shape) == image.shape

        box = (slice(1, 3), slice(0, 2), slice(2, 3))
        assert axes.turn(image.data)[tuple(axes.corner(box))] == axes.turn(image.data[box])[0, 0, 0]


@pytest.mark.parametrize(("spacing", "shape"), [((1, 1, 1), (6, 5, 4)), ((5, 1, 1), (4, 6, 5))])
def test_slices_are_axial_unless_the_scan_was_acquired_otherwise(spacing, shape):
    assert {slice_axes(image).shape for image in every_storage(spacing)} == {shape}
