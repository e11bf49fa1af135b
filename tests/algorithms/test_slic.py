import numpy as np
import pytest

from voxlearn.algorithms.slic import even_seeds


def test_a_box_gets_a_lattice_that_is_even_in_millimetres():
    seeds, step = even_seeds(np.ones((10, 20, 20), bool), np.array([2.0, 1, 1]), 8)
    assert sorted(map(tuple, seeds.T // [5, 10, 10])) == list(np.ndindex(2, 2, 2))
    assert step == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize("count", [1, 7, 100, 333])
def test_seeds_are_different_voxels_of_the_mask(count):
    inside = np.random.default_rng(0).random((9, 10, 11)) < 0.4
    seeds, _ = even_seeds(inside, np.ones(3), count)
    assert inside[*seeds].all()
    assert len(set(map(tuple, seeds.T))) == count
