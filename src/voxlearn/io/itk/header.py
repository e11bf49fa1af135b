"""How a NRRD or MetaImage file stores its voxels, which ITK does not tell."""

from dataclasses import dataclass
from pathlib import Path

from voxlearn.runtime.errors import FileFormatError

_LONGEST_HEADER = 2**24


@dataclass(frozen=True)
class TextHeader:
    """A header's fields, with names in lower case and without spaces, and where the voxels start."""

    fields: dict[str, str]
    voxels: Path
    offset: int

    @property
    def byte_order(self) -> str:
        flag = "binarydatabyteordermsb" if "binarydatabyteordermsb" in self.fields else "elementbyteordermsb"
        return ">" if self._is_true(flag) or self.fields.get("endian", "").lower() == "big" else "<"

    @property
    def encoding(self) -> str:
        """One of raw, gzip and zlib; or a rarer one's name."""
        if self._is_true("compresseddata"):
            return "zlib"
        stated = self.fields.get("encoding", "raw" if self._is_true("binarydata") else "text").lower()
        return "gzip" if stated == "gz" else stated

    @property
    def skipped(self) -> int | None:
        """The bytes before the voxels; None unless they are in one file, at a stated place."""
        count = int(self.fields.get("byteskip", 0))
        others = {self.fields.get(name, "0") for name in ("lineskip", "headersize")}
        return count if count >= 0 and others == {"0"} and self.voxels.is_file() else None

    def is_interleaved(self, shape: tuple[int, ...], components: int) -> bool:
        """Whether the file surely holds a voxel's components first, then the axes of `shape` in order."""
        if "sizes" not in self.fields:
            return True
        if components > 1 and not self.fields.get("spacedirections", "").startswith("none"):
            return False
        return self.fields["sizes"].split() == list(map(str, (components,) * (components > 1) + shape))

    def _is_true(self, name: str) -> bool:
        return self.fields.get(name, "").startswith(("T", "t", "1"))


def itk_format(path: Path) -> str:
    return "NrrdImageIO" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImageIO"


def read_text_header(path: Path) -> TextHeader:
    """Read as far as the blank line that ends a NRRD header, or MetaImage's line that names the data."""
    nrrd = itk_format(path) == "NrrdImageIO"
    separator, last = (": ", "") if nrrd else ("=", "elementdatafile")
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        while last not in fields and (line := file.readline(_LONGEST_HEADER - file.tell())):
            name, _, value = line.decode(errors="replace").partition(separator)
            fields[name.strip().replace(" ", "").lower()] = value.strip()
        offset = file.tell()
    detached = fields.get("datafile" if nrrd else last)
    if not (detached or (nrrd and last in fields)):
        raise FileFormatError(f"{path.name} is cut short, or not what its name says: its header has no end.")
    if detached and detached.upper() != "LOCAL":
        return TextHeader(fields, path.parent / detached, 0)
    return TextHeader(fields, path, offset)
