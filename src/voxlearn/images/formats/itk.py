"""NRRD and MetaImage files, Slicer's segmentations, and SimpleITK's image objects."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.formats.itk_checks import TextHeader, check_voxels, read_text_header
from voxlearn.images.grid import as_volume
from voxlearn.images.image import LPS_TO_RAS, Image, Provenance
from voxlearn.images.limits import check_size
from voxlearn.images.regions import Region, merge_regions
from voxlearn.images.request import Request
from voxlearn.images.units import millimetres
from voxlearn.images.values import storable
from voxlearn.runtime.errors import import_extra

sitk = import_extra("SimpleITK", extra="itk", purpose="Reading or writing NRRD and MHA")

_COLOUR_KEY = "voxlearn_colour"
_MODALITY_KEY = "voxlearn_modality"


def read(path: Path, request: Request) -> Image:
    """Read a .nrrd, .nhdr, .mha or .mhd file."""
    nrrd = path.suffix.lower() in (".nrrd", ".nhdr")
    header = read_text_header(path, nrrd=nrrd)
    source, data = _read_checked(path, header, "NrrdImageIO" if nrrd else "MetaImageIO")
    if source.GetDimension() == 4 and request.time is not None:
        source = source[..., request.pick_time(path, source.GetSize()[3])]
        request = replace(request, time=None)
    image = to_image(source, path, data)
    if nrrd:
        image = _with_stated_geometry(image, header.fields)
    if source.HasMetaDataKey("Segment0_ID") or source.HasMetaDataKey("Segment0_Name"):
        return merge_regions(_segments(source, image), image, request)
    if request.time is None:
        return image
    return image.channels()[request.pick_time(path, image.channel_count)]


def write(image: Image, path: Path) -> None:
    """Write a compressed .nrrd or .mha file. A .seg.nrrd file also names its segments, for Slicer."""
    target = from_image(image)
    if path.name.lower().endswith(".seg.nrrd"):
        from voxlearn.images.labels import label_array, label_dtype

        labels = label_array(image)
        target = from_image(image.with_data(labels.astype(label_dtype(labels.max()))))
        for index, label in enumerate(np.setdiff1d(labels, [0]).tolist()):
            name = image.provenance.label_names.get(label, f"Label {label}")
            fields = {"ID": f"Segment_{label}", "Name": name, "LabelValue": label, "Layer": 0}
            for key, value in fields.items():
                target.SetMetaData(f"Segment{index}_{key}", str(value))
    if image.provenance.modality:
        target.SetMetaData(_MODALITY_KEY, image.provenance.modality)
    if image.provenance.colour:
        target.SetMetaData(_COLOUR_KEY, "RGB")
    io = "NrrdImageIO" if path.suffix.lower() == ".nrrd" else "MetaImageIO"
    try:
        sitk.WriteImage(target, str(path), useCompression=True, compressionLevel=1, imageIO=io)
    except RuntimeError as error:
        raise OSError(str(error).strip().splitlines()[-1]) from error


def to_image(source: Any, path: Path | None = None, data: NDArray[Any] | None = None) -> Image:
    """The `Image` in a SimpleITK object, or in a reader's header and its `data`.

    A fourth axis, like a pixel's components, holds channels.
    """
    rank = source.GetDimension()
    ndim = min(rank, 3)
    affine = np.eye(4)
    steps = np.reshape(source.GetDirection(), (rank, rank)) * source.GetSpacing()
    affine[:ndim, :ndim] = steps[:ndim, :ndim]
    affine[:ndim, 3] = source.GetOrigin()[:ndim]
    data = sitk.GetArrayFromImage(source) if data is None else data
    data = data.transpose(*range(rank)[::-1], *range(rank, data.ndim))
    if data.shape[ndim:] == (1,):
        data = data[..., 0]
    modality = _field(source, _MODALITY_KEY) or _field(source, "0008|0060")
    provenance = Provenance(path, modality and modality.strip(), colour=source.HasMetaDataKey(_COLOUR_KEY))
    return Image(data, LPS_TO_RAS @ affine, multichannel=data.ndim > ndim, provenance=provenance)


def from_image(image: Image) -> Any:
    """An `Image` as a SimpleITK object. A 2-D image off the plane z = 0 becomes a volume of one slice."""
    affine = LPS_TO_RAS @ image.affine
    ndim = 2 if image.ndim == 2 and not affine[2, [0, 1, 3]].any() else 3
    data = storable(image.data if ndim == 2 else as_volume(image))
    data = data.transpose(*range(ndim)[::-1], *range(ndim, data.ndim))
    target = sitk.GetImageFromArray(data, isVector=image.multichannel)
    spacing = np.linalg.norm(affine[:ndim, :ndim], axis=0)
    target.SetSpacing(spacing.tolist())
    target.SetDirection((affine[:ndim, :ndim] / spacing).ravel().tolist())
    target.SetOrigin(affine[:ndim, 3].tolist())
    return target


def _read_checked(path: Path, header: TextHeader, io: str) -> tuple[Any, NDArray[Any] | None]:
    """An ITK image; or its reader and the voxels, if checking them has already inflated a plain array."""
    reader = sitk.ImageFileReader()
    reader.SetImageIO(io)
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        pixel = sitk.Image([1, 1], reader.GetPixelID())
        item_size = pixel.GetSizeOfPixelComponent()
        components = reader.GetNumberOfComponents()
        shape = reader.GetSize() + (components,) * (components > 1)
        check_size(path, shape, item_size)
        size = math.prod(shape) * item_size
        inflated = check_voxels(header, size)
        plain = components == 1 and len(shape) < 4 and not header.big_endian
        if plain and inflated and len(inflated) == size:
            dtype = sitk.GetArrayViewFromImage(pixel).dtype
            return reader, np.frombuffer(inflated, dtype).reshape(shape[::-1])
        return reader.Execute(), None
    except RuntimeError as error:  # ITK's text is a trace whose last line has the cause
        raise ValueError(str(error).strip().splitlines()[-1]) from error


def _with_stated_geometry(image: Image, fields: dict[str, str]) -> Image:
    """ITK ignores a NRRD file's unit, and makes up a grid for a bare array."""
    unit = millimetres(fields.get("spaceunits", "").partition(" ")[0].strip('"')) or 1
    has_grid = "spacedirections" in fields or "spacings" in fields
    affine = np.diag([unit, unit, unit, 1]) @ image.affine if has_grid else None
    return Image(image.data, affine, multichannel=image.multichannel, provenance=image.provenance)


def _segments(source: Any, image: Image) -> list[Region]:
    """Slicer's segments. Before version 4.11 each had a layer to itself, and no label value."""
    layers = image.channels()
    indices = {
        int(match[1]) for key in source.GetMetaDataKeys() if (match := re.match(r"Segment(\d+)_", key))
    }

    def segment(index: int) -> Region:
        value = _field(source, f"Segment{index}_LabelValue")
        number = _field(source, f"Segment{index}_Layer") or (0 if len(layers) == 1 else index)
        layer = layers[int(number)].data
        return Region(
            int(value) if value and len(layers) == 1 else index + 1,
            _field(source, f"Segment{index}_Name") or f"Segment {index + 1}",
            lambda: layer == int(value) if value else layer != 0,
        )

    return [segment(index) for index in sorted(indices)]


def _field(source: Any, key: str) -> str | None:
    return source.GetMetaData(key) if source.HasMetaDataKey(key) else None
