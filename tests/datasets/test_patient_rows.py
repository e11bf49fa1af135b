import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from voxlearn.datasets.class_outcome import Classes
from voxlearn.datasets.patient_rows import LabelledRows, leave_one_out
from voxlearn.datasets.quantity_outcome import Quantity


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(0, 2)), min_size=5, max_size=40),
    st.integers(2, 5),
    st.booleans(),
)
def test_folds_hold_every_patient_out_once_whole_and_in_proportion(patients, count, as_quantity):
    sizes, labels = np.array(patients).T
    groups = np.repeat(np.arange(len(sizes)), sizes)
    outcome = Quantity("y") if as_quantity else Classes("y", [0, 1, 2])
    blank = np.zeros(len(groups))
    samples = LabelledRows(blank[:, None], groups, blank.astype(str), blank, y=labels[groups], groups=groups)
    splits = outcome.splits(samples, count, np.random.default_rng(0))
    assert len(splits) == count
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(groups)))
    assert not any(set(groups[split.train]) & set(groups[split.test]) for split in splits)
    per_class = [np.bincount(labels[np.unique(groups[split.test])], minlength=3) for split in splits]
    assert np.ptp(per_class, axis=0).max() <= (2 if as_quantity else 1)


def test_a_patient_seen_at_two_sites_is_not_trained_on_while_either_is_held_out():
    splits = leave_one_out(np.array([0, 1, 1, 2, 3]), np.array([0, 0, 1, 1, 2]))
    assert [split.train.tolist() for split in splits] == [[3, 4], [0, 4], [0, 1, 2, 3]]
