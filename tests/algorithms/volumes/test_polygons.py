import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import grid_points_in_poly

from voxlearn.algorithms.volumes.polygons import fill_polygons


@given(st.integers(0, 2**32), st.lists(st.integers(3, 9), min_size=1, max_size=3))
def test_filling_equals_scikit_image(seed, corner_counts):
    rng = np.random.default_rng(seed)
    polygons = [rng.uniform(-5, 20, (count, 2)).round(4) for count in corner_counts]
    expected = np.logical_xor.reduce([grid_points_in_poly((13, 17), corners) for corners in polygons])
    np.testing.assert_array_equal(fill_polygons(polygons, (13, 17), xor=True), expected)
    alone = grid_points_in_poly((13, 17), polygons[0])
    np.testing.assert_array_equal(fill_polygons(polygons[:1], (13, 17)), alone)
