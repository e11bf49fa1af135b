import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from voxlearn.datasets.class_outcome import platt_scaling


def probabilities(margins, classes):
    scores = np.column_stack([np.zeros_like(margins), margins])
    return softmax(platt_scaling(scores, classes, len(classes)).apply(scores), axis=1)[:, 1]


def test_with_ample_data_it_is_logistic_regression_on_the_score():
    random = np.random.default_rng(0)
    classes = (random.random(5000) < 0.2).astype(np.intp)
    margins = 40 + 9 * (classes + random.normal(size=5000))
    peer = LogisticRegression(C=1e9, class_weight="balanced", tol=1e-9).fit(margins[:, None], classes)
    np.testing.assert_allclose(
        probabilities(margins, classes), peer.predict_proba(margins[:, None])[:, 1], atol=3e-3
    )


def test_separable_scores_give_no_certainty_and_misleading_ones_are_not_turned_over():
    margins, classes = np.linspace(-1, 1, 20), np.arange(20) // 10
    assert 0.9 < probabilities(margins, classes).max() < 0.999
    misled = probabilities(-margins, classes)
    assert (np.diff(misled) < 0).all()
    assert np.ptp(misled) < 0.15


def test_useless_scores_favour_neither_class_however_rare_one_is():
    margins, classes = np.tile([-1.0, 1.0], 20), (np.arange(40) < 6).astype(np.intp)
    assert probabilities(margins, classes).mean() == pytest.approx(0.5, abs=1e-3)
