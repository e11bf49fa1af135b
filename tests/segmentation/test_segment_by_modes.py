import numpy as np
import pytest

import voxlearn as vl
from voxlearn.metrics import dice


def bands(count):
    truth = np.repeat(np.arange(1, count + 1), 30)[:, None].repeat(60, 1)
    return 40 * truth + np.random.default_rng(0).normal(0, 3, truth.shape), truth


@pytest.mark.parametrize(("count", "classes"), [(2, None), (4, None), (4, "auto")])
def test_mean_shift_finds_the_number_of_classes(count, classes):
    scan, truth = bands(count)
    np.testing.assert_array_equal(vl.segment(scan, method="meanshift", classes=classes).labels, truth)


def test_mean_shift_honours_a_number_of_classes():
    assert len(vl.segment(bands(4)[0], method="meanshift", classes=2).rows()) == 2


def test_a_bandwidth_that_is_too_narrow_is_not_answered_with_a_narrower_one():
    (warning,) = vl.segment(bands(4)[0], method="meanshift", bandwidth=0.01).warnings
    assert "another `bandwidth=`" in warning


def test_som_labels_and_shows_its_map(tmp_path):
    scan, truth = bands(3)
    result = vl.segment(scan, method="som", shape=(6, 4))
    assert min(dice(truth, result.labels.data, label) for label in (1, 2, 3)) > 0.99
    vl.write_report(result, tmp_path / "map.html")
    assert "The map" in (tmp_path / "map.html").read_text()
