import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import voxlearn as vl
from voxlearn.images.axes import upright
from voxlearn.images.grid import match_grid

SCAN = vl.Image(
    np.arange(64.0).reshape(4, 4, 4), [[-0.5, 0, 0, 9], [0, 1, 0.1, 8], [0, -0.1, 4, 7], [0, 0, 0, 1]]
)


def moved(distance):
    return vl.Image(SCAN.data, SCAN.affine + np.outer([distance, 0, 0, 0], [0, 0, 0, 1]))


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([-1, 1])] * 3))
def test_any_axis_order_is_the_same_grid(order, flips):
    peer = SCAN.to_nibabel().as_reoriented(np.column_stack([order, flips]))
    turned = vl.Image.from_nibabel(peer)
    assert turned.orientation == "".join(nib.aff2axcodes(peer.affine))
    np.testing.assert_array_equal(match_grid(turned, SCAN).data, SCAN.data)
    np.testing.assert_array_equal(upright(turned)[0], upright(SCAN)[0])


def test_rounding_is_accepted_and_an_offset_is_named():
    np.testing.assert_array_equal(match_grid(moved(1e-5), SCAN).data, SCAN.data)
    with pytest.raises(vl.GeometryError, match=r"5\.0 mm .* left-right axis(.|\n)*`align=True`"):
        match_grid(moved(5), SCAN)


def test_a_bare_array_must_have_the_same_shape():
    assert match_grid(vl.Image(SCAN.data), SCAN).spacing == SCAN.spacing
    with pytest.raises(vl.GeometryError, match="has shape"):
        match_grid(vl.Image(np.zeros((4, 16))), SCAN)
