"""Walking through folders, and replacing them."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from voxlearn.runtime.outputs import PathLike, replacing

_UNFINISHED = re.compile(r"\.[0-9a-f]{8}\.(.+)")  # as `replacing` names them


def files_under(folder: Path) -> Iterator[Path]:
    """The files in a folder and its subfolders, in order of name. Links are followed, but not upwards."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        above = {
            Path(parent).resolve(),
            *Path(parent).resolve().parents,
            *map(Path.resolve, Path(parent).parents),
        }
        folders[:] = sorted(name for name in folders if Path(parent, name).resolve() not in above)
        yield from (path for name in sorted(names) if (path := Path(parent, name)).is_file())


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


def remove_unfinished(folder: Path, names: Iterable[str] | None = None) -> None:
    """Delete the temporary files that a killed process left in `folder`: all, or those of these outputs."""
    wanted = None if names is None else set(names)
    for path in folder.glob(".????????.*"):
        if (match := _UNFINISHED.fullmatch(path.name)) and (wanted is None or match[1] in wanted):
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
