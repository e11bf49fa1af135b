"""Reading .nrrd, .nhdr, .mha and .mhd files, and Slicer's segmentations.

ITK reads the header. The usual encodings of the voxels are read here: that saves a copy, and ITK returns
wrong voxels from a damaged compressed stream.
"""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from imagecodecs import deflate_decode, gzip_decode
from numpy.typing import NDArray

from voxlearn.images.image import Image
from voxlearn.images.units import millimetres
from voxlearn.io.itk.header import TextHeader, itk_format, read_text_header
from voxlearn.io.itk.objects import field, from_itk_axes, itk_errors_as, sitk
from voxlearn.io.limits import check_length, check_size
from voxlearn.io.named_regions import Region, merge_regions
from voxlearn.io.request import Request


def read(path: Path, request: Request) -> Image:
    """A fourth axis, like a voxel's components, holds channels unless a time point is asked for."""
    header, reader = read_text_header(path), sitk.ImageFileReader()
    reader.SetImageIO(itk_format(path))
    reader.SetFileName(str(path))
    with itk_errors_as(ValueError):
        reader.ReadImageInformation()
        stored = from_itk_axes(_voxels(reader, header, path), reader, path)
    segmented = any(map(reader.HasMetaDataKey, ["Segment0_ID", "Segment0_Name"]))
    has_time = reader.GetDimension() == 4
    if not segmented and (request.time is not None or (has_time and reader.GetNumberOfComponents() > 1)):
        axis = 0 if has_time else reader.GetDimension()
        stored = replace(stored, fixed={axis: request.pick_time(path, stored.array.shape[axis])})
    image = _with_nrrd_grid(stored.read(), header.fields) if "sizes" in header.fields else stored.read()
    return merge_regions(_segments(reader, image), image, request) if segmented else image


def _voxels(reader: Any, header: TextHeader, path: Path) -> NDArray[Any]:
    """The array of [time,] [z,] y, x, component."""
    size, components = reader.GetSize(), reader.GetNumberOfComponents()
    dtype = sitk.GetArrayFromImage(sitk.Image([1, 1], reader.GetPixelID())).dtype
    check_size(path, size + (components,) * (components > 1), dtype.itemsize)
    shape = (*size[::-1], components)
    if header.skipped is not None and header.encoding in ("raw", "gzip", "zlib"):
        length = math.prod(shape) * dtype.itemsize
        content = _decoded(header, header.skipped, length)
        if len(content) == length and header.is_interleaved(size, components):
            return content.view(dtype.newbyteorder(header.byte_order)).reshape(shape)
        del content  # it has served as a check
    return sitk.GetArrayFromImage(reader.Execute()).reshape(shape)


def _decoded(header: TextHeader, skipped: int, length: int) -> NDArray[np.uint8]:
    """The `length` bytes of the voxels; fewer if they continue in a second gzip stream."""
    if header.encoding == "raw":
        content = np.fromfile(header.voxels, np.uint8, length, offset=header.offset + skipped)
    else:
        check_length(header.voxels, skipped + length, deflated=True)
        stream: Any = np.fromfile(header.voxels, np.uint8, offset=header.offset)
        content = np.empty(skipped + length, np.uint8)
        inflate = gzip_decode if header.encoding == "gzip" else deflate_decode
        content = content[skipped : len(inflate(stream.data, out=content.data))]
    if len(content) < length and header.encoding != "gzip":
        raise EOFError
    return content


def _with_nrrd_grid(image: Image, fields: dict[str, str]) -> Image:
    """ITK ignores a NRRD file's unit, and makes up a grid for a bare array."""
    if not ("spacedirections" in fields or "spacings" in fields):
        return Image(image.data, multichannel=image.multichannel, provenance=image.provenance)
    unit = millimetres(fields.get("spaceunits", "").partition(" ")[0].strip('"')) or 1
    return image.moved(np.diag([unit, unit, unit, 1]) @ image.affine)


def _segments(reader: Any, image: Image) -> list[Region]:
    """Slicer's segments. Before version 4.11 each had a layer to itself, and no label value."""
    layers = image.channels()
    matches = (re.match(r"Segment(\d+)_", key) for key in reader.GetMetaDataKeys())

    def segment(index: int) -> Region:
        value = field(reader, f"Segment{index}_LabelValue")
        layer = layers[int(field(reader, f"Segment{index}_Layer") or (0 if len(layers) == 1 else index))].data
        return Region(
            int(value) if value and len(layers) == 1 else index + 1,
            field(reader, f"Segment{index}_Name") or f"Segment {index + 1}",
            lambda: layer == int(value) if value else layer != 0,
        )

    return [segment(index) for index in sorted({int(match[1]) for match in matches if match})]
