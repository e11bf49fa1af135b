import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as peer

from voxlearn import InputError
from voxlearn.metrics import confusion_matrix

LABELS = [
    [False, True],
    [0, 1, 2, 3],
    [-5, 300, 10**6],
    [1.0, 2.0],
    ["Tumour", "cyst", "normal"],
    ["1", "10", "2"],
]


@given(st.integers(0, 2**32), st.sampled_from(LABELS), st.booleans())
def test_equals_scikit_learn(seed, labels, weighted):
    rng = np.random.default_rng(seed)
    truth, prediction = rng.choice(labels, (2, 40))
    for chosen in (None, labels[::-1], labels[:2]):
        options = {"labels": chosen, "sample_weight": rng.random(40) if weighted else None}
        expected = peer.confusion_matrix(truth, prediction, **options)
        np.testing.assert_allclose(confusion_matrix(truth, prediction, **options), expected)


def test_a_label_that_never_occurs_has_an_empty_row():
    assert confusion_matrix([1, 1], [1, 1], labels=[0, 1]).tolist() == [[0, 0], [0, 2]]


@pytest.mark.parametrize("prediction", [[0.2, 0.9], [0, np.nan], [0, np.inf]])
def test_scores_and_gaps_are_not_classes(prediction):
    with pytest.raises(InputError, match="needs classes"):
        confusion_matrix([0, 1], prediction)


def test_numbers_held_as_objects_sort_as_numbers():
    truth = np.array([10, 2, 2], object)
    assert confusion_matrix(truth, truth).tolist() == [[2, 0], [0, 1]]


def test_the_labels_of_an_atlas():
    truth, prediction = np.array([2035, 4, 1002, 4], np.uint16), np.array([2035, 1002, 1002, 60_000])
    expected = [[0, 1, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]
    assert confusion_matrix(truth, prediction).tolist() == expected


def test_labels_may_be_bytes():
    truth = np.array([b"a", b"b", b"b"])
    assert confusion_matrix(truth, truth, labels=["b", "a"]).tolist() == [[2, 0], [0, 1]]
