"""NIfTI-1 and NIfTI-2, plain or compressed; and through nibabel MGH, Analyze, MINC, PAR/REC and AFNI."""

import bz2
import io
import json
import math
import re
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.affines import voxel_sizes
from nibabel.volumeutils import array_to_file
from numpy.typing import NDArray

from voxlearn.images.dtypes import storable
from voxlearn.images.image import Image, Provenance, Space, is_sheared
from voxlearn.images.interop import (
    QUATERNION,
    colours_as_axis,
    in_nifti_axes,
    nibabel_affine,
    nifti_affine,
    nifti_description,
    nifti_header,
    nifti_ndim,
    tidy_qform,
)
from voxlearn.images.pictures import note_unknown_spacing, space_read_back
from voxlearn.images.units import value_unit
from voxlearn.io.limits import GZIP_MAGIC, check_length, check_size
from voxlearn.io.request import Request
from voxlearn.io.stored import RawArray, StoredImage, is_rgb
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.messages import gather_messages, warn

_LONGEST_EXTENSIONS = 2**28
_RGB = np.dtype([(colour, np.uint8) for colour in "RGB"])
_UNKNOWN_SPACING = "spacing=unknown"
_LONGEST_DESCRIPTION = 79
_CIFTI_INTENTS = range(3000, 3100)
_FORMS = (
    "qform_code",
    *QUATERNION,
    "qoffset_x",
    "qoffset_y",
    "qoffset_z",
    "sform_code",
    "srow_x",
    "srow_y",
    "srow_z",
)
_LENGTH_BITS, _TIME_BITS = 0o07, 0o70  # of xyzt_units


def read(path: Path, request: Request) -> Image:
    """A fourth axis holds channels, unless a time point is asked for."""
    if not path.name.lower().endswith((".nii", ".nii.gz", ".nii.bz2")):
        return _read_with_nibabel(path, request)
    with path.open("rb") as file:
        gzipped = file.peek(2).startswith(GZIP_MAGIC)
        stream: Any = igzip.IGzipFile(fileobj=file) if gzipped else file
        if is_bzip2 := file.peek(3).startswith(b"BZh"):
            stream = bz2.BZ2File(file)
        header, offset, shape = _read_header(stream, path)
        dtype = header.get_data_dtype()
        check_size(path, shape, dtype.itemsize)
        if not is_bzip2:
            check_length(path, offset + math.prod(shape) * dtype.itemsize, deflated=gzipped)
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
        header, offset, shape = _read_header(file, path)
    dtype = header.get_data_dtype()
    check_length(path, offset + math.prod(shape) * dtype.itemsize)
    if dtype == _RGB:
        return _stored(RawArray(path, offset, (*shape[::-1], 3), np.dtype(np.uint8)), header, path, request)
    if dtype.names:
        return None
    return _stored(RawArray(path, offset, shape[::-1], dtype), header, path, request)


def write(image: Image, path: Path) -> None:
    """Write the values unscaled and in their own type."""
    if image.ndim == 2 and image.space.dicom_files and image.affine[2, :2].any():
        image = image.moved(image.affine, image.data[:, :, None])  # ITK opens 2-D files only if axial
    image = image.with_data(storable(image.data), image.provenance)
    if is_rgb(image):
        data = np.ascontiguousarray(image.data).view(_RGB)[..., 0]
    else:
        data = in_nifti_axes(image.data, image.multichannel)
    with _created(path, image) as file:
        array_to_file(data, file, offset=None)  # type: ignore[arg-type]


@contextmanager
def filling(like: Image, path: Path, sides: Sequence[int]) -> Iterator[StoredImage | None]:
    """A new file to be written box by box. A .nii.gz is compressed from a .nii beside it at the end."""
    plain = path.with_suffix("") if _is_gzipped(path) else path
    try:
        with _created(plain, like) as file:
            offset = file.tell()
            file.truncate(offset + like.data.nbytes)
        yield open_stored(plain, Request())
        if _is_gzipped(path):
            with plain.open("rb") as source, _created(path, like) as target:
                source.seek(offset)
                shutil.copyfileobj(source, target)
    finally:
        if _is_gzipped(path):
            plain.unlink(missing_ok=True)


def _read_with_nibabel(path: Path, request: Request) -> Image:
    # A PAR file lists its slices in any order.
    options = {"strict_sort": True} if path.suffix.lower() in (".par", ".rec") else {}
    try:
        source: Any = nib.load(path, mmap=False, **options)
    except ImportError as error:
        raise FileFormatError(f"{path.name} is MINC 2, which needs h5py: pip install h5py") from error
    check_size(path, source.shape, source.get_data_dtype().itemsize)
    if isinstance(source, nib.AnalyzeImage) and not isinstance(source, nib.Nifti1Pair):
        warn(f"{path.name} is an Analyze file, so its left and right are a guess.")
    data = np.asarray(source.dataobj)
    if isinstance(source, nib.Minc1Image) and data.ndim == 4:  # its time comes first
        data = np.moveaxis(data, 0, -1)
    provenance = Provenance(path, colour=bool(data.dtype.names))
    stored = _with_axes(colours_as_axis(data.T), nibabel_affine(source), provenance, request)
    return replace(stored, space=Space(nifti_header=nifti_header(source))).read()


def _read_header(stream: Any, path: Path) -> tuple[nib.Nifti1Header, int, tuple[int, ...]]:
    """The header, where the values start, and their shape. nibabel's own checks would print to the screen."""
    start = stream.read(nib.Nifti2Header.sizeof_hdr)
    kind: Any = nib.Nifti2Header if nib.Nifti2Header.may_contain_header(start) else nib.Nifti1Header
    header = kind(start[: kind.sizeof_hdr], check=False) if kind.may_contain_header(start) else None
    if header is None or header["magic"] != kind.single_magic:
        raise FileFormatError(f"{path.name} is not a NIfTI file, or its header is damaged or cut short.")
    rank, *lengths = header["dim"].tolist()
    offset = max(float(header["vox_offset"]), kind.single_vox_offset)
    if not (1 <= rank <= 7 and min(lengths[:rank]) > 0 and offset < _LONGEST_EXTENSIONS):
        raise FileFormatError(f"{path.name} is damaged: its header makes no sense.")
    if header["intent_code"] in _CIFTI_INTENTS:
        raise FileFormatError(f"{path.name} is CIFTI, which is not supported: it holds no grid of voxels.")
    tidy_qform(header)
    dtype = header.get_data_dtype()
    if dtype.kind not in "iuf" and not dtype.names:
        raise FileFormatError(
            f"{path.name} holds {header.get_value_label('datatype')} values; an image needs real numbers."
        )
    return header, int(offset), (*lengths[:rank], 1)[: max(2, rank)]


def _stored(
    array: RawArray | NDArray[Any], header: nib.Nifti1Header, path: Path, request: Request
) -> StoredImage:
    colour = bool(header.get_data_dtype().names)
    description, affine = nifti_description(header), nifti_affine(header, path.name)
    provenance = _with_sidecar(Provenance(path, colour=colour).with_facts(description), path)
    stored = _with_axes(array, affine, provenance, request)
    slope = float(header["scl_slope"])
    if math.isfinite(slope) and slope and not colour:
        stored = replace(stored, rescale=(slope, float(np.nan_to_num(header["scl_inter"]))))
    space = space_read_back(affine, _UNKNOWN_SPACING in description)
    return replace(stored, space=replace(space, nifti_header=header))


def _with_axes(
    array: RawArray | NDArray[Any], affine: NDArray[Any], provenance: Provenance, request: Request
) -> StoredImage:
    """The image in an array whose axes are those of a NIfTI file: [channels, [time,]] [z,] y, x[, colour]."""
    rank = len(array.shape) - provenance.colour
    lengths = array.shape[:rank][::-1]
    spatial = tuple(range(rank))[::-1][: nifti_ndim(lengths)]
    times, channels = math.prod(lengths[3:4]), math.prod(lengths[4:] + array.shape[rank:])
    fixed = {}
    if request.time is not None or min(times, channels) > 1:
        time = request.pick_time(provenance.path or Path("the image"), times)
        if times > 1:
            fixed[rank - 4] = time
    return StoredImage(array, spatial, affine, Space(), provenance, fixed)


def _with_sidecar(provenance: Provenance, path: Path) -> Provenance:
    """The modality and unit in a BIDS sidecar. A unit that voxlearn wrote into the file itself is newer."""
    sidecar = path.with_name(re.sub(r"(\.nii)?(\.gz|\.bz2)?$", "", path.name, flags=re.IGNORECASE) + ".json")
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        facts = json.loads(sidecar.read_bytes())
        modality = facts.get("Modality") or ("PT" if "TracerRadionuclide" in facts else provenance.modality)
        modality = modality and modality.upper().replace("PET", "PT").replace("MRI", "MR")
        return replace(provenance, modality=modality, unit=provenance.unit or value_unit(facts.get("Units")))
    return provenance


def _new_header(image: Image) -> nib.Nifti1Header:
    """NIfTI-2 is used only for long axes."""
    note_unknown_spacing(image)
    if is_rgb(image):
        shape, dtype = image.shape, _RGB
    else:
        shape, dtype = in_nifti_axes(image.data, image.multichannel).shape, image.data.dtype
    header = nib.Nifti2Header() if max(shape) >= 2**15 else nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_xyzt_units("mm")
    header.set_intent("vector" if len(shape) == 5 else "none")
    facts = image.facts if image.space.scaled else f"{_UNKNOWN_SPACING} {image.facts}".strip()
    header["descrip"] = textwrap.shorten(facts, _LONGEST_DESCRIPTION, placeholder="", break_on_hyphens=False)
    header.set_sform(image.affine, "scanner")
    # A quaternion cannot hold a shear.
    header.set_qform(image.affine, "unknown" if is_sheared(image.affine, 1e-4) else "scanner")
    if image.space.nifti_header is not None:
        _keep_forms(image.space.nifti_header, header, image.affine)
    return header


def _keep_forms(source: nib.Nifti1Header, header: nib.Nifti1Header, affine: NDArray[np.float64]) -> None:
    """Programs differ in which form they use, so an output lies on its input in all only if it has both."""
    with gather_messages(private=True):
        original = nifti_affine(source, "")
    if np.allclose(original, affine, rtol=1e-6, atol=1e-6):
        for field in _FORMS:
            header[field] = source[field]
        header["pixdim"][:4] = source["pixdim"][:4]
        header["xyzt_units"] = source["xyzt_units"] & _LENGTH_BITS or header["xyzt_units"]
    elif np.allclose(original, source.get_best_affine()) and header["qform_code"]:  # cropped or resampled
        header.set_sform(affine, int(source["sform_code"] or source["qform_code"] or 1))
        qform, code = source.get_qform(coded=True)
        if code and np.allclose(voxel_sizes(qform), voxel_sizes(original), rtol=1e-3):
            header.set_qform(qform @ np.linalg.solve(original, affine), code)
    if header["dim"][0] == source["dim"][0] == 4 and header["dim"][4] == source["dim"][4]:
        header["pixdim"][4], header["toffset"] = source["pixdim"][4], source["toffset"]
        header["xyzt_units"] |= int(source["xyzt_units"]) & _TIME_BITS


@contextmanager
def _created(path: Path, image: Image) -> Iterator[Any]:
    """A new file with its header. A gzipped one holds no name or time, so that its bytes repeat."""
    _new_header(image).write_to(header := io.BytesIO())
    with path.open("wb") as plain:
        stream: Any = (
            igzip.IGzipFile("", "wb", 1, plain, mtime=0) if _is_gzipped(path) else nullcontext(plain)
        )
        with stream as file:
            # At level 1, isal hashes its own address into a first block of more than a few bytes, which
            # changes one file in 10,000. So that block is short. Level 3 is sound, but five times slower.
            file.write(header.getvalue()[:8])
            file.flush()
            file.write(header.getvalue()[8:])
            yield file


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
