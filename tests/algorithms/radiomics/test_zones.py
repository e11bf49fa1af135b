import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import voxlearn as vl


@given(st.integers(0, 10**6), st.integers(2, 12), st.sampled_from([(40, 50), (9, 14, 13)]))
def test_zones_are_scipys_connected_components(seed, levels, shape):
    random = np.random.default_rng(seed)
    data, mask = random.integers(1, levels + 1, shape), random.random(shape) < 0.97
    depths = ndimage.distance_transform_cdt(np.pad(mask, 1), "taxicab")[(slice(1, -1),) * len(shape)]
    zones = []
    for level in range(1, levels + 1):
        pieces, count = ndimage.label(mask & (data == level), np.ones((3,) * len(shape)))
        least = ndimage.minimum(depths, pieces, range(1, count + 1))
        zones += zip([level] * count, np.bincount(pieces.ravel())[1:], least, strict=True)
    level, size, depth = np.array(zones, float).T
    table = vl.extract_features(data, mask, bin_width=1, families=["szm", "dzm"])
    assert table.filter(like="szm_lzhge").iloc[0, 0] == pytest.approx(np.mean((level * size) ** 2))
    assert table.filter(like="dzm_ldhge").iloc[0, 0] == pytest.approx(np.mean((level * depth) ** 2))
