import warnings

import pytest

from voxlearn import VoxlearnWarning
from voxlearn.runtime.messages import gather_messages, note, warn


def test_remarks_reach_every_listener_once():
    with gather_messages() as outer, gather_messages() as inner:
        note("chosen")
        note("chosen")
        with pytest.warns(VoxlearnWarning, match="odd"):
            warn("odd")
    assert (outer.notes, outer.warnings) == (inner.notes, inner.warnings) == (["chosen"], ["odd"])


def test_private_remarks_reach_nobody_else():
    with (
        warnings.catch_warnings(action="error"),
        gather_messages() as outer,
        gather_messages(private=True) as inner,
    ):
        warn("odd")
    assert (outer.warnings, inner.warnings) == ([], ["odd"])
