"""A table file's bytes, unpacked within a limit, and their text."""

import codecs
import mmap
import re
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
from isal import igzip, isal_zlib

from voxlearn.runtime.errors import FileFormatError, InputError, LimitError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import note
from voxlearn.runtime.threads import map_threads

MOST_BYTES = 2_000_000_000
PIECE_BYTES = 2**22
_UNPACKED_AT_ONCE = 2**27
_LINE_END = re.compile(rb"\n")
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def read_contents(path: Path) -> memoryview:
    """The file's bytes, unpacked if it is gzipped."""
    if path.is_dir():
        raise FileFormatError(f"{path} is a folder, where a table is needed.")
    try:
        size = path.stat().st_size
        check_bytes(path.name, size)
        with path.open("rb") as file:  # copying a large file would take a third as long as parsing it
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size > PIECE_BYTES else file.read()
    except OSError as error:
        raise FileFormatError(f"Cannot read {path}: {error.strerror or error}.") from error
    return memoryview(_unpacked(path.name, pa.BufferReader(data)) if data[:2] == b"\x1f\x8b" else data)


def check_bytes(name: str, size: int) -> None:
    """Refuse contents that are past the limit or would not fit in memory once parsed."""
    if size > MOST_BYTES:
        raise LimitError(f"{name} holds more than {MOST_BYTES / 1e9:g} GB, the limit for a table. Split it.")
    require_memory(4 * size, purpose=f"Reading {name}", instead="Split it, or leave out some columns.")


def to_utf8(name: str, data: memoryview, encoding: str | None) -> memoryview:
    """The text of `data` in UTF-8, without a byte-order mark."""
    if encoding:
        try:
            data = memoryview(str(data, encoding).encode())
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{name} cannot be read with --encoding {encoding}: {error}.") from error
    elif 0 in data[:8] or not all(map_threads(_is_utf8, whole_lines(data))):  # UTF-16 can be valid UTF-8
        data = memoryview(_decoded(name, bytes(data)).encode())
    return data[3:] if data[:3] == codecs.BOM_UTF8 else data


def whole_lines(text: memoryview, size: int = PIECE_BYTES) -> list[memoryview]:
    """Cut text at line ends into pieces of about `size` bytes, for threads to share."""
    cuts = [0]
    while line_end := _LINE_END.search(text, cuts[-1] + size, len(text) - 1):
        cuts.append(line_end.end())
    return [text[start:stop] for start, stop in pairwise([*cuts, len(text)])]


def _is_utf8(data: memoryview) -> bool:
    """Checked by Arrow, which needs no copy and lets other threads run."""
    offsets = pa.array([0, len(data)]).buffers()[1]
    try:
        pa.LargeStringArray.from_buffers(1, offsets, pa.py_buffer(data)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _decoded(name: str, data: bytes) -> str:
    from charset_normalizer import from_bytes

    # A table's few accents are too little to choose among all code pages.
    encodings = _WIDE_ENCODINGS if b"\0" in data[:64] else ["cp1252"]
    match = from_bytes(data, cp_isolation=encodings, threshold=1.0).best()
    if match is None or "\0\0" in str(match)[:1000]:
        raise FileFormatError(
            f"{name} is not a table, or its text is not UTF-8, UTF-16 or Windows-1252. "
            "Save it as CSV UTF-8, or name its encoding with --encoding."
        )
    if match.encoding == "cp1252":
        note(f"{name} was read as Windows-1252. If its letters look wrong, give --encoding.")
    return str(match)


def _unpacked(name: str, file: pa.BufferReader) -> bytes:
    """Large contents are measured before they are kept, since the size that gzip records wraps at 4 GB."""
    try:
        with igzip.open(file) as stream:
            data = stream.read(_UNPACKED_AT_ONCE)
            size = len(data)
            while size <= MOST_BYTES and (piece := stream.read(PIECE_BYTES)):
                size += len(piece)
            check_bytes(name, size)
            if size == len(data):
                return data
            stream.seek(len(data))
            return data + stream.read(size - len(data))
    except (OSError, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
        raise FileFormatError(f"{name} is damaged or cut short: {error}.") from error
