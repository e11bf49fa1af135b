"""Keeping finished cases and chunks beside their output, so that a second run does only what is left.

Each is kept as JSON, under a key of the program's source, the work's settings and the content of every file
that either names. Times and folders play no part, so a study can be copied or moved and still resume.
"""

import base64
import dataclasses
import hashlib
import io
import json
import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from voxlearn.runtime.folders import companions, files_under
from voxlearn.runtime.outputs import PathLike, replacing

RECORDS = ".voxlearn"
_ARRAY = "npy in base64"


@dataclass(frozen=True)
class Checkpoint:
    """A folder with a record of each finished case or chunk. It can be sent to another process."""

    folder: Path

    @classmethod
    def beside(cls, file: PathLike) -> Self:
        """The checkpoint of a run whose output is one file, such as a table or a model."""
        path = Path(file).absolute()
        return cls(path.with_name(f".{path.name}{RECORDS}"))

    def step(self, name: str) -> "Checkpoint":
        """The checkpoint of one pass over the cases, apart from those of the run's other passes."""
        return Checkpoint(self.folder / name.lower().replace(" ", "-"))

    def fetch(self, name: str, key: str, written: Callable[[], Any]) -> Any:
        """What was kept under this key, if `written()` finds the outputs as they were then. Else None."""
        with suppress(Exception):  # a damaged record or output only costs time
            record = json.loads((self.folder / f"{name}.json").read_bytes(), object_hook=_from_json)
            if record["key"] == key and record["written"] == written():
                return record["value"]
        return None

    def keep(self, name: str, key: str, written: Any, value: Any) -> None:
        """Record finished work. Arrays come back as they were, tuples as lists and dataclasses as dicts."""
        record = {"key": key, "written": written, "value": value}
        with replacing(self.folder / f"{name}.json") as temporary:
            temporary.write_text(json.dumps(record, default=_as_json), "utf-8")


def fingerprint(value: Any) -> str:
    """A digest of settings, with each path standing for its name and content."""
    return hashlib.sha256(repr(_essence(value)).encode(errors="backslashreplace")).hexdigest()


def file_stamps(path: Path) -> list[tuple[str, int, int, int]]:
    """The name, size and times of every file of an image. Writing to one, or replacing it, changes them."""
    parts = [part for part in (path, *companions(path)) if part.exists()]
    files = [file.absolute() for part in parts for file in (files_under(part) if part.is_dir() else [part])]
    return [(str(file), (it := file.stat()).st_size, it.st_mtime_ns, it.st_ctime_ns) for file in files]


@cache
def code_version() -> str:
    """The release and a digest of the source, since a checkout changes between releases."""
    from importlib.metadata import version

    package = Path(__file__).parents[1]
    files = sorted([*package.rglob("*.py"), *package.rglob("*.toml")])
    source = hashlib.sha256(b"".join(file.read_bytes() for file in files).replace(b"\r\n", b"\n"))
    return f"{version('voxlearn')} ({source.hexdigest()[:12]})"


def _essence(value: Any) -> Any:
    """`value` in plain types whose `repr` is the same in every process."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Path):
        return value.name, [content_digest(part) for part in (value, *companions(value))]
    if isinstance(value, Mapping):
        return [(key, _essence(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [_essence(item) for item in value]
    if isinstance(value, partial):
        return _essence([value.func, value.args, value.keywords])
    if dataclasses.is_dataclass(value):
        compared = (field.name for field in dataclasses.fields(value) if field.compare)
        return type(value).__qualname__, _essence({name: getattr(value, name) for name in compared})
    return hashlib.sha256(pickle.dumps(value)).hexdigest()


def content_digest(path: Path) -> str | None:
    """None if it cannot be read: the work itself then says why."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb", buffering=0) as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        if path.is_dir():
            files = files_under(path)
            return fingerprint([(file.relative_to(path).as_posix(), content_digest(file)) for file in files])
    return None


def _as_json(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        np.save(buffer := io.BytesIO(), value, allow_pickle=False)
        return {_ARRAY: base64.b64encode(buffer.getvalue()).decode()}
    return vars(value)


def _from_json(content: dict[str, Any]) -> Any:
    if _ARRAY in content:
        return np.load(io.BytesIO(base64.b64decode(content[_ARRAY])))
    return content
