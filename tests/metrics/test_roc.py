import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as peer

import voxlearn as vl
from voxlearn import metrics


@given(st.integers(0, 2**32), st.integers(2, 200), st.integers(0, 3), st.booleans())
def test_equals_scikit_learn_with_ties_and_weights(seed, count, decimals, weighted):
    rng = np.random.default_rng(seed)
    truth, score = np.r_[0, 1, rng.integers(0, 2, count)], rng.random(count + 2).round(decimals)
    weights = {
        "sample_weight": np.r_[1, 1, rng.random(count) * rng.integers(0, 3, count)] if weighted else None
    }
    for ours, theirs in (
        (metrics.roc_auc, peer.roc_auc_score),
        (metrics.average_precision, peer.average_precision_score),
        (metrics.cross_entropy, peer.log_loss),
        (metrics.brier_score, peer.brier_score_loss),
    ):
        assert ours(truth, score, **weights) == pytest.approx(theirs(truth, score, **weights), abs=1e-12)
    for ours, theirs in (
        (metrics.roc_curve, peer.roc_curve),
        (metrics.precision_recall_curve, peer.precision_recall_curve),
    ):
        curves = ours(truth, score, **weights), theirs(truth, score, **weights, drop_intermediate=False)
        for found, expected in zip(*curves, strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("names", [[0, 1, 2], [1, 2, 10], ["Tumour", "cyst", "normal"]])
def test_many_classes_equal_scikit_learn(names):
    rng = np.random.default_rng(0)
    truth, scores = rng.choice(names, 150, p=[0.6, 0.3, 0.1]), rng.multinomial(8, [0.4, 0.3, 0.3], 150) / 8
    for kind in ("ovo", "ovr"):
        expected = peer.roc_auc_score(truth, scores, multi_class=kind)
        assert metrics.roc_auc(truth, scores, multi_class=kind) == pytest.approx(expected)
        assert metrics.auc_interval(truth, scores, multi_class=kind).value == pytest.approx(expected)
    assert metrics.cross_entropy(truth, scores) == pytest.approx(peer.log_loss(truth, scores))
    assert metrics.brier_score(truth, scores) == pytest.approx(peer.brier_score_loss(truth, scores))


def test_calibration_equals_scikit_learn():
    from sklearn.calibration import calibration_curve

    rng = np.random.default_rng(0)
    probability = rng.random(300).round(2)
    truth = rng.random(300) < probability
    expected = calibration_curve(truth, probability, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(metrics.calibration_curve(truth, probability)[:2], expected)


def test_images_are_matched_in_world_space_and_arrays_in_any_memory_order():
    rng = np.random.default_rng(0)
    truth = rng.random((4, 5, 6)) < 0.5
    score = truth + rng.normal(size=truth.shape)
    expected = pytest.approx(peer.roc_auc_score(truth.ravel(), score.ravel()))
    flip = np.array([[-1, 0, 0, 3], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    assert metrics.roc_auc(np.asfortranarray(truth), score) == expected
    assert metrics.roc_auc(vl.Image(truth, np.eye(4)), vl.Image(score[::-1], flip)) == expected


def test_one_class_is_undefined():
    with pytest.warns(vl.VoxlearnWarning, match="one class"):
        assert np.isnan(metrics.roc_auc([1, 1], [0.2, 0.3]))


@pytest.mark.parametrize(
    ("truth", "score", "message"),
    [
        ([0, 1], [0.1, np.nan], "missing or infinite"),
        ([0, 1, np.nan], [1, 2, 3], "labels are missing"),
        (["yes", "no", np.nan], [1, 2, 3], "labels are missing"),
        ([0, 1], [1, 2, 3], "shapes"),
        ([], [], "empty"),
        ([0, 1], ["low", "high"], "must be numbers"),
        (["cancer", "healthy"], [1, 0], "`positive=`"),
        ([0, 1, 2], [1, 2, 3], "3 classes"),
    ],
)
def test_bad_input_is_named(truth, score, message):
    with pytest.raises(vl.InputError, match=message):
        metrics.roc_auc(truth, score)


def test_a_named_class_stands_against_the_rest():
    truth, scores = np.arange(60) % 3, np.random.default_rng(0).dirichlet(np.ones(3), 60)
    for function in (metrics.roc_auc, metrics.average_precision, metrics.brier_score):
        assert function(truth, scores, positive=2) == function(truth == 2, scores[:, 2])


def test_a_mask_of_0_and_255_needs_no_positive_class():
    assert metrics.roc_auc(np.array([0, 255, 0, 255], np.uint8), [1, 2, 3, 4]) == 0.75


def test_weights_of_many_classes_count_as_repeated_rows():
    random = np.random.default_rng(0)
    truth, scores, weights = np.arange(60) % 4, random.dirichlet(np.ones(4), 60), random.integers(4, size=60)
    expected = peer.roc_auc_score(truth.repeat(weights), scores.repeat(weights, axis=0), multi_class="ovo")
    assert metrics.roc_auc(truth, scores, sample_weight=weights) == pytest.approx(expected)
