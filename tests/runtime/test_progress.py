import io
import sys

import pytest

from voxlearn.runtime import progress
from voxlearn.runtime.threads import map_threads, use_threads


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


def test_a_watch_sees_the_outermost_loop():
    with progress.watched(watch := progress.Watch()):
        seen = [watch.step for _ in progress.track("ab", "Outer") for _ in progress.track("xy", "Inner")]
    assert seen == [("Outer", 0, 2)] * 2 + [("Outer", 1, 2)] * 2
    assert watch.step is None


@pytest.mark.parametrize("threads", [1, 2])
def test_a_cancelled_job_starts_no_further_block(threads):
    watch, started = progress.Watch(), []

    def work(item):
        watch.cancelled = True
        started.append(item)

    with pytest.raises(progress.Cancelled), progress.watched(watch), use_threads(threads):
        map_threads(work, range(100))
    assert len(started) <= threads
    assert map_threads(abs, [-1, -2]) == [1, 2]
