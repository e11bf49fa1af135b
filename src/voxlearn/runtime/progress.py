"""Progress bars, shown on a terminal's stderr once work has proved to be long."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar("Item")

_PATIENCE_SECONDS = 1.0
_terminal = threading.Lock()


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, with a bar from the first second on. Of nested loops only the outermost has one."""
    if total is None and isinstance(items, Sized):
        total = len(items)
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


def _with_bar(items: Iterator[Item], description: str, done: int, total: int | None) -> Iterator[Item]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(escape(description), total=total, completed=done)
        for item in items:
            yield item
            progress.advance(task)
