"""Walking through folders."""

import os
from collections.abc import Iterator
from pathlib import Path

from voxlearn.runtime.messages import file_name


def files_under(folder: Path) -> Iterator[Path]:
    """The files in a folder and its subfolders, in order of name. Links are followed, but not upwards."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        above = {
            Path(parent).resolve(),
            *Path(parent).resolve().parents,
            *map(Path.resolve, Path(parent).parents),
        }
        folders[:] = sorted(name for name in folders if Path(parent, name).resolve() not in above)
        for name in sorted(names):
            if (path := Path(parent, name)).is_file():
                file_name(path)
                yield path
