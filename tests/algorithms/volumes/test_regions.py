import numpy as np
import pytest
from skimage.measure import label

from voxlearn.algorithms.volumes.regions import connected_pieces, piece_sizes


def test_pieces_share_faces_and_a_label_and_are_numbered_in_scan_order():
    labels = np.array([[[7, 7, 2], [0, 2, 0], [7, 2, 2]]], np.int32)
    pieces, count = connected_pieces(labels)
    assert count == 4
    assert pieces.tolist() == [[[1, 1, 2], [0, 3, 0], [4, 3, 3]]]


@pytest.mark.parametrize("shape", [(40, 31), (9, 14, 17), (12, 1, 20), (7, 9, 1), (1, 30)])
@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize("step", [1, 2**32])
def test_pieces_equal_those_of_scikit_image(shape, corners, step):
    labels = np.random.default_rng(0).choice(5, shape, p=[0.5, 0.25, 0.1, 0.1, 0.05])
    flat = labels.squeeze()
    expected = label(flat, connectivity=flat.ndim if corners else 1).reshape(shape)
    pieces, count = connected_pieces(np.asfortranarray(labels * step), corners=corners)
    assert count == expected.max()
    assert np.array_equal(pieces, expected)
    assert np.array_equal(piece_sizes(pieces), np.bincount(expected.ravel()))
