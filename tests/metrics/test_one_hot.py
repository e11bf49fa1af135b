"""Truths and predictions that are not one class for each case."""

import numpy as np
import pytest
from sklearn import metrics as theirs

from voxlearn import InputError, metrics

RANDOM = np.random.default_rng(0)
CLASSES = RANDOM.choice(3, 600, p=[0.85, 0.1, 0.05])
ONE_HOT = np.eye(3, dtype=int)[CLASSES]
NOISE = RANDOM.dirichlet([8, 1, 0.5], 600)


def test_a_one_hot_truth_is_scored_by_class():
    expected = theirs.roc_auc_score(ONE_HOT, NOISE)
    assert metrics.roc_auc(ONE_HOT, NOISE) == pytest.approx(expected)
    assert metrics.auc_interval(ONE_HOT, NOISE).value == pytest.approx(expected)
    assert metrics.roc_auc(ONE_HOT.T.reshape(3, 20, 30), NOISE.T.reshape(3, 20, 30)) == pytest.approx(
        expected
    )
    assert metrics.cross_entropy(ONE_HOT, NOISE) == pytest.approx(theirs.log_loss(ONE_HOT, NOISE))
    assert metrics.average_precision(ONE_HOT, NOISE, positive=2) == pytest.approx(
        theirs.average_precision_score(CLASSES == 2, NOISE[:, 2])
    )
    called = NOISE.argmax(1)
    accuracy = metrics.classification_metrics(ONE_HOT, np.eye(3)[called])["accuracy"]
    assert accuracy.value == pytest.approx((called == CLASSES).mean())


def test_several_labels_for_a_case_are_refused():
    with pytest.raises(InputError, match="Score each column"):
        metrics.roc_auc(ONE_HOT | ONE_HOT[::-1], NOISE)


@pytest.mark.parametrize("metric", [metrics.classification_metrics, metrics.confusion_matrix])
@pytest.mark.parametrize(
    ("truth", "prediction"),
    [
        (CLASSES[:50] > 0, NOISE[:50, 0]),
        (NOISE[:50, 0], CLASSES[:50]),
        (ONE_HOT, NOISE),
        (["benign", "malignant"], [0.2, 0.9]),
        (["benign", "malignant"], [0, 1]),
    ],
)
def test_predictions_that_are_not_the_truths_classes_are_refused(metric, truth, prediction):
    with pytest.raises(InputError, match="classes"):
        metric(truth, prediction)


def test_half_grades_are_classes():
    assert metrics.classification_metrics([0, 0.5, 1, 1], [0, 0.5, 1, 0])["accuracy"].value == 0.75
