"""What a NIfTI header says of an image's type and place."""

import io
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from voxlearn.images.image import Image, is_sheared
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.messages import warn

UNKNOWN_SPACING = "spacing=unknown"

_METRES, _MICRONS = 1, 3
_LONGEST_EXTENSIONS = 2**28


def read_header(stream: Any, path: Path) -> nib.Nifti1Header:
    """Read either version in either byte order, without its extensions."""
    start = stream.read(4)
    for kind in (nib.Nifti1Header, nib.Nifti2Header):
        for order in ("<", ">"):
            if start == np.array(kind.sizeof_hdr, f"{order}i4").tobytes():
                content = start + stream.read(kind.sizeof_hdr - 4)
                if len(content) < kind.sizeof_hdr:
                    raise EOFError
                header = kind(content, order, check=False)
                if header["magic"] == kind.single_magic:
                    return header
    raise FileFormatError(f"{path.name} is not a NIfTI file, or its header is damaged.")


def voxel_layout(header: nib.Nifti1Header, path: Path) -> tuple[int, tuple[int, ...], np.dtype[Any]]:
    """Where the stored values start, their shape and their type."""
    rank, *lengths = header["dim"].tolist()
    offset = max(float(header["vox_offset"]), header.sizeof_hdr + 4)
    if not (1 <= rank <= 7 and min(lengths[:rank]) > 0 and offset < _LONGEST_EXTENSIONS):
        raise FileFormatError(f"{path.name} is damaged: its header makes no sense.")
    dtype = header.get_data_dtype()
    if dtype.kind not in "iuf" and not dtype.names:
        raise FileFormatError(
            f"{path.name} holds {header.get_value_label('datatype')} values; an image needs real numbers."
        )
    return int(offset), (*lengths[:rank], 1)[: max(2, rank)], dtype


def new_header(image: Image, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    """Everything before the voxels of a file with unscaled values. NIfTI-2 is used only for long axes."""
    header = nib.Nifti2Header() if max(shape) >= 2**15 else nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_xyzt_units("mm")
    header.set_intent("vector" if len(shape) == 5 else "none")
    facts = [f"modality={image.provenance.modality}"] if image.provenance.modality else []
    header["descrip"] = " ".join(facts if image.space.scaled else [*facts, UNKNOWN_SPACING])
    header.set_sform(image.affine, "scanner")
    # A quaternion cannot hold a shear.
    header.set_qform(image.affine, "unknown" if is_sheared(image.affine, 1e-4) else "scanner")
    stream = io.BytesIO()
    header.write_to(stream)
    return stream.getvalue()


def header_affine(header: nib.Nifti1Header, path: Path) -> NDArray[np.float64]:
    """The sform, else the qform, else the spacing alone."""
    header = header.copy()
    handedness = -1 if header["pixdim"][0] < 0 else 1
    spacing = np.abs(header["pixdim"][1:4])
    header["pixdim"][:4] = [handedness, *np.where(spacing > 0, spacing, 1)]
    affine = header.get_best_affine()
    if not (header["sform_code"] or header["qform_code"]):
        warn(f"{path.name} gives no orientation, so its left and right are a guess.")
    elif header["qform_code"] and np.linalg.det(affine) * handedness < 0:
        warn(f"The sform and qform of {path.name} disagree on left and right. The sform was used.")
    if header["dim"][0] < 3 or header["dim"][3] == 1:
        affine = _with_slice_normal(affine)
    return in_millimetres(affine, int(header["xyzt_units"]), path.name)


def _with_slice_normal(affine: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give a single slice a thickness of 1 if its header gives it none."""
    if not affine[:3, 2].any() and (normal := np.cross(affine[:3, 0], affine[:3, 1])).any():
        affine[:3, 2] = normal / np.linalg.norm(normal)
    return affine


def in_millimetres(affine: NDArray[np.float64], units: int, name: str) -> NDArray[np.float64]:
    """Apply the header's unit of length."""
    scale = {_METRES: 1e3, _MICRONS: 1e-3}.get(units & 7, 1)
    if scale > 1 and np.abs(affine[:3, :3]).max() >= 0.1:
        warn(f"{name} says that its voxels are {np.abs(affine[:3, :3]).max():g} metres wide. Taken as mm.")
        scale = 1
    return affine * np.array([[scale], [scale], [scale], [1]])
