"""A table file's bytes, unpacked within a limit, and their text."""

import codecs
import io
from pathlib import Path

from voxlearn.runtime.errors import FileFormatError, InputError, LimitError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.remarks import note

MOST_BYTES = 2_000_000_000
_PIECE = 2**22
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]


def read_contents(path: Path) -> bytes:
    """The file's bytes, unpacked if it is gzipped."""
    if path.is_dir():
        raise FileFormatError(f"{path} is a folder, where a table is needed.")
    try:
        check_bytes(path.name, path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise FileFormatError(f"Cannot read {path}: {error.strerror or error}.") from error
    return _unpacked(path.name, data) if data.startswith(b"\x1f\x8b") else data


def check_bytes(name: str, size: int) -> None:
    """Refuse contents that are past the limit or would not fit in memory once parsed."""
    if size > MOST_BYTES:
        raise LimitError(f"{name} holds more than {MOST_BYTES / 1e9:g} GB, the limit for a table. Split it.")
    require_memory(4 * size, purpose=f"Reading {name}", instead="Split it, or leave out some columns.")


def to_utf8(name: str, data: bytes, encoding: str | None) -> bytes:
    """The text of `data` in UTF-8, without a byte-order mark."""
    if encoding:
        try:
            data = data.decode(encoding).encode()
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{name} cannot be read with --encoding {encoding}: {error}.") from error
    elif not _is_utf8(data):
        from charset_normalizer import from_bytes

        # Among all code pages, a table's few accents are too little to choose by.
        encodings = _WIDE_ENCODINGS if b"\0" in data[:64] else ["cp1252"]
        match = from_bytes(data, cp_isolation=encodings, threshold=1.0).best()
        if match is None or "\0\0" in str(match)[:1000]:
            raise FileFormatError(
                f"{name} is not a table, or its text is not UTF-8, UTF-16 or Windows-1252. "
                "Save it as CSV UTF-8, or name its encoding with --encoding."
            )
        if match.encoding == "cp1252":
            note(f"{name} was read as Windows-1252. If its letters look wrong, give --encoding.")
        data = str(match).encode()
    return data.removeprefix(codecs.BOM_UTF8)


def _is_utf8(data: bytes) -> bool:
    if b"\0" in data[:8]:  # UTF-16 without a byte-order mark is valid UTF-8 too
        return False
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _unpacked(name: str, data: bytes) -> bytes:
    from isal import igzip, isal_zlib

    try:
        with igzip.open(io.BytesIO(data)) as stream:  # measured first: gzip's own count wraps at 4 GB
            size = 0
            while size <= MOST_BYTES and (piece := stream.read(_PIECE)):
                size += len(piece)
            check_bytes(name, size)
            stream.seek(0)
            return stream.read(size)
    except (OSError, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
        raise FileFormatError(f"{name} is damaged or cut short: {error}.") from error
