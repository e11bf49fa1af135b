"""What a job has to tell its user besides the result.

A note says what was decided for them ("padding was left out"). A warning says that the result needs a
second look, and is a Python warning too. Both end up in the result, its report and the command's output.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from voxlearn.runtime.errors import VoxlearnWarning


@dataclass
class Messages:
    """Messages in the order made, each once."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    private_names: list[str] = field(default_factory=list)


_listeners: ContextVar[tuple[Messages, ...]] = ContextVar("listeners", default=())
_muted: ContextVar[bool] = ContextVar("muted", default=False)


def note(message: str) -> None:
    """Say what was decided on the user's behalf."""
    for messages in _listeners.get():
        if message not in messages.notes:
            messages.notes.append(message)


def warn(message: str) -> None:
    """Say why the result needs a second look."""
    for messages in _listeners.get():
        if message not in messages.warnings:
            messages.warnings.append(message)
    if not _muted.get():
        warnings.warn(message, VoxlearnWarning, stacklevel=2)


def private_name(name: object) -> str:
    """A file name or id that a remark quotes, marked so that an anonymous report replaces it."""
    for messages in _listeners.get():
        messages.private_names.append(str(name))
    return str(name)


@contextmanager
def gather_messages(*, private: bool = False) -> Iterator[Messages]:
    """Collect the messages made inside. Private ones reach nobody else: the caller passes them on or not."""
    messages = Messages()
    listening = _listeners.set((messages,) if private else (*_listeners.get(), messages))
    muting = _muted.set(private or _muted.get())
    try:
        yield messages
    finally:
        _muted.reset(muting)
        _listeners.reset(listening)
