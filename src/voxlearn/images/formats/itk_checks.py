"""Checking NRRD and MetaImage files, since ITK returns wrong voxels from a damaged compressed stream."""

import re
from dataclasses import dataclass
from pathlib import Path

from isal import isal_zlib

from voxlearn.runtime.errors import FileFormatError

_LONGEST_HEADER = 2**24


@dataclass(frozen=True)
class TextHeader:
    """A header's fields, with names in lower case and without spaces, and where the voxels start."""

    fields: dict[str, str]
    voxels: Path
    offset: int

    @property
    def big_endian(self) -> bool:
        flags = (self.fields.get(name, "") for name in ("binarydatabyteordermsb", "elementbyteordermsb"))
        return self.fields.get("endian") == "big" or any(flag[:1] in ("T", "t", "1") for flag in flags)


def read_text_header(path: Path, *, nrrd: bool) -> TextHeader:
    """Read as far as the blank line that ends a NRRD header, or MetaImage's line that names the data."""
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        while file.tell() < _LONGEST_HEADER and (line := file.readline(_LONGEST_HEADER)):
            name, *values = re.split(": " if nrrd else "=", line.decode(errors="replace"), maxsplit=1)
            fields[name.strip().replace(" ", "").lower()] = "".join(values).strip()
            if "" in fields if nrrd else "elementdatafile" in fields:
                break
        offset = file.tell()
    detached = fields.get("datafile" if nrrd else "elementdatafile")
    if not (detached or (nrrd and "" in fields)):
        raise FileFormatError(f"{path.name} is cut short, or not what its name says: its header has no end.")
    if detached and detached.upper() != "LOCAL":
        return TextHeader(fields, path.parent / detached, 0)
    return TextHeader(fields, path, offset)


def check_voxels(header: TextHeader, size: int) -> bytearray | None:
    """Check that the `size` bytes of voxels are all there and, if compressed, match their checksum.

    Compressed voxels are returned inflated, so that they need not be inflated twice.
    """
    fields = header.fields
    if not header.voxels.is_file() or fields.get("lineskip", "0") != "0":  # a list of files is left to ITK
        return None
    raw = fields.get("encoding") == "raw" or fields.get("binarydata", "").lower() == "true"
    gzipped = fields.get("encoding") in ("gzip", "gz")
    if gzipped or fields.get("compresseddata", "").lower() == "true":
        inflater = isal_zlib.decompressobj(isal_zlib.MAX_WBITS + 16 * gzipped)
        size += max(0, int(fields.get("byteskip", 0)))
        inflated = bytearray()
        with header.voxels.open("rb") as file:
            file.seek(header.offset)
            while len(inflated) <= size and not inflater.eof:
                if not (chunk := file.read(2**16)):
                    raise EOFError
                inflated += inflater.decompress(chunk)
        if len(inflated) > size or (len(inflated) < size and not gzipped):
            raise ValueError("its voxels do not fit its header")
        return inflated
    if raw and header.voxels.stat().st_size < header.offset + size:
        raise EOFError
    return None
