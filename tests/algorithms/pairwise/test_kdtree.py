import numpy as np
import pytest

from voxlearn.algorithms.pairwise.kdtree import STACK_SIZE, build_tree

RANDOM = np.random.default_rng(0)
INPUTS = {
    "normal": RANDOM.normal(size=(3000, 3)),
    "one row": np.ones((1, 4)),
    "copies": np.repeat(RANDOM.normal(size=(3, 2)), 200, axis=0),
    "adjacent floats": np.repeat([[1.0], [np.nextafter(1, 2)]], 50, axis=0),
    "halving gaps": 0.5 ** np.arange(900.0)[:, None],
}


@pytest.mark.parametrize("rows", INPUTS.values(), ids=INPUTS)
def test_nodes_hold_their_samples_in_tight_boxes(rows):
    tree = build_tree(rows, leaf_size=8)
    assert sorted(tree.order) == list(range(len(rows)))
    np.testing.assert_array_equal(tree.columns.T, rows[tree.order])
    depth = np.zeros(len(tree.child), int)
    for node, (start, stop, child) in enumerate(zip(tree.start, tree.stop, tree.child, strict=True)):
        assert (tree.lower[node] == tree.columns[:, start:stop].min(1)).all()
        assert (tree.upper[node] == tree.columns[:, start:stop].max(1)).all()
        if child:
            assert start == tree.start[child] < tree.stop[child] == tree.start[child + 1] < stop
            assert tree.stop[child + 1] == stop
            depth[child : child + 2] = depth[node] + 1
        else:
            assert stop - start <= 8
    assert depth.max() < STACK_SIZE


def test_small_boxes_stay_whole():
    tree = build_tree(INPUTS["normal"], leaf_size=1, cell=4.0)
    diagonals = ((tree.upper - tree.lower) ** 2).sum(1)
    np.testing.assert_array_equal(tree.child == 0, diagonals <= 4)
