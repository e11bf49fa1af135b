import io
import sys

import pytest

from voxlearn.runtime import progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "patience", "shown"), [(Terminal, -1, True), (Terminal, 1e9, False), (io.StringIO, -1, False)]
)
def test_a_bar_shows_for_long_work_on_a_terminal(monkeypatch, stream, patience, shown):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stderr := stream())
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", patience)
    pairs = [(a, b) for a in progress.track(range(3), "Outer") for b in progress.track("xy", "Inner")]
    assert pairs == [(a, b) for a in range(3) for b in "xy"]
    assert ("Outer" in stderr.getvalue()) == shown
    assert "Inner" not in stderr.getvalue()
