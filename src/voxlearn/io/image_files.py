"""Reading and writing images, whatever their format."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from voxlearn.images.grid import match_grid
from voxlearn.images.image import Image
from voxlearn.images.pictures import with_spacing
from voxlearn.io import npy
from voxlearn.io.limits import naming_damage
from voxlearn.io.request import Request
from voxlearn.io.stored import StoredImage
from voxlearn.io.suv import Calibration, suv_from_options
from voxlearn.runtime.errors import FileFormatError, GeometryError, OutputError
from voxlearn.runtime.messages import warn
from voxlearn.runtime.options import with_option_groups
from voxlearn.runtime.outputs import PathLike, check_outputs, replacing, replacing_folder

ImageLike = Image | PathLike | ArrayLike
"""Also nibabel's and SimpleITK's image objects."""

_NIFTI = (".nii.gz", ".nii")
_NIBABEL = (
    *_NIFTI,
    ".nii.bz2",
    ".mgz",
    ".mgh",
    ".hdr",
    ".hdr.gz",
    ".img",
    ".mnc",
    ".mnc.gz",
    ".par",
    ".head",
)
_BESIDE_A_HEADER = (".rec", ".brik", ".brik.gz", ".img.gz")
_ITK = (".nrrd", ".nhdr", ".mha", ".mhd")
_TIFF = (".tif", ".tiff")
_OTHER_TIFF = (
    ".btf",
    ".tf2",
    ".tf8",
    ".ptif",
    ".ptiff",
    ".lsm",
    ".stk",
    ".svs",
    ".ndpi",
    ".scn",
    ".bif",
    ".qptiff",
)
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PICTURE_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8")
PICTURE_ENDINGS = (".png", ".jpg", ".jpeg", ".bmp", ".gif")
IMAGE_ENDINGS = (*_NIBABEL, *_ITK, *_TIFF, *_OTHER_TIFF, *PICTURE_ENDINGS, ".npy", ".zarr", ".dcm")
"""Any other file, and any folder that is not Zarr, is tried as DICOM."""
_WRITTEN = (*_NIFTI, ".nrrd", ".mha", *_TIFF, ".png", ".npy", ".zarr", ".dcm")
_BY_CHUNK = (*_NIFTI, *_TIFF, ".zarr")
_FOR_CASE_LISTS = 'For a case list, call vl.run_cohort(vl.segment, "cases.csv", "folder"), or the like.'


@with_option_groups
def read_image(
    path: PathLike,
    *,
    series: str | int | None = None,
    time: int | None = None,
    spacing: float | Sequence[float] | None = None,
    roi: str | int | None = None,
    like: ImageLike | None = None,
    calibration: Calibration = Calibration(),
) -> Image:
    """Read NIfTI, DICOM (a folder or a file), NRRD, MHA, TIFF, OME-Zarr, PNG, JPEG or .npy.

    Parameters
    ----------
    path
        The file or folder. Its ending gives the format; any other is tried as DICOM.
    series
        Which of several series: its number, description or UID.
    time
        Which of several time points, echoes or volumes, from 0.
    spacing
        The pixel size in mm of a picture or array: one number, or one for each axis.
    roi
        Which region of an RTSTRUCT, DICOM SEG or Slicer segmentation: its name or number.
    like
        The scan that the file belongs to. The result lies on its grid. An RTSTRUCT needs this.
    calibration
        How PET is converted to SUV; see `Calibration`. Give its fields as keywords, such as
        `stored_unit=True` or `weight_kg=70`.

    Returns
    -------
    Image
        The values, rescaled as the file says, with their affine in mm. PET is in body-weight SUV.

    Examples
    --------
    >>> vl.write_image(np.zeros((4, 5, 6)), "scan.nii.gz")
    >>> read_image("scan.nii.gz").shape
    (4, 5, 6)
    >>> tumour = read_image("rtstruct.dcm", roi="GTV-1", like="dicom/")  # doctest: +SKIP
    """
    request = Request(series, time, roi, calibration=calibration)
    if like is not None:
        scan = as_image(like)
        return match_grid(as_image(path, replace(request, like=scan, labels=roi is not None)), scan)
    image = as_image(path, request)
    return image if spacing is None else with_spacing(image, spacing)


def write_image(image: ImageLike, path: PathLike) -> None:
    """Write an image as .nii.gz, .nii, .nrrd, .mha, .tif, .ome.zarr, .png or .npy.

    Labels on the grid of a DICOM scan can also be written as a DICOM SEG, with the ending .dcm.

    Parameters
    ----------
    image
        An image, an array, or a file to convert.
    path
        The file to write, whose ending gives the format. It is replaced only once the new one is whole.

    Examples
    --------
    >>> scan = vl.Image(np.arange(8.0).reshape(2, 2, 2), np.diag([1, 1, 3, 1]))
    >>> write_image(scan.with_data(scan.data > 4), "bright.nii.gz")
    """
    source = as_image(image)
    check_writable_format(path, like=source)
    with _replacing(path) as temporary:
        _writer(ending(path)).write(source, temporary)


def is_written_by_chunk(path: PathLike) -> bool:
    return ending(path) in _BY_CHUNK


@contextmanager
def filling(like: Image, path: PathLike, sides: Sequence[int]) -> Iterator[Any]:
    """A new file for an image such as `like`, to be filled by `.write(box, values)` in boxes of `sides`."""
    check_writable_format(path, like=like)
    with _replacing(path) as temporary:
        # A mapped file that outgrows its disk ends the process without a message.
        if ending(path) != ".zarr" and shutil.disk_usage(temporary.parent).free < like.data.nbytes:
            raise OutputError(f"Cannot write {path}: it needs {like.data.nbytes / 1e9:,.1f} GB of free disk.")
        with _writer(ending(path)).filling(like, temporary, sides) as output:
            yield output


def check_writable_format(path: PathLike, like: Image | None = None) -> None:
    """Refuse, before any long work, a name whose format cannot be written, or not on the grid of `like`."""
    name, kind = Path(path).name, ending(path)
    if kind not in _WRITTEN:
        raise OutputError(f"Cannot write {name} as an image. End its name with one of {', '.join(_WRITTEN)}.")
    _writer(kind)  # says how to install an extra that is missing
    if kind == ".zarr":
        check_replaceable(Path(path), [like.provenance.path if like else None])
    if like is None:
        return
    if kind == ".png" and like.ndim == 3 and min(like.shape) > 1:
        raise OutputError(f"Cannot write {name}: PNG holds one slice, not {like!r}. Use .tif or .nii.gz.")
    if kind == ".dcm" and not like.space.dicom_files:
        raise OutputError(
            f"Cannot write {name}: DICOM is written only as the segmentation of a DICOM scan. Use .nii.gz."
        )
    if kind == ".dcm" and like.space.dicom_files[0].suffix.lower() == ".zip":
        raise OutputError(f"Cannot write {name}: a SEG needs its scan's files. Unpack the zip file first.")
    if like.space.dicom_files and Path(path).exists():
        check_outputs([path], like.space.dicom_files)


def check_replaceable(store: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse to replace a folder that is no Zarr image, or that holds an input."""
    if not store.exists():
        return
    if not (store.is_dir() and (is_zarr(store) or not any(store.iterdir()))):
        raise OutputError(f"{store} is there already, and is no Zarr image. Choose another name.")
    for source in inputs:
        if source and source.resolve().is_relative_to(store.resolve()):
            raise OutputError(f"{store} holds an input, which would be lost. Choose another name.")


def is_zarr(path: Path) -> bool:
    """Whether this is the folder of a Zarr group or array, whatever its name."""
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def open_stored(path: Path, request: Request) -> StoredImage | None:
    """The image without its voxels, if it can be read by chunk: OME-Zarr, plain NIfTI and most TIFF."""
    with naming_damage(path):
        kind = _format_of(path)
        stored = _reader(kind).open_stored(path.absolute(), request) if kind in _BY_CHUNK else None
    return None if stored and request.calibration.awaits_suv(stored.provenance) else stored


def stored_palettes(paths: Iterable[Path]) -> dict[Path, bytes]:
    """The palette in the header of each file that is a picture. It is empty if the picture has none."""
    pictures = (path for path in paths if ending(path) in (*_TIFF, *PICTURE_ENDINGS))
    palettes = {}
    for path in pictures:
        with suppress(Exception):  # reading the picture will name any damage
            palettes[path] = _reader(_format_of(path)).stored_palette(path)
    return palettes


def as_image(source: ImageLike, request: Request | None = None) -> Image:
    """The `Image` for whatever a public function accepts in its place."""
    if isinstance(source, Image):
        return source
    request = request or Request()
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        named = path.resolve() if path.name in ("", "..") else path  # messages need a name
        with naming_damage(path):
            return _completed(_reader(_format_of(path)).read(named, request), request)
    if "image" in getattr(source, "columns", ()):
        raise FileFormatError(f"This is a table, not an image. {_FOR_CASE_LISTS}")
    libraries = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    if "SimpleITK" in libraries:
        image = _completed(Image.from_simpleitk(source), request)
        image.reverses_arrays = True
        return image
    if "nibabel" in libraries and hasattr(source, "affine"):
        return _completed(Image.from_nibabel(source), request)
    return Image(source)


def ending(path: PathLike) -> str:
    """The part of a name that gives its format, in lower case; or nothing if it is not a known one."""
    name = Path(path).name.lower()
    return next((known for known in IMAGE_ENDINGS if name.endswith(known)), "")


def _completed(image: Image, request: Request) -> Image:
    """What holds in every format: PET is in SUV, and a mask lies as the program that drew it saw its scan."""
    if not request.labels and request.calibration.awaits_suv(image.provenance):
        image = suv_from_options(image, request.calibration)
    if problem := image.provenance.suv_problem:
        warn(f"{image.name} is not in SUV, and will not be measured: {problem}.")
    if image.provenance.lacks_depth and not image.space.scaled:
        image = image.moved(image.affine, space=replace(image.space, lacks_depth=True))
    like = request.like
    if like is None or not image.has_grid:
        return image
    _check_turning(image, like)
    header = like.space.nifti_header
    if request.labels and header is not None and image.shape == like.shape:
        forms = (header.get_qform(coded=True)[0], header.get_sform(coded=True)[0])
        if any(form is not None and np.allclose(form, image.affine, atol=1e-3) for form in forms):
            return like.with_data(image.data, image.provenance)
    return image


def _check_turning(image: Image, like: Image) -> None:
    is_told_by_shape = like.space.turned > 4 and len(set(like.shape)) > 1 and not image.space.placed
    if like.space.turned and not (image.provenance.upright or is_told_by_shape):
        raise GeometryError(
            f"{like.name} is stored turned or mirrored, as its EXIF orientation says. Some programs show "
            f"it upright and others, such as ITK, do not, so it is unknown how {image.name} fits it.\n"
            "Save the picture as PNG from the program in which the mask was drawn, and give that."
        )


def _format_of(path: Path) -> str:
    """The usual ending of the format that a file or folder is read as."""
    kind = ending(path)
    if not path.exists() and path.is_symlink():
        raise FileFormatError(f"{path} links to a file that is not there. With DataLad, run `datalad get`.")
    if not path.exists():
        raise FileFormatError(f"{path} does not exist.")
    if path.is_dir():
        return ".zarr" if kind == ".zarr" or is_zarr(path) else ".dcm"
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise FileFormatError(f"{path.name} is a table, not an image. {_FOR_CASE_LISTS}")
    if kind == ".img" and not any(path.with_suffix(header).exists() for header in (".hdr", ".HDR")):
        return ".dcm"  # some scanners name DICOM so
    if path.name.lower().endswith(_BESIDE_A_HEADER):
        return ".img"
    if kind in ("", ".dcm", *_NIFTI, *_TIFF, *PICTURE_ENDINGS) and (actual := _format_by_content(path)):
        return actual
    return ".tif" if kind in _OTHER_TIFF else kind or ".dcm"


def starts_as_dicom(path: Path) -> bool:
    """Whether a file has DICOM's mark, which follows a preamble of 128 bytes."""
    with path.open("rb") as file:
        return file.read(132).endswith(b"DICM")


def _format_by_content(path: Path) -> str | None:
    """People rename files to convert them. DICOM comes first, since it may pass for TIFF too."""
    if starts_as_dicom(path):
        return ".dcm"
    with path.open("rb") as file:
        start = file.read(4)
    if start in _TIFF_STARTS:
        return ".tif"
    return ".png" if start.startswith(_PICTURE_STARTS) else None


def _reader(kind: str) -> ModuleType:
    """The module for an ending. Its library is slow to import, so that waits until it is needed."""
    if kind in _NIBABEL:
        from voxlearn.io import nifti

        return nifti
    if kind in _ITK:
        from voxlearn.io import itk

        return itk
    if kind in _TIFF:
        from voxlearn.io import tiff

        return tiff
    if kind in PICTURE_ENDINGS:
        from voxlearn.io import png

        return png
    if kind == ".zarr":
        from voxlearn.io import ome_zarr

        return ome_zarr
    if kind == ".dcm":
        from voxlearn.io.dicom import dicom_files

        return dicom_files
    return npy


def _writer(kind: str) -> ModuleType:
    if kind == ".dcm":
        from voxlearn.io.dicom import seg_writer

        return seg_writer
    return _reader(kind)


def _replacing(path: PathLike) -> AbstractContextManager[Path]:
    return replacing_folder(path) if ending(path) == ".zarr" else replacing(path)
