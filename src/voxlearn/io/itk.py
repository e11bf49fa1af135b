"""NRRD and MetaImage files, and Slicer's segmentations, through SimpleITK."""

import gzip
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images import interop
from voxlearn.images.grid import as_volume
from voxlearn.images.image import Image, itk_provenance
from voxlearn.images.interop import itk_field
from voxlearn.images.labels import label_array, label_dtype
from voxlearn.images.pictures import note_unknown_spacing, space_read_back
from voxlearn.images.units import millimetres, value_unit
from voxlearn.io.limits import GZIP_MAGIC, check_size
from voxlearn.io.named_regions import NamedRegion, merge_regions
from voxlearn.io.request import Request
from voxlearn.io.stored import StoredImage
from voxlearn.runtime.errors import FileFormatError

sitk = interop.import_simpleitk()

_LONGEST_HEADER = 2**24
_SPACING_KEY = "voxlearn_spacing"


def read(path: Path, request: Request) -> Image:
    """A fourth axis, like a voxel's components, holds channels unless a time point is asked for."""
    fields, offset = _header_fields(path)
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if _is_nrrd(path) else "MetaImageIO")
    reader.SetFileName(str(path))
    with _errors_as(ValueError):
        reader.ReadImageInformation()
        data = _voxels(reader, fields, offset, path)
    rank, fixed = reader.GetDimension(), {}
    segmented = any(map(reader.HasMetaDataKey, ["Segment0_ID", "Segment0_Name"]))
    if not segmented and (request.time is not None or (rank == 4 and data.shape[-1] > 1)):
        axis = 0 if rank == 4 else rank
        fixed[axis] = request.pick_time(path, data.shape[axis])
    affine = interop.itk_affine(reader)
    space = space_read_back(affine, reader.HasMetaDataKey(_SPACING_KEY))
    provenance = itk_provenance(reader, path)
    if stated := value_unit(fields.get("sampleunits", "").strip('"')):
        provenance = replace(provenance, unit=stated)
    slope = float(fields.get("elementtointensityfunctionslope", 1))
    rescale = (slope, float(fields.get("elementtointensityfunctionoffset", 0)))
    axes = tuple(range(rank))[::-1][:3]
    image = _with_stated_grid(
        StoredImage(data, axes, affine, space, provenance, fixed, (), rescale).read(), fields, path
    )
    return merge_regions(_segments(reader, image), image, request) if segmented else image


def write(image: Image, path: Path) -> None:
    """Write a compressed file. A .seg.nrrd also names its segments, for Slicer."""
    note_unknown_spacing(image)
    fields = {}
    if path.name.lower().endswith(".seg.nrrd"):
        labels = label_array(image)
        image = image.with_data(labels.astype(label_dtype(labels.max())), image.provenance)
        fields = _segment_fields(image)
    if image.provenance.modality:
        fields[interop.ITK_MODALITY_KEY] = image.provenance.modality
    if image.provenance.colour:
        fields[interop.ITK_COLOUR_KEY] = "RGB"
    if not image.space.scaled:
        fields[_SPACING_KEY] = "unknown"
    target = image.to_simpleitk()
    for key, value in fields.items():
        target.SetMetaData(key, value)
    written = path.with_suffix(path.suffix.lower())  # for .MHA, ITK would write two other files
    with _errors_as(OSError):
        sitk.WriteImage(target, str(written), useCompression=True, compressionLevel=2)
    written.replace(path)


def _is_nrrd(path: Path) -> bool:
    return path.suffix.lower() in (".nrrd", ".nhdr")


def _header_fields(path: Path) -> tuple[dict[str, str], int]:
    """The fields, some of which ITK does not pass on, by names in lower case; and the header's length."""
    separator, last = (": ", "") if _is_nrrd(path) else ("=", "elementdatafile")
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        while last not in fields and (line := file.readline(_LONGEST_HEADER - file.tell())):
            name, _, value = line.decode(errors="replace").partition(separator)
            fields[name.strip().replace(" ", "").lower()] = value.strip()
        if last in fields or "datafile" in fields:
            return fields, file.tell()
    raise FileFormatError(f"{path.name} is cut short, or not what its name says: its header has no end.")


def _voxels(reader: Any, fields: dict[str, str], offset: int, path: Path) -> NDArray[Any]:
    """The array of [time,] [z,] y, x, component."""
    shape = (*reader.GetSize()[::-1], reader.GetNumberOfComponents())
    dtype = sitk.GetArrayFromImage(sitk.Image([1, 1], reader.GetPixelID())).dtype
    check_size(path, shape, dtype.itemsize)
    nbytes = math.prod(shape) * dtype.itemsize
    name = fields.get("datafile") or fields.get("elementdatafile", "local")
    file, offset = (path, offset) if name.lower() == "local" else (path.parent / name, 0)
    skips = {fields.get(field, "0") for field in ("headersize", "lineskip", "byteskip")}
    if file.is_file() and skips == {"0"}:
        is_gzipped = fields.get("encoding", "").lower() in ("gz", "gzip") or file.suffix.lower() == ".gz"
        if is_gzipped or _is_true(fields.get("compresseddata")):
            data = np.empty(shape, dtype.newbyteorder(_byte_order(fields)))
            is_whole = _inflate(np.fromfile(file, np.uint8, offset=offset), data)
            if is_whole and (shape[-1] == 1 or not _is_nrrd(path)):  # NRRD's components may be on any axis
                return data
            if not _is_nrrd(path):
                return _from_several_streams(file, offset, data)
            del data
        elif _is_true(fields.get("binarydata")) and file.stat().st_size < offset + nbytes:
            raise EOFError
    return sitk.GetArrayFromImage(reader.Execute()).reshape(shape)


def _inflate(stream: NDArray[np.uint8], data: NDArray[Any]) -> bool:
    """Whether `stream` filled `data`. ITK checks no sum, so from a damaged one it returns wrong voxels."""
    from imagecodecs import deflate_decode, gzip_decode

    decode: Any = gzip_decode if bytes(stream[:2]) == GZIP_MAGIC else deflate_decode
    return len(decode(stream.data, out=data.reshape(-1).view(np.uint8).data)) == data.nbytes


def _from_several_streams(file: Path, offset: int, data: NDArray[Any]) -> NDArray[Any]:
    """Parallel compressors join several gzip streams, which ITK reads only in NRRD."""
    with file.open("rb") as source:
        source.seek(offset)
        if not source.peek(2).startswith(GZIP_MAGIC):
            raise EOFError
        with gzip.GzipFile(fileobj=source) as stream:
            if stream.readinto(data.reshape(-1).view(np.uint8).data) < data.nbytes:
                raise EOFError
            stream.read(1)  # checks the last sum
    return data


def _byte_order(fields: dict[str, str]) -> str:
    flag = fields.get("binarydatabyteordermsb", fields.get("elementbyteordermsb"))
    return ">" if _is_true(flag) or fields.get("endian", "").lower() == "big" else "<"


def _is_true(value: str | None) -> bool:
    return (value or "").startswith(("T", "t", "1"))


def _with_stated_grid(image: Image, fields: dict[str, str], path: Path) -> Image:
    """ITK ignores a file's units of length, and makes up a grid for a bare NRRD array."""
    if _is_nrrd(path) and not ("spacedirections" in fields or "spacings" in fields):
        return Image(image.data, multichannel=image.multichannel, provenance=image.provenance)
    stated = fields.get("spaceunits") or fields.get("units") or fields.get("distanceunits", "")
    lengths = [length for unit in re.findall(r'[^"\s]+', stated) if (length := millimetres(unit))] or [1]
    lengths += lengths[-1:] * 2
    return image.moved(np.diag([*lengths[:3], 1]) @ image.affine)


def _segments(reader: Any, image: Image) -> list[NamedRegion]:
    """Slicer's segments. Before version 4.11 each had a layer to itself, and no label value."""
    layers = image.channels()
    matches = (re.match(r"Segment(\d+)_", key) for key in reader.GetMetaDataKeys())

    def segment(index: int) -> NamedRegion:
        value = itk_field(reader, f"Segment{index}_LabelValue")
        layer = layers[int(itk_field(reader, f"Segment{index}_Layer") or (0 if len(layers) == 1 else index))]
        return NamedRegion(
            int(value) if value and len(layers) == 1 else index + 1,
            itk_field(reader, f"Segment{index}_Name") or f"Segment {index + 1}",
            lambda: layer.data == int(value) if value else layer.data != 0,
        )

    return [segment(index) for index in sorted({int(match[1]) for match in matches if match})]


def _segment_fields(labels: Image) -> dict[str, str]:
    from scipy.ndimage import find_objects

    fields: dict[str, str] = {}
    values = np.setdiff1d(labels.data, [0])
    boxes = find_objects(np.searchsorted(values, as_volume(labels), side="right"))
    for index, (label, box) in enumerate(zip(values.tolist(), boxes, strict=True)):
        name = labels.provenance.label_names.get(label, f"Label {label}")
        own = {"ID": f"Segment_{label}", "Name": name, "LabelValue": str(label), "Layer": "0"}
        own["Extent"] = " ".join(f"{span.start} {span.stop - 1}" for span in box)
        fields |= {f"Segment{index}_{key}": value for key, value in own.items()}
    return fields


@contextmanager
def _errors_as(kind: type[Exception]) -> Iterator[None]:
    """Raise only the cause of an error in ITK, which is the last line of a trace."""
    try:
        yield
    except RuntimeError as error:
        raise kind(str(error).strip().splitlines()[-1]) from error
