import numpy as np

from voxlearn.algorithms.volumes.regions import connected_pieces


def test_pieces_share_faces_and_a_label_and_are_numbered_in_scan_order():
    labels = np.array([[[7, 7, 2], [0, 2, 0], [7, 2, 2]]], np.int32)
    pieces, count = connected_pieces(labels)
    assert count == 4
    assert pieces.tolist() == [[[1, 1, 2], [0, 3, 0], [4, 3, 3]]]
