import numpy as np
import pytest
from scipy import ndimage

from voxlearn.algorithms.volumes.boxes import bounding_box, is_empty, with_margin


@pytest.mark.parametrize("shape", [(30,), (20, 17), (9, 14, 11)])
@pytest.mark.parametrize("order", "CF")
def test_the_bounding_box_is_scipys(shape, order):
    mask = np.zeros(shape, bool, order)
    assert is_empty(bounding_box(mask))
    mask.flat[np.random.default_rng(0).choice(mask.size, 3)] = True
    for view in (mask, mask[::-1], 7 * mask):
        assert bounding_box(view) == ndimage.find_objects((view > 0).astype(int))[0]


def test_a_margin_beyond_the_edge_is_filled_in():
    values = np.arange(20.0).reshape(4, 5)
    window = with_margin(values, (slice(0, 2), slice(3, 5)), (1, 2), beyond=np.nan)
    np.testing.assert_array_equal(window, np.pad(values, 2, constant_values=np.nan)[1:5, 3:9])
