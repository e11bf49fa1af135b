import numpy as np
import pytest

import voxlearn as vl
from voxlearn.images.voxels import select_voxels
from voxlearn.metrics import clustering_accuracy
from voxlearn.segmentation.methods.intensity import by_meanshift, by_som


@pytest.fixture(scope="module")
def stripes():
    """Four classes, of which each channel alone shows two, in very different units."""
    truth = np.indices((80, 80))[0] // 20
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 80, 80))
    voxels = select_voxels([1000 * (truth // 2 + noise[0]), 1e-3 * (truth % 2 + noise[1])])
    return voxels, voxels.pick(truth)


@pytest.mark.parametrize("kernel", ["flat", "gaussian"])
def test_mean_shift_counts_the_classes_across_channels(stripes, kernel):
    voxels, truth = stripes
    fit = by_meanshift(voxels, None, 0, kernel=kernel)
    assert fit.classes == 4
    assert clustering_accuracy(truth, fit.labels) > 0.999
    assert fit.details["modes"].max(0) == pytest.approx([1000, 1e-3], rel=0.05)


def test_mean_shift_gives_the_count_asked_for_or_says_why_not(stripes):
    voxels, _ = stripes
    assert [by_meanshift(voxels, count, 0).classes for count in (2, 3, 4, 6)] == [2, 3, 4, 6]
    with pytest.warns(vl.VoxlearnWarning, match="only one peak"):
        assert by_meanshift(voxels, None, 0, bandwidth=1e4).classes == 1


def test_the_units_of_a_map_group_into_the_classes(stripes):
    voxels, truth = stripes
    assert clustering_accuracy(truth, by_som(voxels, 4, 0, topology="hexagonal").labels) > 0.999
