"""Walking through folders, and finding all the files that one path stands for."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from voxlearn.runtime.messages import file_name


def files_under(folder: Path) -> Iterator[Path]:
    """The files in a folder and its subfolders, in order of name. Links are followed, but not upwards."""
    resolved = cache(Path.resolve)  # each folder is asked for again by all those below it
    for parent, folders, names in os.walk(folder, followlinks=True):
        if folders:
            here = Path(parent)
            above = {resolved(here), *resolved(here).parents, *map(resolved, here.parents)}
            folders[:] = sorted(name for name in folders if resolved(here / name) not in above)
        for name in sorted(names):
            if (path := Path(parent, name)).is_file():
                file_name(path)
                yield path


def companions(path: Path) -> list[Path]:
    """The files that are read with this one: a BIDS sidecar, or the rest of an image in several files."""
    suffix, stem = path.suffix.lower(), re.sub(r"(\.nii)?(\.\w+)?$", "", path.name, count=1, flags=re.I)
    if suffix in (".nhdr", ".mhd"):
        return _data_files(path)
    if path.name.upper() == "DICOMDIR":
        return [path.parent]
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        return [path / "participants.tsv"]
    if suffix in (".tif", ".tiff"):
        return _other_tiffs(path)
    for endings in ((".hdr", ".img", ".mat"), (".par", ".rec")):
        if suffix in endings[:2]:
            return [path.with_suffix(each) for each in (*endings, *map(str.upper, endings))]
    return [path.parent / f"{stem}.json"]


def _data_files(header: Path) -> list[Path]:
    """A detached header names one file, a list of them, or a pattern such as slice%03d.raw."""
    text = ""
    with suppress(OSError, ValueError):  # the job itself will say why it cannot be read
        text = header.read_text(errors="replace")
    named = re.search(r"(?im)^(?:data ?file:|ElementDataFile *=) *(.+?)\s*$", text)
    if named is None:
        return []
    if named[1].split()[0] == "LIST":
        return [header.parent / line.strip() for line in text[named.end() :].splitlines() if line.strip()]
    if numbered := re.fullmatch(r"(.*)%\d*d(.*?)( +-?\d+)*", named[1]):
        before, after = (header.parent / f"{numbered[1]}|{numbered[2]}").as_posix().rsplit("|", 1)
        pattern = f"{glob.escape(before)}[0-9]*{glob.escape(after)}"
        return sorted(map(Path, glob.glob(pattern)))  # noqa: PTH207 (the pattern may be absolute)
    return [header.parent / named[1]]


def _other_tiffs(path: Path) -> list[Path]:
    """OME-TIFF and Micro-Manager may spread one image over many files."""
    import tifffile

    with suppress(Exception), tifffile.TiffFile(path) as file:  # the job itself will name any damage
        spread = [each for each in file.series if each.is_multifile] if file.is_ome or file.is_mmstack else []
        parts = {page.parent.filehandle.path for each in spread for page in each if page is not None}
        return sorted(map(Path, parts))
    return []
