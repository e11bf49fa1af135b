"""Keeping finished cases beside their output, so that a second run does only what is missing or changed.

A case is kept as JSON, under a key of the program's source, the work's settings and the content of every file
that either names. Times and folders play no part, so a study can be copied or moved and still resume.
"""

import dataclasses
import hashlib
import json
import pickle
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

from voxlearn.runtime.folders import files_under, remove_unfinished
from voxlearn.runtime.messages import Messages
from voxlearn.runtime.outputs import PathLike, replacing

RECORDS = ".voxlearn"
_DETACHED = (".nhdr", ".mhd")

_keeping: ContextVar[tuple[Path, Iterator[int]] | None] = ContextVar("keeping", default=None)


@contextmanager
def resuming(output: PathLike | None, *, folder: bool = False) -> Iterator[None]:
    """Keep the cases that finish inside for `output`, a file or a folder, and use those kept before."""
    if output is None:
        yield
        return
    home = Path(output).absolute()
    records = home / RECORDS if folder else home.with_name(f".{home.name}{RECORDS}")
    token = _keeping.set((records, count(1)))
    try:
        yield
    finally:
        _keeping.reset(token)
    remove_unfinished(records)


@dataclass(frozen=True)
class Shelf:
    """The kept cases of one step. A case has a `name`, and may have `outputs`: the paths that it writes."""

    folder: Path
    step: int
    work: str
    """A digest of the code and the settings."""
    restore: Callable[[Any], Any]

    def key(self, case: Any) -> str:
        return fingerprint([self.work, case])

    def fetch(self, case: Any, key: str) -> tuple[Any, Messages] | None:
        """The value and messages, if they were kept under this key and the outputs are still as written."""
        with suppress(OSError, ValueError, KeyError, TypeError):  # a damaged record only costs time
            record = json.loads(self._path(case).read_bytes())
            if record["key"] == key and record["outputs"] == _written(case):
                return self.restore(record["value"]), Messages(**record["messages"])
        return None

    def keep(self, case: Any, key: str, value: Any, messages: Messages) -> None:
        record = {"key": key, "outputs": _written(case), "value": value, "messages": messages}
        with replacing(self._path(case)) as temporary:
            temporary.write_text(json.dumps(record, default=_as_json), "utf-8")

    def _path(self, case: Any) -> Path:
        return self.folder / f"{self.step}-{case.name}.json"


def next_shelf(work: object, restore: Callable[[Any], Any]) -> Shelf | None:
    """The shelf for one more pass over the cases, or None outside `resuming`."""
    if (keeping := _keeping.get()) is None:
        return None
    return Shelf(keeping[0], next(keeping[1]), fingerprint([code_version(), work]), restore)


def fingerprint(value: Any) -> str:
    """A digest of settings, with each path standing for its name and content."""
    return hashlib.sha256(repr(_essence(value)).encode(errors="backslashreplace")).hexdigest()


def file_stamps(path: Path) -> list[tuple[str, int, int, int]]:
    """The name, size and times of every file of an image. Writing to one, or replacing it, changes them."""
    parts = [part for part in (path, *_companions(path)) if part.exists()]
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
        return value.name, [_content(part) for part in (value, *_companions(value))]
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


def _companions(path: Path) -> list[Path]:
    """The files that are read with this one: a BIDS sidecar, or the rest of an image in several files."""
    suffix, stem = path.suffix.lower(), re.sub(r"(\.nii)?(\.\w+)?$", "", path.name, count=1, flags=re.I)
    if suffix in _DETACHED and path.is_file():
        header = path.read_text(errors="replace")
        named = re.findall(r"(?im)^(?:data ?file:|ElementDataFile *=) *(.+?)\s*$", header)
        whole = [path.parent / name for name in named if (path.parent / name).is_file()]
        return whole or [path.parent]  # a list or a pattern of files
    if path.name.upper() == "DICOMDIR":
        return [path.parent]
    if suffix in (".tif", ".tiff"):
        return _other_tiffs(path)
    if suffix in (".hdr", ".img"):
        return [path.with_suffix(ending) for ending in (".hdr", ".img", ".mat", ".HDR", ".IMG", ".MAT")]
    return [path.parent / f"{stem}.json"]


def _other_tiffs(path: Path) -> list[Path]:
    """OME-TIFF and Micro-Manager may spread one image over many files."""
    import tifffile

    with suppress(Exception), tifffile.TiffFile(path) as file:  # the job itself will name any damage
        spread = [each for each in file.series if each.is_multifile] if file.is_ome or file.is_mmstack else []
        parts = {page.parent.filehandle.path for each in spread for page in each if page is not None}
        return sorted(map(Path, parts))
    return []


def _content(path: Path) -> str | None:
    """None if it cannot be read: the work itself then says why."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb", buffering=0) as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        if path.is_dir():
            files = files_under(path)
            return fingerprint([(file.relative_to(path).as_posix(), _content(file)) for file in files])
    return None


def _written(case: Any) -> list[list[Any]]:
    return [[path.name, _content(path)] for path in getattr(case, "outputs", ())]


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else vars(value)
