from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, stats
from skimage.filters import threshold_multiotsu, threshold_otsu

import voxlearn as vl


def thresholds(values, **options):
    return vl.segment(values, "none", method="threshold", **options).summary()["thresholds"]


def test_otsu_equals_scikit_image(data):
    values = vl.read_image(data / "brain" / "brainweb" / "t1.nii.gz").data
    assert thresholds(values, classes=2, rule="otsu") == [threshold_otsu(values)]
    assert thresholds(values, classes=3) == threshold_multiotsu(values, 3).tolist()


def test_otsu_equals_brute_force():
    values = np.random.default_rng(0).gamma(2, 3, (6, 7)).round()

    def within(cuts):
        classes = np.digitize(values, cuts, right=True)
        return sum(values[classes == k].var() * np.sum(classes == k) for k in range(4))

    assert within(thresholds(values, classes=4)) == pytest.approx(
        min(map(within, combinations(np.unique(values)[:-1], 3)))
    )


def test_minimum_error_is_the_bayes_threshold_where_otsu_is_not():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(50, 5, 95_000), rng.normal(110, 20, 5_000)]).reshape(100, -1)
    bayes = optimize.brentq(
        lambda x: 0.95 * stats.norm.pdf(x, 50, 5) - 0.05 * stats.norm.pdf(x, 110, 20), 50, 110
    )
    assert thresholds(values, classes=2)[0] == pytest.approx(bayes, abs=2)
    assert thresholds(values, classes=2, rule="otsu")[0] > bayes + 10


def test_one_class_has_no_minimum_error_threshold():
    result = vl.segment(np.random.default_rng(0).normal(size=(200, 200)), method="threshold", classes=2)
    assert "Otsu's was used" in result.notes[0]
    assert result.table["percent"].between(45, 55).all()


def test_two_classes_keep_the_padding(phantom):
    scan, truth = phantom
    labels = vl.segment(scan, method="threshold", classes=2).labels.data
    np.testing.assert_array_equal(labels, 1 + (truth.data > 0))


def test_given_thresholds_keep_their_numbers():
    result = vl.segment(np.array([[1, 5, 5.5, 30]]), method="threshold", thresholds=[20, 5, 10])
    assert result.labels.data.tolist() == [[1, 1, 2, 4]]
    assert result.warnings == ("Class 3 has no voxels.",)


def test_the_full_16_bit_range_and_adjacent_values():
    every_value = np.arange(2**16, dtype=np.uint16).reshape(256, 256)
    np.testing.assert_allclose(thresholds(every_value, classes=5), 2**16 * np.arange(1, 5) / 5, atol=2)
    assert thresholds(np.tile(np.array([0, 1, 65535], np.uint16), (50, 50)), classes=3) == [0, 1]


def test_the_default_leaves_out_the_glow_round_bright_objects():
    rows, columns = np.indices((200, 200)) % 100 - 50
    radius = np.hypot(rows, columns)
    values = np.where(radius < 10, 100, 60 * np.exp((10 - radius) / 5))
    values += np.random.default_rng(0).normal(5, 1, values.shape)
    (plain,), (raised,) = thresholds(values, classes=2, rule="minimum-error"), thresholds(values, classes=2)
    assert plain < 10 < 20 < raised
    assert raised == pytest.approx((values[values <= plain].mean() + values[values > plain].mean()) / 2)
