"""Writing files and folders so that nothing is lost."""

import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from voxlearn.runtime.errors import OutputError, VoxlearnError
from voxlearn.runtime.folders import companions, files_under

PathLike = str | os.PathLike[str]

GZIP_LEVEL = 3
"""For isal. Its levels 1 and 2 are faster, but give other bytes for the same input once in 10,000 calls."""

_UNFINISHED = re.compile(r"\.[0-9a-f]{8}\.(.+)")  # as `replacing` names them


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary name with the same ending, which becomes `path` only if the block succeeds."""
    target = Path(path)
    temporary = target.with_name(f".{uuid.uuid4().hex[:8]}.{target.name}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        temporary.replace(target)
    except VoxlearnError:
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {target}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def replacing_folder(path: PathLike) -> Iterator[Path]:
    """As `replacing`, for a folder. What killed runs left of it is cleared away too."""
    target = Path(path)
    remove_unfinished(target.parent, [target.name])
    try:
        with replacing(target) as temporary:
            temporary.mkdir()
            yield temporary
            if target.exists():  # a folder cannot be renamed onto another
                target.rename(target.with_name(f".00000000.{target.name}"))
    finally:
        remove_unfinished(target.parent, [target.name])


def move_folder(source: Path, target: Path) -> None:
    """Give a finished folder the name `target`, in place of any that has it."""
    with replacing_folder(target) as empty:
        empty.rmdir()
        source.rename(empty)


def remove_unfinished(folder: Path, names: Iterable[str] | None = None) -> None:
    """Delete the temporary files that a killed process left in `folder`: all, or those of these outputs."""
    wanted = None if names is None else set(names)
    for path in folder.glob(".????????.*"):
        if (match := _UNFINISHED.fullmatch(path.name)) and (wanted is None or match[1] in wanted):
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, outputs that cannot be written or would replace an input or each other.

    An input stands for every file that is read with it, under any name or link. The time grows with the sum
    of their numbers, so that a whole cohort can be checked.
    """
    targets = [Path(output) for output in outputs if output is not None]
    read = {Path(source) for source in inputs if source is not None}
    if any(map(os.path.exists, targets)):
        read |= {part for source in read for part in companions(source)}
    # Of the formats that are written, only this one is read from a folder, whichever series is chosen.
    if any(target.suffix.lower() == ".dcm" and target.exists() for target in targets):
        read |= {file for source in read for file in files_under(source)}
    sources = {file_identity(source): source for source in read}
    sources.pop(None, None)
    # A Zarr image is a folder that is replaced whole.
    stores = {target.resolve(): target for target in targets if target.suffix.lower() == ".zarr"}
    for path in (*sources.values(), *targets) if stores else ():
        for store in stores.keys() & path.resolve().parents:
            raise OutputError(f"{path} would be lost when {stores[store]} is written. Choose another name.")
    named: set[str] = set()
    for target in targets:
        if file_identity(target) in sources:
            raise OutputError(f"{target} is an input and would be lost. Choose another name for the output.")
        if (name := os.path.realpath(target).casefold()) in named:
            raise OutputError(f"{target} is named for two outputs. Give each its own name.")
        named.add(name)
    for target in {target.parent: target for target in reversed(targets)}.values():
        _try_writing(target)


def check_same_kind(path: PathLike, endings: tuple[str, ...]) -> None:
    """Refuse to replace a file whose name shows it to be something else, such as a scan."""
    if Path(path).suffix.lower() not in endings and os.path.lexists(path):
        raise OutputError(f"{path} would be lost. Give the output a name that ends in {endings[0]}.")


def file_identity(path: Path) -> tuple[int, int] | None:
    """What all names of one file or folder share. None if there is no such file."""
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _try_writing(output: Path) -> None:
    """Write a little beside `output`. Permissions alone do not show a full disk or a spent quota."""
    folder = next(parent for parent in output.absolute().parents if parent.exists())
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(4096))
    except OSError as error:
        raise OutputError(f"Cannot write {output} in {folder}: {error.strerror}.") from error
