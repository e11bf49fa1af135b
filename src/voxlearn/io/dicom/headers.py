"""Finding DICOM files and reading their headers."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import pydicom
from isal import isal_zlib
from pydicom import uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue

from voxlearn.runtime.errors import FileFormatError, LimitError

NATIVE = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian)
_STARTS_WITHOUT_PREAMBLE = (b"\x02\0", b"\x08\0", b"\0\x08")  # the first tag's group, in either byte order
_MOST_INFLATED = 500_000_000
_MOST_FRAMES = 100_000


@dataclass(frozen=True, eq=False)
class Header:
    """A file's elements up to its pixels."""

    path: Path
    dataset: pydicom.Dataset
    syntax: uid.UID
    pixels_at: int | None
    """Where the pixel data's element starts, if there is one."""

    def __getitem__(self, keyword: str) -> Any:
        return value_of(self.dataset, keyword)

    @cached_property
    def frame_groups(self) -> tuple[pydicom.Dataset, ...]:
        return self["PerFrameFunctionalGroupsSequence"] or ()

    @cached_property
    def shared_groups(self) -> tuple[pydicom.Dataset, ...]:
        return self["SharedFunctionalGroupsSequence"] or ()

    @property
    def frame_count(self) -> int:
        count = self["NumberOfFrames"] or 1
        if not isinstance(count, int):
            raise FileFormatError(f"{self.path.name} is damaged: its NumberOfFrames is {count}.")
        if count > _MOST_FRAMES:
            raise LimitError(f"{self.path.name} claims {count:,} frames; the limit is {_MOST_FRAMES:,}.")
        return count

    @property
    def pixel_bytes(self) -> int:
        """The least that the frames take, uncompressed."""
        return self.frame_count * self["Rows"] * self["Columns"] * (self["BitsAllocated"] or 8) // 8

    @property
    def kind(self) -> str:
        """The SOP class in words, such as "CT Image Storage"; empty if the file ends before it."""
        stated = self["SOPClassUID"] or value_of(self.dataset.file_meta, "MediaStorageSOPClassUID")
        return uid.UID(stated or "").name


def value_of(dataset: pydicom.Dataset, keyword: str | int) -> Any:
    """A number, code, UID or sequence; a tuple if there are several; None if it is absent or empty."""
    element = dataset.get(pydicom.datadict.keyword_dict.get(keyword, keyword))  # type: ignore[call-overload]
    return None if element is None else _plain(element.value)


def read_header(path: Path) -> Header | None:
    """The header, or None if this is no DICOM file."""
    with path.open("rb", buffering=2**14) as file:
        start = file.read(1024)
        file.seek(0)
        if start[128:132] == b"DICM":
            return _parsed(path, file, start)
        if start[:2] in _STARTS_WITHOUT_PREAMBLE and start[2:4].count(0):
            with suppress(Exception):  # two bytes are only a hint, and any stray file may start with them
                header = _parsed(path, file, start)
                return header if header["SOPClassUID"] or header["Rows"] else None
        return None


@contextmanager
def lenient() -> Iterator[None]:
    """Silence pydicom on the small breaches of the standard that most scanners commit."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom|highdicom")
        warnings.filterwarnings("ignore", "The DICOM readers are highly experimental")
        yield


def _parsed(path: Path, file: BinaryIO, start: bytes) -> Header:
    deflated = uid.DeflatedExplicitVRLittleEndian.encode() in start
    if deflated:
        _check_inflated_size(path, file)
    dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    implicit, little = dataset.original_encoding
    explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
    found = uid.ImplicitVRLittleEndian if implicit else explicit
    syntax = value_of(dataset.file_meta, "TransferSyntaxUID") or found
    position = file.tell()
    has_pixels = "Rows" in dataset if deflated else b"\x7f" in file.read(2)
    return Header(path, dataset, uid.UID(syntax), position if has_pixels else None)


def _check_inflated_size(path: Path, file: BinaryIO) -> None:
    """A deflated file hides even its header, and pydicom would inflate all of it."""
    read_preamble(file, force=True)
    read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    inflater, size = isal_zlib.decompressobj(-15), 0
    while not inflater.eof and (chunk := file.read(2**14)):
        size += len(inflater.decompress(chunk))
        if size > _MOST_INFLATED:
            raise LimitError(
                f"{path.name} inflates past {_MOST_INFLATED // 10**6} MB, the limit for deflated DICOM."
            )
    file.seek(0)


def _plain(value: Any) -> Any:
    if isinstance(value, MultiValue | list | pydicom.Sequence):
        return tuple(map(_plain, value)) or None
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return None if isinstance(value, str | bytes) and not value else value
