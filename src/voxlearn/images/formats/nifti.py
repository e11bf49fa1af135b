"""NIfTI-1 and NIfTI-2 files, plain or gzipped."""

import json
import math
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from voxlearn.images.formats.nifti_header import RGB, header_affine, new_header, read_header
from voxlearn.images.image import Image, Provenance, Space
from voxlearn.images.limits import check_length, check_size
from voxlearn.images.request import Request
from voxlearn.images.stored import RawArray, StoredImage
from voxlearn.images.values import is_rgb, rescaled, storable
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.outputs import GZIP_LEVEL
from voxlearn.runtime.threads import map_blocks

_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # no name and no time, so that the bytes repeat
_LAST_DEFLATE_BLOCK = b"\x03\0"
_BLOCK_BYTES = 2**20
_LONGEST_EXTENSIONS = 2**28


def read(path: Path, request: Request) -> Image:
    """Read a .nii or .nii.gz file. A fourth axis holds channels, unless a time point is asked for."""
    with path.open("rb") as file:
        deflated = file.peek(2)[:2] == _GZIP_HEADER[:2]
        stream: Any = igzip.IGzipFile(fileobj=file) if deflated else file
        header = read_header(stream, path)
        stored = _read_voxels(stream, header, path, deflated)
        stream.read(_BLOCK_BYTES)  # gzip checks its sum on reaching the end
    colour = stored.dtype.names is not None
    stored = structured_to_unstructured(stored)[..., :3] if colour else rescaled(stored, *_rescale(header))
    provenance = Provenance(path, _modality(path, header), colour)
    return arranged(stored, header_affine(header, path), provenance, request)


def open_stored(path: Path, request: Request) -> StoredImage | None:
    """An uncompressed grey volume, with any channels, to be read by chunk."""
    with path.open("rb") as file:
        if file.peek(2)[:2] == _GZIP_HEADER[:2]:
            return None
        header = read_header(file, path)
    offset, shape, dtype = _layout(header, path)
    if dtype.names or len(shape) < 3 or min(shape[:3]) <= 1 or math.prod(shape[4:]) != 1:
        return None
    check_length(path, offset + math.prod(shape) * dtype.itemsize)
    array = RawArray(path, offset, (math.prod(shape[3:]), *shape[2::-1]), dtype)
    fixed = {} if request.time is None else {0: request.pick_time(path, array.shape[0])}
    affine, provenance = header_affine(header, path), Provenance(path, _modality(path, header))
    return StoredImage(array, (3, 2, 1), affine, Space(), provenance, fixed, rescale=_rescale(header))


def arranged(data: NDArray[Any], affine: NDArray[Any], provenance: Provenance, request: Request) -> Image:
    """The image in an array with NIfTI's axes: three of space, time, then channels; and last any colour."""
    path = provenance.path or Path("the image")
    shape = data.shape[: data.ndim - provenance.colour]
    flat = len(shape) < 3 or (len(shape) == 5 and shape[2:4] == (1, 1))
    lengths = (*shape, 1, 1, 1)[:4]
    data = data.reshape(*lengths, -1, order="F")
    if request.time is not None or min(data.shape[3:]) > 1:
        data = data[:, :, :, request.pick_time(path, lengths[3])].copy(order="K")
    data = data.reshape(*lengths[: 2 if flat else 3], -1, order="F")
    several = data.shape[-1] > 1
    return Image(data if several else data[..., 0], affine, multichannel=several, provenance=provenance)


def in_nifti_axes(image: Image) -> NDArray[Any]:
    """The values with a 2-D image's channels on the fifth axis, where they cannot pass for slices."""
    data = storable(image.data)
    return data[:, :, None, None] if image.ndim == 2 and image.multichannel else data


def write(image: Image, path: Path) -> None:
    """Write the values unscaled, in their own type."""
    if is_rgb(image):
        data, shape, dtype = np.moveaxis(image.data, -1, 0), image.shape, RGB
    else:
        data = in_nifti_axes(image)
        shape, dtype = data.shape, data.dtype
    modality = image.provenance.modality
    header = new_header(shape, dtype, image.affine, f"modality={modality}" if modality else "")
    voxels = data.ravel(order="F").view(np.uint8).data
    with path.open("wb") as file:
        file.writelines(_gzipped(header, voxels) if path.suffix.lower() == ".gz" else [header, voxels])


def _rescale(header: nib.Nifti1Header) -> tuple[float, float]:
    slope = float(header["scl_slope"])
    return (slope, float(np.nan_to_num(header["scl_inter"]))) if np.isfinite(slope) and slope else (1, 0)


def _layout(header: nib.Nifti1Header, path: Path) -> tuple[int, list[int], np.dtype[Any]]:
    """Where the stored values start, their shape and their type."""
    rank, *lengths = header["dim"].tolist()
    offset = max(float(header["vox_offset"]), header.sizeof_hdr + 4)
    if not (1 <= rank <= 7 and offset < _LONGEST_EXTENSIONS):
        raise FileFormatError(f"{path.name} is damaged: its header makes no sense.")
    dtype = header.get_data_dtype()
    if dtype.kind not in "iuf" and not dtype.names:
        raise FileFormatError(
            f"{path.name} holds {header.get_value_label('datatype')} values; an image needs real numbers."
        )
    return int(offset), lengths[:rank], dtype


def _read_voxels(stream: Any, header: nib.Nifti1Header, path: Path, deflated: bool) -> NDArray[Any]:
    """The stored values, straight into their array."""
    offset, shape, dtype = _layout(header, path)
    check_size(path, shape, dtype.itemsize)
    check_length(path, offset + math.prod(shape) * dtype.itemsize, deflated=deflated)
    stream.seek(offset)
    data = np.empty(shape[::-1], dtype)
    if stream.readinto(data.reshape(-1).view(np.uint8)) < data.nbytes:
        raise EOFError
    return data.T if dtype.isnative else data.byteswap(inplace=True).view(dtype.newbyteorder()).T


def _gzipped(header: bytes, voxels: memoryview) -> list[bytes]:
    """The parts of one gzip member whose blocks are deflated apart, in threads, as pigz does."""

    def deflate(content: bytes | memoryview) -> bytes:
        deflater = isal_zlib.compressobj(GZIP_LEVEL, wbits=-15)
        return deflater.compress(content) + deflater.flush(isal_zlib.Z_SYNC_FLUSH)

    blocks = map_blocks(lambda start, stop: deflate(voxels[start:stop]), len(voxels), _BLOCK_BYTES)
    checksum = isal_zlib.crc32(voxels, isal_zlib.crc32(header))
    trailer = struct.pack("<II", checksum, (len(header) + len(voxels)) % 2**32)
    return [_GZIP_HEADER, deflate(header), *blocks, _LAST_DEFLATE_BLOCK, trailer]


def _modality(path: Path, header: nib.Nifti1Header) -> str | None:
    """From a BIDS sidecar, or from the description that `write` leaves."""
    sidecar = path.with_name(re.sub(r"(\.nii)?(\.gz)?$", "", path.name, flags=re.IGNORECASE) + ".json")
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        return json.loads(sidecar.read_bytes())["Modality"].upper().replace("PET", "PT").replace("MRI", "MR")
    described = re.fullmatch(rb"modality=([A-Z]+)", header["descrip"].item())
    return described[1].decode() if described else None
