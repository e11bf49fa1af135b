"""The NIfTI-1 and NIfTI-2 headers (nifti1.h, nifti2.h).

They are read here because importing nibabel, which brings pydicom with it, takes longer than reading a scan.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.remarks import warn

RGB = np.dtype((np.uint8, 3))
DATA_TYPES: dict[int, np.dtype[Any]] = {
    2: np.dtype("u1"),
    4: np.dtype("i2"),
    8: np.dtype("i4"),
    16: np.dtype("f4"),
    64: np.dtype("f8"),
    128: RGB,
    256: np.dtype("i1"),
    512: np.dtype("u2"),
    768: np.dtype("u4"),
    1024: np.dtype("i8"),
    1280: np.dtype("u8"),
    2304: np.dtype((np.uint8, 4)),
}
# Each field's type and offset in NIfTI-1, then in NIfTI-2.
_FIELDS = {
    "sizeof_hdr": (("i4", 0), ("i4", 0)),
    "magic": (("S4", 344), ("S8", 4)),
    "dim": (("8i2", 40), ("8i8", 16)),
    "intent_code": (("i2", 68), ("i4", 504)),
    "datatype": (("i2", 70), ("i2", 12)),
    "bitpix": (("i2", 72), ("i2", 14)),
    "pixdim": (("8f4", 76), ("8f8", 104)),
    "vox_offset": (("f4", 108), ("i8", 168)),
    "scl_slope": (("f4", 112), ("f8", 176)),
    "scl_inter": (("f4", 116), ("f8", 184)),
    "xyzt_units": (("u1", 123), ("i4", 500)),
    "descrip": (("S80", 148), ("S80", 240)),
    "qform_code": (("i2", 252), ("i4", 344)),
    "sform_code": (("i2", 254), ("i4", 348)),
    "quatern": (("3f4", 256), ("3f8", 352)),
    "qoffset": (("3f4", 268), ("3f8", 376)),
    "srow": (("(3,4)f4", 280), ("(3,4)f8", 400)),
}
_SIZES = (348, 540)
_MAGIC = (b"n+1", b"n+2\0\r\n\x1a\n")
_METRES, _MILLIMETRES, _MICRONS = 1, 2, 3
_SCANNER_SPACE = 1
_VECTOR_INTENT = 1007


def read_header(stream: Any, path: Path) -> np.void:
    """Read either version in either byte order."""
    start = stream.read(4)
    for version, size in enumerate(_SIZES):
        for order in ("<", ">"):
            if start == np.array(size, f"{order}i4").tobytes():
                content = start + stream.read(size - 4)
                if len(content) < size:
                    raise EOFError
                header: np.void = np.frombuffer(content, _layout(version).newbyteorder(order))[0]
                if header["magic"].startswith(_MAGIC[version][:3]):
                    return header
    raise FileFormatError(f"{path.name} is not a NIfTI file, or its header is damaged.")


def new_header(shape: tuple[int, ...], dtype: np.dtype[Any], affine: NDArray[np.float64], note: str) -> bytes:
    """Everything before the voxels of a file with unscaled values. NIfTI-2 is used only for long axes."""
    version = int(max(shape) >= 2**15)
    header = np.zeros((), _layout(version))
    header["sizeof_hdr"], header["vox_offset"] = _SIZES[version], _SIZES[version] + 4
    header["magic"], header["descrip"] = _MAGIC[version], note.encode()
    header["dim"] = [len(shape), *shape, *[1] * (7 - len(shape))]
    header["intent_code"] = _VECTOR_INTENT if len(shape) == 5 else 0
    header["datatype"] = next(code for code, known in DATA_TYPES.items() if known == dtype)
    header["bitpix"], header["scl_slope"], header["xyzt_units"] = 8 * dtype.itemsize, 1, _MILLIMETRES
    header["sform_code"], header["srow"] = _SCANNER_SPACE, affine[:3]

    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    handedness = np.sign(np.linalg.det(affine[:3, :3]))
    rotation = affine[:3, :3] / spacing * [1, 1, handedness]
    header["pixdim"] = [handedness, *spacing, 1, 1, 1, 1]
    if np.allclose(rotation.T @ rotation, np.eye(3), atol=1e-4):  # a quaternion cannot hold a shear
        header["qform_code"], header["qoffset"] = _SCANNER_SPACE, affine[:3, 3]
        header["quatern"] = _quaternion(rotation)
    return header.tobytes() + bytes(4)


def header_affine(header: np.void, path: Path) -> NDArray[np.float64]:
    """The sform, else the qform, else the spacing alone: the choice that the standard and nibabel make."""
    spacing = np.abs(header["pixdim"][1:4], dtype=np.float64)
    spacing[~(spacing > 0)] = 1
    affine = np.eye(4)
    if header["sform_code"] > 0:
        affine[:3] = header["srow"]
        if header["qform_code"] > 0 and np.linalg.det(affine) * _handedness(header) < 0:
            warn(f"The sform and qform of {path.name} disagree on left and right. The sform was used.")
    elif header["qform_code"] > 0:
        affine[:3, :3] = _rotation(header["quatern"]) * spacing * [1, 1, _handedness(header)]
        affine[:3, 3] = header["qoffset"]
    else:
        lengths = np.where(np.arange(3) < header["dim"][0], header["dim"][1:4], 1)
        affine[:3, :3] = np.diag(spacing * [-1, 1, 1])
        affine[:3, 3] = affine[:3, :3] @ (1 - lengths) / 2
        warn(f"{path.name} gives no orientation, so its left and right are a guess.")
    if header["dim"][0] < 3 or header["dim"][3] == 1:
        affine = with_slice_normal(affine)
    return in_millimetres(affine, int(header["xyzt_units"]), path.name)


def with_slice_normal(affine: NDArray[np.float64]) -> NDArray[np.float64]:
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


def _layout(version: int) -> np.dtype[np.void]:
    formats, offsets = zip(*(versions[version] for versions in _FIELDS.values()), strict=True)
    return np.dtype(
        {"names": [*_FIELDS], "formats": formats, "offsets": offsets, "itemsize": _SIZES[version]}
    )


def _handedness(header: np.void) -> int:
    return -1 if header["pixdim"][0] < 0 else 1


def _rotation(quaternion: NDArray[Any]) -> NDArray[np.float64]:
    vector = quaternion.astype(np.float64)
    rest = 1 - float(vector @ vector)
    if rest < 3 * np.finfo(quaternion.dtype).eps:  # a half turn, blurred by rounding
        rest, vector = 0, vector / np.linalg.norm(vector)
    cross = np.cross(np.eye(3), vector)
    return np.eye(3) + 2 * np.sqrt(rest) * cross + 2 * cross @ cross


def _quaternion(rotation: NDArray[np.float64]) -> NDArray[np.float64]:
    """The vector part of the rotation's unit quaternion, whose real part is not negative."""
    outer = np.empty((4, 4))  # four times the quaternion's outer product with itself
    outer[0, 0] = 1 + rotation.trace()
    outer[0, 1:] = outer[1:, 0] = (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    outer[1:, 1:] = rotation + rotation.T + (1 - rotation.trace()) * np.eye(3)
    row = outer[outer.diagonal().argmax()]
    return row[1:] / np.linalg.norm(row) * (-1 if row[0] < 0 else 1)
