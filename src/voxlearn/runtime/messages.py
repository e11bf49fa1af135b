"""What a job has to tell its user besides the result.

A note says what was decided for them ("padding was left out"). A warning says that the result needs a
second look, and is a Python warning too. Both end up in the result, its report and the command's output.

What could name a patient is marked as it enters a message or a page: an id by `private_name`, and a file by
`file_name`. An anonymous report replaces what is marked and nothing else, so figures stay as they are.
"""

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from voxlearn.runtime.errors import DETAIL_END, DETAIL_START, NAME_END, NAME_START, VoxlearnWarning, unmarked

_MARKED = f"{NAME_START}.*?{NAME_END}|{DETAIL_START}.*?{DETAIL_END}"
_SMALL_NUMBER = re.compile(r"\d{0,3}")  # as a folder's name it tells nothing, and it may well be a figure


@dataclass
class Messages:
    """Messages in the order made, each once."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    marked: dict[str, str] = field(default_factory=dict)
    """Each message that holds something private, with its marks."""
    files: set[str] = field(default_factory=set)
    """The paths and names of the files that were met."""


_listeners: ContextVar[tuple[Messages, ...]] = ContextVar("listeners", default=())
_muted: ContextVar[bool] = ContextVar("muted", default=False)
_drawing: ContextVar[bool] = ContextVar("drawing", default=False)


def note(message: str) -> None:
    """Say what was decided on the user's behalf."""
    _record("notes", message)


def warn(message: str, category: type[VoxlearnWarning] = VoxlearnWarning) -> None:
    """Say why the result needs a second look."""
    _record("warnings", message)
    if not _muted.get():
        warnings.warn(unmarked(message), category, stacklevel=2)


def _record(kind: str, message: str) -> None:
    plain = unmarked(message)
    for messages in _listeners.get():
        if plain not in getattr(messages, kind):
            getattr(messages, kind).append(plain)
            if (marked := _with_files_marked(message, messages.files)) != plain:
                messages.marked[plain] = marked


def _with_files_marked(message: str, files: set[str]) -> str:
    """Readers quote their files in many messages, and none of those may be forgotten."""
    quoted = sorted((name for name in files if name in message), key=len, reverse=True)
    if not quoted:
        return message
    pattern = rf"(?s)({_MARKED})|(?<![\w.`])(?:{'|'.join(map(re.escape, quoted))})(?![\w=]|\.\w)"
    return re.sub(pattern, lambda match: match[1] or private_name(match[0]), message)


class _Private(str):
    def __repr__(self) -> str:  # a plain string's would spell out the marks
        return NAME_START + repr(unmarked(self)) + NAME_END


def private_name(name: object) -> str:
    """An id or a cell's text, for a message or a page only. An anonymous report numbers it instead."""
    return _Private(NAME_START + unmarked(str(name)) + NAME_END)


def private_detail(text: str) -> str:
    """Sentences that may quote anything, such as an error's. An anonymous report leaves them out."""
    return DETAIL_START + unmarked(text) + DETAIL_END


def file_name(path: os.PathLike[str] | str) -> str:
    """A file's name without its folder. From now on, it is private wherever a message or page quotes it."""
    name = os.path.basename(path)  # noqa: PTH119 (faster, and a folder may hold very many)
    for messages in _listeners.get():
        messages.files.update(text for text in (name, os.fspath(path)) if not _SMALL_NUMBER.fullmatch(text))
    return private_name(name) if _drawing.get() else name


@contextmanager
def drawing_page() -> Iterator[None]:
    """Inside, `file_name` gives marked text."""
    drawing = _drawing.set(True)
    try:
        yield
    finally:
        _drawing.reset(drawing)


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
