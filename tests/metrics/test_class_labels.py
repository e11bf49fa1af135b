import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxlearn import InputError
from voxlearn.metrics.class_labels import encode_classes, holds_quantities, positive_class
from voxlearn.runtime.messages import gather_messages


def test_case_and_spaces_make_no_new_class():
    with gather_messages() as messages:
        names, (codes,) = encode_classes(["Grade 2", "grade  2 ", "Grade 2", "cyst", " ", np.nan])
    assert (names, codes.tolist()) == (("cyst", "Grade 2"), [1, 1, 1, 0, -1, -1])
    assert "one class" in messages.notes[0]


def test_numbers_agree_across_types_and_sort_by_value():
    names, codes = encode_classes(pd.array([10, 2, None], "Int64"), np.array([2.0, 10.0]), ["10", "2.0"])
    assert (names, [column.tolist() for column in codes]) == (("2", "10"), [[1, 0, -1], [0, 1], [1, 0]])
    assert encode_classes([True, False], [0, 1])[1][1].tolist() == [0, 1]


@given(st.lists(st.text("abAB 12._-", max_size=4), min_size=1))
def test_retyping_labels_keeps_their_classes(labels):
    _, (codes, retyped) = encode_classes(labels, [f" {label.upper()}" for label in labels])
    assert codes.tolist() == retyped.tolist()


@pytest.mark.parametrize(
    "names", [("0", "1"), ("-1", "1"), ("False", "True"), ("no", "YES"), ("benign", "Malignant")]
)
def test_safe_positive_classes(names):
    assert (positive_class(names), positive_class(names[::-1])) == (1, 0)


@pytest.mark.parametrize(
    "names", [("1", "2"), ("Good", "Poor"), ("cancer", "healthy"), ("B", "M"), ("0", "1", "2")]
)
def test_other_positive_classes_must_be_named(names):
    with pytest.raises(InputError, match="`positive=`"):
        positive_class(names)
    assert positive_class(names, f" {names[0].upper()}") == 0


def test_quantities_are_told_from_numbered_classes():
    assert holds_quantities([0.5, 1, 2])
    assert holds_quantities(np.arange(40, 80).repeat(5))
    assert not holds_quantities(np.arange(10).repeat(5))
    assert not holds_quantities([0.0, 1.0, np.nan])
