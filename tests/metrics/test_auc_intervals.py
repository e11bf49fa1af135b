import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri

from voxlearn import metrics


@pytest.fixture(scope="module")
def asah(data):
    return pd.read_csv(data / "tables" / "asah" / "asah.csv")


def test_interval_published_by_proc(asah):
    auc = metrics.auc_interval(asah.outcome, asah.ndka, positive="Poor")
    published = 0.611957994579946, 0.501244999271703, 0.722670989888189
    assert (auc.value, auc.low, auc.high) == pytest.approx(published, abs=1e-12)


@pytest.mark.parametrize(
    ("first", "second", "published"),
    [
        ("wfns", "s100b", (2.20898359144091, 0.0271757822291882, 0.0104061769564846, 0.174214419249478)),
        ("wfns", "ndka", (2.79777591868904, 0.00514557970691098, 0.0634011709339876, 0.3600405634833566)),
        ("ndka", "s100b", (-1.39077002573558, 0.164295175223054, -0.2876917446341914, 0.0488706064228094)),
    ],
)
def test_paired_tests_published_by_proc(asah, first, second, published):
    test = metrics.compare_aucs(asah.outcome, asah[first], asah[second], positive="Poor")
    assert (test.z, test.p_value, test.difference.low, test.difference.high) == pytest.approx(
        published, abs=1e-12
    )


def test_a_million_voxels_do_not_overflow():
    truth = np.arange(1_000_000) % 2 == 0
    auc = metrics.auc_interval(truth, np.random.default_rng(0).normal(size=len(truth)).astype(np.float32))
    assert auc.high - auc.low == pytest.approx(2 * 1.96 / np.sqrt(3 * len(truth)), rel=0.01)


def test_separable_data_get_a_score_interval():
    auc = metrics.auc_interval(np.arange(50) >= 30, np.arange(50))
    assert (auc.value, auc.high, auc.method) == (1, 1, "score")
    assert auc.low == pytest.approx(20 / (20 + 1.96**2), abs=1e-4)


def test_a_score_does_not_differ_from_itself():
    assert metrics.compare_aucs([0, 1, 0, 1], [1, 2, 3, 4], [10, 20, 30, 40]).p_value == 1


@pytest.mark.parametrize("interval", [metrics.auc_interval, metrics.average_precision_interval])
def test_copies_of_a_patient_add_no_certainty(interval):
    truth = np.arange(200) % 2
    score = truth + np.random.default_rng(0).normal(size=200)
    once = interval(truth, score)
    copied = interval(truth.repeat(9), score.repeat(9), patient=np.arange(200).repeat(9))
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high), abs=0.01)


def test_the_bootstrap_agrees_with_delong_where_rows_are_pooled_into_lots():
    truth = np.arange(20_000) < 5000
    score = truth + np.random.default_rng(0).normal(size=len(truth))
    delong, resampled = (metrics.auc_interval(truth, score, method=name) for name in ("delong", "bootstrap"))
    assert resampled.value == pytest.approx(ndtr(np.sqrt(0.5)), abs=0.01)
    assert (resampled.low, resampled.high) == pytest.approx((delong.low, delong.high), abs=0.001)


def test_the_interval_holds_a_high_auc_as_often_as_it_should():
    rng, truth = np.random.default_rng(0), np.arange(200) < 70
    shift = np.sqrt(2) * ndtri(0.95) * truth
    found = [metrics.auc_interval(truth, shift + rng.normal(size=200)) for _ in range(2000)]
    assert 0.93 <= np.mean([auc.low <= 0.95 <= auc.high for auc in found]) <= 0.97


def test_the_highest_auc_of_asah_keeps_the_symmetric_interval(asah):
    auc = metrics.auc_interval(asah.outcome, asah.wfns, positive="Poor")
    assert (auc.low, auc.high) == pytest.approx((0.748534887819, 0.898822835758), abs=1e-11)
