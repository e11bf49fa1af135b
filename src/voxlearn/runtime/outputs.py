"""Writing files so that nothing is lost."""

import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from voxlearn.runtime.errors import OutputError, VoxlearnError

PathLike = str | os.PathLike[str]

GZIP_LEVEL = 3
"""For isal. Its levels 1 and 2 are faster, but give other bytes for the same input once in 10,000 calls."""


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


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any long work, outputs that cannot be written or would replace an input."""
    sources = [Path(source) for source in inputs if source is not None and Path(source).exists()]
    claimed: set[Path] = set()
    for output in (Path(output) for output in outputs if output is not None):
        if output.exists() and any(output.samefile(source) for source in sources):
            raise OutputError(f"{output} is an input and would be lost. Choose another name for the output.")
        if output.resolve() in claimed:
            raise OutputError(f"{output} is named for two outputs. Give each its own name.")
        claimed.add(output.resolve())
        _try_writing(output)


def _try_writing(output: Path) -> None:
    """Write a little beside `output`. Permissions alone do not show a full disk or a spent quota."""
    folder = next(parent for parent in output.absolute().parents if parent.exists())
    try:
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(4096))
    except OSError as error:
        raise OutputError(f"Cannot write {output} in {folder}: {error.strerror}.") from error
