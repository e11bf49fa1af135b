"""The .vxl file: a zip of one JSON document and the arrays that it names. See docs/vxl-format.md."""

import io
import json
import math
import zipfile
import zlib
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from voxlearn.runtime.errors import FileFormatError, LimitError, VoxlearnError
from voxlearn.runtime.formatting import to_plain
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.outputs import PathLike, replacing

FORMAT_VERSION = 1

_DOCUMENT = "model.json"
_REFERENCE = "$array"
_NUMBERS = "biuf"
_MOST_DOCUMENT_BYTES = 2**26
_MOST_BYTES = 2**32
_SIGNS_OF_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, TypeError, ValueError)


def write_container(document: dict[str, Any], path: PathLike) -> None:
    """Write nested dicts and lists of JSON's types and numeric arrays. Paths keep only their last part."""
    members: dict[str, bytes] = {}
    plain = _without_arrays(
        {"format": "voxlearn model", "format_version": FORMAT_VERSION, **document}, members
    )
    members = {_DOCUMENT: json.dumps(plain, indent=1).encode(), **members}
    _check_sizes(path, len(members[_DOCUMENT]), sum(map(len, members.values())))
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)  # dated 1980, so that equal models are equal files
            entry.create_system, entry.external_attr = 3, 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED, compresslevel=1)


def read_container(path: PathLike) -> dict[str, Any]:
    """The document of a file, with its arrays in their places."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _read_document(archive, Path(path))
    except VoxlearnError:
        raise
    except OSError as error:
        raise FileFormatError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _SIGNS_OF_DAMAGE as error:
        raise FileFormatError(f"{path} is damaged or is not a voxlearn model: {error}.") from error


def _without_arrays(value: Any, members: dict[str, bytes]) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in _NUMBERS:
        name, stream = f"arrays/{len(members)}.npy", io.BytesIO()
        portable = value.astype(value.dtype.newbyteorder("<"), order="C", copy=False)
        npy.write_array(stream, portable, version=(1, 0), allow_pickle=False)
        members[name] = stream.getvalue()
        return {_REFERENCE: name}
    if isinstance(value, dict):
        return {key: _without_arrays(item, members) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_arrays(item, members) for item in value]
    return value.name if isinstance(value, PurePath) else to_plain(value)


def _read_document(archive: zipfile.ZipFile, path: Path) -> dict[str, Any]:
    sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
    if _DOCUMENT not in sizes:
        raise ValueError(f"it holds no {_DOCUMENT}")
    _check_sizes(path, sizes[_DOCUMENT], sum(sizes.values()))
    require_memory(2 * sum(sizes.values()), purpose=f"Opening {path}", instead="Use a larger machine.")
    with archive.open(_DOCUMENT) as stream:
        text = stream.read(sizes[_DOCUMENT])
    _check_version(json.loads(text), path)
    unread = set(sizes)

    def with_array(node: dict[str, Any]) -> Any:
        if list(node) != [_REFERENCE]:
            return node
        name = node[_REFERENCE]
        if name not in unread:
            raise FileFormatError(f"{path} is damaged: the array {name} is missing. Copy or train it again.")
        unread.remove(name)
        return _read_array(archive, name, sizes[name])

    return json.loads(text, object_hook=with_array)


def _check_version(document: Any, path: Path) -> None:
    version = document.get("format_version") if isinstance(document, dict) else None
    if not isinstance(version, int) or version < 1:
        raise ValueError("it states no format version")
    if version > FORMAT_VERSION:
        raise FileFormatError(
            f"{path} has format version {version}, and this voxlearn reads up to version {FORMAT_VERSION}. "
            "Upgrade voxlearn to open it."
        )


def _check_sizes(path: PathLike, document_bytes: int, all_bytes: int) -> None:
    for size, limit, part in (
        (document_bytes, _MOST_DOCUMENT_BYTES, "description"),
        (all_bytes, _MOST_BYTES, "content"),
    ):
        if size > limit:
            raise LimitError(
                f"The {part} of {path} takes {size / 2**20:,.0f} MiB; the limit is {limit / 2**20:,.0f}."
            )


def _read_array(archive: zipfile.ZipFile, name: str, size: int) -> NDArray[Any]:
    with archive.open(name) as stream:
        npy.read_magic(stream)
        shape, _, dtype = npy.read_array_header_1_0(stream)
        if dtype.kind not in _NUMBERS or math.prod(shape) * dtype.itemsize != size - stream.tell():
            raise ValueError(f"{name} does not hold the numbers that its header promises")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
