import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import label

from voxlearn.algorithms.volumes.regions import connected_pieces


@given(shape=st.tuples(*[st.integers(1, 9)] * 3), levels=st.integers(1, 4), seed=st.integers(0, 99))
def test_pieces_are_those_of_scikit_image(shape, levels, seed):
    labels = np.random.default_rng(seed).integers(levels, size=shape, dtype=np.int32)
    pieces, count = connected_pieces(labels)
    expected = label(labels, connectivity=1)
    assert count == pieces.max() == expected.max()
    assert np.array_equal(pieces > 0, expected > 0)
    assert len(set(zip(pieces.flat, expected.flat, strict=True))) == len(np.unique(expected))
