"""Reading and writing images, whatever their format."""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

from numpy.typing import ArrayLike

from voxlearn.images.damage import naming_damage
from voxlearn.images.grid import match_grid
from voxlearn.images.image import Image
from voxlearn.images.pictures import with_spacing
from voxlearn.images.request import Request
from voxlearn.runtime.errors import FileFormatError, OutputError
from voxlearn.runtime.outputs import PathLike, check_outputs, replacing

ImageLike = Image | PathLike | ArrayLike
"""Also nibabel's and SimpleITK's image objects."""

# The module in `formats` for each ending. Any other file, and any folder, is tried as DICOM.
_WRITERS = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".nrrd": "itk",
    ".mha": "itk",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".png": "png",
    ".npy": "npy",
    ".dcm": "dicom.seg_writer",
}
READERS = {
    **_WRITERS,
    **dict.fromkeys([".nhdr", ".mhd"], "itk"),
    **dict.fromkeys([".jpg", ".jpeg", ".bmp"], "png"),
    **dict.fromkeys([".mgz", ".mgh", ".hdr", ".img"], "nibabel_images"),
    ".dcm": "dicom.read",
}


def read_image(
    path: PathLike,
    *,
    series: str | int | None = None,
    time: int | None = None,
    spacing: float | Sequence[float] | None = None,
    roi: str | int | None = None,
    like: ImageLike | None = None,
) -> Image:
    """Read NIfTI, DICOM (a folder or a file), NRRD, MHA, TIFF, PNG, JPEG or .npy.

    Parameters
    ----------
    series
        Which of several series: its number, description or UID.
    time
        Which of several time points, echoes or volumes, from 0.
    spacing
        The pixel size in mm of a picture or array: one number, or one for each axis.
    roi
        Which region of an RTSTRUCT, DICOM SEG or Slicer segmentation: its name or number.
    like
        The scan that the file belongs to. The result lies on its grid; an RTSTRUCT has no other.
    """
    if like is not None:
        scan = as_image(like)
        return match_grid(as_image(path, Request(series, time, roi, scan, labels=roi is not None)), scan)
    image = as_image(path, Request(series, time, roi))
    return image if spacing is None else with_spacing(image, spacing)


def write_image(image: ImageLike, path: PathLike) -> None:
    """Write .nii.gz, .nii, .nrrd, .mha, .tif, .png or .npy; or labels of a DICOM series as SEG, .dcm."""
    source = as_image(image)
    check_writable_format(path, like=source)
    with replacing(path) as temporary:
        _module(_WRITERS[ending(path)]).write(source, temporary)


def check_writable_format(path: PathLike, like: Image | None = None) -> None:
    """Refuse, before any long work, a name whose format cannot be written, or not on the grid of `like`."""
    name, kind = Path(path).name, _WRITERS.get(ending(path))
    if kind is None:
        raise OutputError(f"Cannot write {name} as an image. End its name with one of {', '.join(_WRITERS)}.")
    if kind == "itk":
        _module(kind)  # says how to install SimpleITK
    if like is None:
        return
    if kind == "png" and like.ndim == 3 and min(like.shape) > 1:
        raise OutputError(f"Cannot write {name}: PNG holds one slice, not {like!r}. Use .tif or .nii.gz.")
    if ending(path) == ".dcm" and not like.space.dicom_files:
        raise OutputError(
            f"Cannot write {name}: DICOM is written only as the segmentation of a DICOM scan. Use .nii.gz."
        )
    if Path(path).exists():
        check_outputs([path], like.space.dicom_files)


def as_image(source: ImageLike, request: Request | None = None) -> Image:
    """The `Image` for whatever a public function accepts in its place."""
    if isinstance(source, Image):
        return source
    if isinstance(source, str | os.PathLike):
        return _read(Path(source), request or Request())
    libraries = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    if "SimpleITK" in libraries:
        return Image.from_simpleitk(source)
    return (
        Image.from_nibabel(source) if "nibabel" in libraries and hasattr(source, "affine") else Image(source)
    )


def ending(path: PathLike) -> str:
    """The part of a name that gives its format, in lower case; or nothing if it is not a known one."""
    name = Path(path).name.lower()
    return next((known for known in READERS if name.endswith(known)), "")


def _read(path: Path, request: Request) -> Image:
    with naming_damage(path):
        if not path.exists():
            raise FileFormatError(f"{path} does not exist.")
        is_pair = ending(path) != ".img" or path.with_suffix(".hdr").exists()  # some scanners name DICOM so
        kind = READERS[ending(path) if ending(path) and is_pair and not path.is_dir() else ".dcm"]
        image: Image = _module(kind).read(path if path.name not in ("", "..") else path.resolve(), request)
        return image


def _module(name: str) -> ModuleType:
    return import_module(f"voxlearn.images.formats.{name}")
