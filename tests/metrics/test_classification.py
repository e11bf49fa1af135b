import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, bootstrap
from sklearn import metrics as peer

from voxlearn.metrics import classification_metrics


def labels(classes, count=120, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, classes, count)
    return truth, np.where(rng.random(count) < 0.6, truth, rng.integers(0, classes, count))


@given(st.integers(0, 2**32), st.integers(2, 4), st.booleans())
def test_equals_scikit_learn(seed, classes, weighted):
    pair = labels(classes, seed=seed)
    weights = {"sample_weight": np.random.default_rng(seed).random(120) if weighted else None}
    average = {"average": "binary" if classes == 2 else "macro", **weights}
    (negatives, _), (missed, _) = cells = peer.multilabel_confusion_matrix(*pair, **weights).transpose(
        1, 2, 0
    )
    chosen = slice(classes == 2, None)
    expected = {
        "accuracy": peer.accuracy_score(*pair, **weights),
        "error_rate": peer.zero_one_loss(*pair, **weights),
        "balanced_accuracy": peer.balanced_accuracy_score(*pair, **weights),
        "mcc": peer.matthews_corrcoef(*pair, **weights),
        "sensitivity": peer.recall_score(*pair, **average),
        "false_negative_rate": 1 - peer.recall_score(*pair, **average),
        "precision": peer.precision_score(*pair, **average),
        "f2": peer.fbeta_score(*pair, beta=2, **average),
        "specificity": (negatives / cells[0].sum(0))[chosen].mean(),
        "npv": (negatives / (negatives + missed))[chosen].mean(),
    }
    if classes > 2:
        expected["weighted_f2"] = peer.fbeta_score(*pair, beta=2, average="weighted", **weights)
    found = classification_metrics(*pair, beta=2, **weights)
    assert {name: found[name].value for name in expected} == pytest.approx(expected)
    assert all(figure.low < figure.value < figure.high or figure.value in (0, 1) for figure in found.values())


def test_intervals_equal_scipys():
    truth, prediction = labels(2, 300)
    found = classification_metrics(truth, prediction)
    wilson = binomtest(int(prediction[truth == 1].sum()), int(truth.sum())).proportion_ci(method="wilson")
    assert (found["sensitivity"].low, found["sensitivity"].high) == pytest.approx(wilson)

    def f1(true, called, axis):
        return 2 * (true * called).sum(axis) / (true + called).sum(axis)

    resampled = bootstrap((truth, prediction), f1, paired=True, rng=0).confidence_interval
    assert (found["f1"].low, found["f1"].high) == pytest.approx(resampled, abs=0.005)


def test_copies_of_a_patient_add_no_certainty():
    truth, prediction = labels(2, 300)
    once = classification_metrics(truth, prediction)
    copied = classification_metrics(truth.repeat(8), prediction.repeat(8), patient=np.arange(300).repeat(8))
    for name, figure in once.items():
        assert (copied[name].low, copied[name].high) == pytest.approx((figure.low, figure.high), abs=0.005)


@pytest.mark.parametrize("patient", [None, np.arange(20) // 2])
def test_a_perfect_result_is_not_certain(patient):
    truth = np.arange(20) >= 10
    assert all(
        0.1 < f.high - f.low < 1 for f in classification_metrics(truth, truth, patient=patient).values()
    )


def test_undefined_is_not_zero():
    found = classification_metrics([0, 1, 0, 1], [0, 0, 0, 0])
    assert np.isnan([found["precision"].value, found["mcc"].value]).all()
    assert found["precision"].reason == "no case is predicted '1'"
    assert found["sensitivity"].value == 0
