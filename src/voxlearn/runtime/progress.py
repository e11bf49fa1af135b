"""Progress: a bar on a terminal's stderr once work has proved to be long, or a `Watch` for a window."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")

_PATIENCE_SECONDS = 1.0
_terminal = threading.Lock()


class Cancelled(BaseException):
    """A watched job was told to stop. Like Ctrl-C, it passes every handler of errors."""


@dataclass
class Watch:
    """What another thread sees of a job, and its way to stop it."""

    step: tuple[str, int, int | None] | None = None
    """The outermost loop's description, how many of its items are done, and their total if it is known."""
    cancelled: bool = False
    """Set this, and the job raises `Cancelled` before its next block."""


_watch: ContextVar[Watch | None] = ContextVar("watch", default=None)


@contextmanager
def watched(watch: Watch) -> Iterator[None]:
    """The enclosed calls report to `watch`, and not to the terminal."""
    token = _watch.set(watch)
    try:
        yield
    finally:
        _watch.reset(token)


def stop_if_cancelled() -> None:
    if (watch := _watch.get()) and watch.cancelled:
        raise Cancelled


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, with a bar from the first second on. Of nested loops only the outermost has one."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    if watch := _watch.get():
        yield from _reported(items, description, total, watch)
        return
    if not (sys.stderr and sys.stderr.isatty() and _terminal.acquire(blocking=False)):
        yield from items
        return
    try:
        remaining = iter(items)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for done, item in enumerate(remaining, 1):
            yield item
            if time.monotonic() > deadline:
                yield from _with_bar(remaining, description, done, total)
    finally:
        _terminal.release()


def _reported(items: Iterable[Item], description: str, total: int | None, watch: Watch) -> Iterator[Item]:
    is_outermost = watch.step is None
    try:
        for done, item in enumerate(items):
            stop_if_cancelled()
            if is_outermost:
                watch.step = description, done, total
            yield item
    finally:
        if is_outermost:
            watch.step = None


def _with_bar(items: Iterator[Item], description: str, done: int, total: int | None) -> Iterator[Item]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(escape(description), total=total, completed=done)
        for item in items:
            yield item
            progress.advance(task)
