import warnings

import pytest

from voxlearn import VoxlearnWarning
from voxlearn.runtime.remarks import gather_remarks, note, warn


def test_remarks_reach_every_listener_once():
    with gather_remarks() as outer, gather_remarks() as inner:
        note("chosen")
        note("chosen")
        with pytest.warns(VoxlearnWarning, match="odd"):
            warn("odd")
    assert (outer.notes, outer.warnings) == (inner.notes, inner.warnings) == (["chosen"], ["odd"])


def test_private_remarks_reach_nobody_else():
    with (
        warnings.catch_warnings(action="error"),
        gather_remarks() as outer,
        gather_remarks(private=True) as inner,
    ):
        warn("odd")
    assert (outer.warnings, inner.warnings) == ([], ["odd"])
