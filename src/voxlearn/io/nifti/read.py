"""Reading .nii and .nii.gz files."""

import json
import math
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from voxlearn.images.image import Image, Provenance, Space
from voxlearn.images.pictures import space_read_back
from voxlearn.io.limits import check_length, check_size
from voxlearn.io.nifti.header import UNKNOWN_SPACING, header_affine, read_header, voxel_layout
from voxlearn.io.request import Request
from voxlearn.io.stored import RawArray, StoredImage
from voxlearn.io.voxel_bytes import GZIP_MAGIC


def read(path: Path, request: Request) -> Image:
    """A fourth axis holds channels, unless a time point is asked for."""
    with path.open("rb") as file:
        deflated = file.peek(2).startswith(GZIP_MAGIC)
        stream: Any = igzip.IGzipFile(fileobj=file) if deflated else file
        header = read_header(stream, path)
        offset, shape, dtype = voxel_layout(header, path)
        check_size(path, shape, dtype.itemsize)
        check_length(path, offset + math.prod(shape) * dtype.itemsize, deflated=deflated)
        stream.seek(offset)
        data = np.empty(shape[::-1], dtype)
        if stream.readinto(data.reshape(-1).view(np.uint8)) < data.nbytes:
            raise EOFError
        stream.read(2**16)  # gzip checks its sum on reaching the end
    return _stored(colours_as_axis(data), header, path, request).read()


def open_stored(path: Path, request: Request) -> StoredImage | None:
    """The image to be read by chunk; None if it is compressed or RGBA."""
    with path.open("rb") as file:
        if file.peek(2).startswith(GZIP_MAGIC):
            return None
        header = read_header(file, path)
    offset, shape, dtype = voxel_layout(header, path)
    check_length(path, offset + math.prod(shape) * dtype.itemsize)
    if not dtype.names:
        return _stored(RawArray(path, offset, shape[::-1], dtype), header, path, request)
    rgb = RawArray(path, offset, (*shape[::-1], 3), np.dtype(np.uint8))
    return _stored(rgb, header, path, request) if len(dtype.names) == 3 else None


def colours_as_axis(data: NDArray[Any]) -> NDArray[Any]:
    """NIfTI's RGB and RGBA types as a last axis of red, green and blue."""
    return structured_to_unstructured(data)[..., :3] if data.dtype.names else data


def from_nifti_axes(
    array: RawArray | NDArray[Any], affine: NDArray[Any], provenance: Provenance, request: Request
) -> StoredImage:
    """The image in an array whose axes are those of a NIfTI file: [channels, [time,]] [z,] y, x[, colour]."""
    rank = len(array.shape) - provenance.colour
    lengths = array.shape[:rank][::-1]
    flat = rank < 3 or (rank == 5 and lengths[2:4] == (1, 1))
    spatial = tuple(range(rank))[::-1][: 2 if flat else 3]
    times, channels = math.prod(lengths[3:4]), math.prod(array.shape[: max(0, rank - 4)] + array.shape[rank:])
    fixed = {}
    if request.time is not None or min(times, channels) > 1:
        time = request.pick_time(provenance.path or Path("the image"), times)
        fixed = {rank - 4: time} if times > 1 else {}
    return StoredImage(array, spatial, affine, Space(), provenance, fixed)


def _stored(
    array: RawArray | NDArray[Any], header: nib.Nifti1Header, path: Path, request: Request
) -> StoredImage:
    colour, description = bool(header.get_data_dtype().names), header["descrip"].item().decode("latin-1")
    affine, slope = header_affine(header, path), float(header["scl_slope"])
    stored = from_nifti_axes(array, affine, Provenance(path, _modality(path, description), colour), request)
    is_scaled = math.isfinite(slope) and slope and not colour
    rescale = (slope, float(np.nan_to_num(header["scl_inter"]))) if is_scaled else (1, 0)
    return replace(stored, rescale=rescale, space=space_read_back(affine, UNKNOWN_SPACING in description))


def _modality(path: Path, description: str) -> str | None:
    """From a BIDS sidecar, or from the description in a file that voxlearn wrote."""
    sidecar = path.with_name(re.sub(r"(\.nii)?(\.gz)?$", "", path.name, flags=re.IGNORECASE) + ".json")
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        return json.loads(sidecar.read_bytes())["Modality"].upper().replace("PET", "PT").replace("MRI", "MR")
    described = re.match(r"modality=([A-Z]+)\b", description)
    return described[1] if described else None
