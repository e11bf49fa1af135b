"""TIFF files, plain, ImageJ and OME, through tifffile. An image is [slice,] row, column[, channel]."""

import logging
import math
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC

from voxlearn.algorithms.volumes.boxes import Box
from voxlearn.images.dtypes import storable
from voxlearn.images.image import Image, Provenance, Space
from voxlearn.images.pictures import (
    ORIENTATIONS,
    from_palette,
    picture_affine,
    space_without_depth,
    visible_colours,
)
from voxlearn.images.units import millimetres, value_unit
from voxlearn.io import geometry_note
from voxlearn.io.limits import check_length, check_size
from voxlearn.io.request import Option, Request
from voxlearn.io.stored import FileArray, RawArray, StoredImage, is_rgb
from voxlearn.runtime.errors import FileFormatError, OutputError
from voxlearn.runtime.threads import thread_count

_DAMAGE = re.compile("corrupt|invalid (page )?offset|missing|failed to read", re.IGNORECASE)
_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
_OTHER_COLOURS = (PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB)
_JPEG = (6, 7, 33003, 33005, 34712)  # codes of compression, with JPEG 2000's
_STRAIGHT_LINE, _POLYNOMIALS = 0, (0, 1, 2, 3)  # as ImageJ's CurveFitter numbers them
_BESIDE_A_SLIDE = ("Thumbnail", "Label", "Macro", "Map", "Overview")
_FACTS_TAG = 65433  # for private use
_RESOLUTION_UNITS = {2: 25.4, 3: 10, 4: 1, 5: 1e-3}
_PRINTING_DPI = (0, 1, 3, 72, 75, 96, 100, 120, 144, 150, 180, 192, 200, 220, 240, 300, 330, 350, 400, 600)
_IMAGEJ_TYPES = (np.uint8, np.uint16, np.float32)
_FIXED_UUID = "urn:uuid:00000000-0000-0000-0000-000000000000"  # so that the bytes repeat

Sizes = tuple[float | None, float | None, float | None]


def read(path: Path, request: Request) -> Image:
    """Read one series at one time, as a viewer shows it; but a microscope's colour tables are not applied."""
    with _opened(path) as file:
        series, fixed = _choose(file, path, request)
        if fixed:  # only the pages of that time are read
            array: FileArray | NDArray[Any] = _array_in_file(series, path)
        else:
            check_size(path, series.shape, series.dtype.itemsize)
            array = series.asarray(maxworkers=thread_count())
        image = _stored(array, fixed, series, path, request).read()
        data, provenance = image.data, image.provenance
        if (palette := _palette(series)) is not None:
            data, colours = from_palette(storable(data), palette)
            provenance = replace(provenance, colour=data.ndim > image.data.ndim, palette=colours)
        elif meaning := _meaning(series, path, request):
            data = meaning(data)
            provenance = replace(provenance, colour=series.keyframe.photometric == PHOTOMETRIC.SEPARATED)
        elif provenance.colour or _has_alpha(series):
            data = visible_colours(data, alpha=data.shape[-1] in (2, 4))
        note = series.keyframe.tags.valueof(geometry_note.TIFF_TAG)
    return geometry_note.restored(image.with_data(storable(data), provenance), note)


def open_stored(path: Path, request: Request) -> StoredImage | None:
    """The image to be read by chunk; None if it is partly transparent, or its numbers stand for others."""
    with _opened(path) as file:
        series, fixed = _choose(file, path, request)
        page = series.keyframe
        if _has_alpha(series) or (_is_colour(series, request) and page.extrasamples):
            return None
        if _palette(series) is not None or _meaning(series, path, request):
            return None
        stored = _stored(_array_in_file(series, path), fixed, series, path, request)
        return geometry_note.restored_in_file(stored, page.tags.valueof(geometry_note.TIFF_TAG))


def stored_palette(path: Path) -> bytes:
    """The palette in a file's header. Empty if there is none."""
    with _opened(path) as file:
        if (palette := _palette(file.series[0])) is not None:
            return palette.tobytes()
    return b""


def write(image: Image, path: Path) -> None:
    """Write ImageJ's TIFF; or OME-TIFF, if the name asks for it or ImageJ cannot hold the values."""
    _write(image.with_data(storable(image.data), image.provenance), path, blank=False)


@contextmanager
def filling(like: Image, path: Path, sides: Sequence[int]) -> Iterator[StoredImage | None]:
    """A new file to be written box by box."""
    _write(like, path, blank=True)
    yield open_stored(path, Request())


@dataclass(frozen=True)
class _TiledArray:
    """A series of which a box is read from only the tiles or strips that it touches."""

    path: Path
    series: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...]

    def __getitem__(self, box: Box) -> NDArray[Any]:
        return self._array[box]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), astuple(self)  # another process opens the file for itself

    @cached_property
    def _array(self) -> Any:
        with _opened(self.path) as file:
            array = _as_zarr(file.series[self.series])
        weakref.finalize(self, array.store.close)
        return array


def _as_zarr(series: Any) -> Any:
    import zarr

    return zarr.open_array(series.aszarr(level=0), mode="r")


def _array_in_file(series: Any, path: Path) -> FileArray:
    if series.dataoffset is None or series.keyframe.is_tiled or series.is_multifile:
        return _TiledArray(path, _index(series), series.shape, series.dtype, _as_zarr(series).chunks)
    check_length(path, series.dataoffset + series.nbytes)
    return RawArray(path, series.dataoffset, series.shape, series.dtype.newbyteorder(series.parent.byteorder))


def _index(series: Any) -> int:
    return [each is series for each in series.parent.series].index(True)


def _stored(
    array: FileArray | NDArray[Any], fixed: dict[int, int], series: Any, path: Path, request: Request
) -> StoredImage:
    """The image in the array of a series. An axis that is not named is taken for slices."""
    page, names = series.keyframe, "ZYX" if _planes_are_slices(series, request) else series.axes
    spatial = [
        place
        for place, axis in enumerate(names)
        if axis in "YX" or (axis not in "CSERT" and array.shape[place] > 1)
    ]
    if len(spatial) > 3:
        raise FileFormatError(
            f"{path.name} has shape {series.shape} and does not say which axes are slices, channels and "
            "time. Save it from ImageJ as a hyperstack, or as OME-TIFF."
        )
    spacing, space = _pixel_sizes(series, len(spatial), path)
    transposed, flipped = ORIENTATIONS.get(page.tags.valueof("Orientation"), (False, ()))
    if transposed:
        spatial[-2:], spacing[-2:] = spatial[-2:][::-1], spacing[-2:][::-1]
    provenance = Provenance(path, colour=_is_colour(series, request), lossy=page.compression == 7)
    function, coefficients = _imagej_calibration(series, request)
    if coefficients:
        provenance = replace(provenance, unit=value_unit(series.parent.imagej_metadata.get("vunit")))
    return StoredImage(
        array,
        tuple(spatial),
        picture_affine(spacing),
        space,
        provenance.with_facts(page.tags.valueof(_FACTS_TAG, "")),
        fixed,
        tuple(len(spatial) - 2 + axis for axis in flipped),
        (coefficients[1], coefficients[0]) if function == _STRAIGHT_LINE else (1, 0),
    )


def _imagej_calibration(series: Any, request: Request) -> tuple[int | None, list[float]]:
    """The number of ImageJ's function from stored values to real ones, and its coefficients."""
    fields = series.parent.imagej_metadata or {}
    function = fields.get("cf")
    if function is None or (function not in _POLYNOMIALS and request.calibration.stored_unit):
        return None, []
    return function, [float(fields[f"c{index}"]) for index in range(5) if f"c{index}" in fields]


def _meaning(series: Any, path: Path, request: Request) -> Callable[[NDArray[Any]], NDArray[Any]] | None:
    """What turns the stored numbers into values or colours, if it takes more than a slope and intercept."""
    file, page = series.parent, series.keyframe
    function, coefficients = _imagej_calibration(series, request)
    if function in _POLYNOMIALS and function != _STRAIGHT_LINE:
        return lambda stored: np.polynomial.polynomial.polyval(stored, coefficients)
    if function not in (None, _STRAIGHT_LINE):
        raise FileFormatError(
            f"{path.name} is calibrated by a curve of ImageJ's that is not supported. Save it from ImageJ in "
            "32 bits; or, for the values before calibration, add `stored_unit=True`."
        )
    if _is_from_microscope(file):
        return None
    kind = page.photometric
    if (
        kind == PHOTOMETRIC.MINISWHITE
        and series.dtype.kind != "f"
        and "PhotometricInterpretation" in page.tags
    ):
        if series.dtype == bool:  # tifffile marks any array of booleans so, and means True for 1
            return None if page.software.startswith("tifffile") else np.invert
        return np.invert if series.dtype.kind == "i" else lambda stored: 2**page.bitspersample - 1 - stored
    if kind == PHOTOMETRIC.SEPARATED and page.samplesperpixel == 4 and series.dtype == np.uint8:
        return lambda inks: np.rint((255 - inks[..., :3]) * (1 - inks[..., 3:] / 255)).astype(np.uint8)
    if kind in _OTHER_COLOURS and page.compression not in _JPEG:  # JPEG's decoder gives RGB
        raise FileFormatError(
            f"{path.name} has {kind.name} colours, which are not supported. Save it as RGB."
        )
    return None


def _palette(series: Any) -> NDArray[np.uint8] | None:
    """The RGBA rows that the stored numbers stand for, if they do."""
    page = series.keyframe
    is_indexed = page.photometric == PHOTOMETRIC.PALETTE and page.samplesperpixel == 1
    if not is_indexed or page.colormap is None or _is_from_microscope(series.parent):
        return None
    colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
    return np.column_stack([colours, np.full(len(colours), 255)]).astype(np.uint8)


def _is_from_microscope(file: tifffile.TiffFile) -> bool:
    """Then a colour table is only for display."""
    return file.is_imagej or file.is_ome or file.is_lsm or file.is_stk


def _is_plain_array(series: Any) -> bool:
    """Whether tifffile wrote this without names for its axes. It then takes any axis of 3 or 4 for colour."""
    described = series.parent.shaped_metadata
    return bool(described) and "axes" not in described[0]


def _planes_are_slices(series: Any, request: Request) -> bool:
    """Three planes of 8 bits are a colour picture, unless they belong to a stack.

    The mask of a stack is one too, though its writer called the planes channels or times, as tifffile does.
    """
    if request.labels and series.axes in ("CYX", "TYX"):
        return request.like is not None and series.shape == request.like.shape
    if not (series.axes == "SYX" and series.keyframe.photometric in _COLOUR and _is_plain_array(series)):
        return False
    is_of_a_stack = request.like is not None and request.like.ndim == 3
    return is_of_a_stack or series.shape[0] == 4 or series.dtype != np.uint8


def _is_colour(series: Any, request: Request) -> bool:
    file, page = series.parent, series.keyframe
    if page.photometric not in _COLOUR or "C" in series.axes or _planes_are_slices(series, request):
        return False
    if series.dtype == np.uint8:
        return True
    # Microscopes store several stains as the samples of one pixel too.
    stains = file.is_imagej or file.is_ome or (page.samplesperpixel == 4 and _is_plain_array(series))
    return series.dtype.kind == "u" and not stains


def _has_alpha(series: Any) -> bool:
    return series.keyframe.samplesperpixel == 2 and any(series.keyframe.extrasamples)


def _choose(file: tifffile.TiffFile, path: Path, request: Request) -> tuple[Any, dict[int, int]]:
    """The series, and the index along its axes of stage position (R) and time (T)."""
    images = [series for series in file.series if series.name not in _BESIDE_A_SLIDE] or file.series
    if file.is_lsm:  # the rest are thumbnails
        images = images[:1]
    places = [(series, position) for series in images for position in range(_length(series, "R"))]
    if not places:
        raise EOFError
    options = []
    for index, (series, _) in enumerate(places):
        size = "x".join(str(_length(series, axis)) for axis in series.axes if axis not in "RT")
        times = f" at {count} times (`time=` 0 to {count - 1})" if (count := _length(series, "T")) > 1 else ""
        name = f"{series.name}, " if series.name else ""
        options.append(Option(f"{index}: {name}{size}{times}", (str(index), series.name)))
    series, position = places[request.pick_series(path, options)]
    if _planes_are_slices(series, request):
        return series, {}
    chosen = {"R": position, "T": request.pick_time(path, _length(series, "T"))}
    return series, {place: chosen[axis] for place, axis in enumerate(series.axes) if axis in chosen}


def _length(series: Any, axis: str) -> int:
    return series.shape[series.axes.index(axis)] if axis in series.axes else 1


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    with _refusing_damage(path), tifffile.TiffFile(path) as file:
        # Pages that tifffile appended one by one each claim to be a series, but are one stack.
        if file.is_shaped and len(file.series) > 1 and all(len(series) == 1 for series in file.series):
            with tifffile.TiffFile(path, is_shaped=False) as stack:
                yield stack
        else:
            yield file


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    """tifffile only logs lost pages, and returns fewer or fills them with zeros."""
    complaints: list[str] = []
    reader = threading.get_ident()

    def keep(record: logging.LogRecord) -> bool:
        if record.thread == reader and _DAMAGE.search(record.getMessage()):
            complaints.append(record.getMessage().rpartition("> ")[2])
        return record.thread != reader

    tifffile.logger().addFilter(keep)
    try:
        yield
    finally:
        tifffile.logger().removeFilter(keep)
    if complaints:
        raise FileFormatError(f"{path.name} is damaged or cut short: {complaints[0]}.")


def _pixel_sizes(series: Any, ndim: int, path: Path) -> tuple[list[float], Space]:
    """The steps in mm between [slices,] rows and columns; steps of 1 if the file does not give them all."""
    file, page = series.parent, series.keyframe
    stated = (_from_ome(file, series), _from_imagej(file, page), _from_vendor(file, page), _from_tags(page))
    for depth, height, width in stated:
        if height and width and 0 < height * width < math.inf:
            if ndim == 3 and not depth:
                return [1, 1, 1], space_without_depth(path.name, width)
            return [abs(depth or width), height, width][-ndim:], Space(placed=False)
    return [1] * ndim, Space(placed=False, scaled=False)


def _from_vendor(file: tifffile.TiffFile, page: Any) -> Sizes:
    """From Zeiss's LSM, MetaMorph's STK and Aperio's SVS."""
    if fields := file.lsm_metadata:
        depth, height, width = (_in_mm(fields.get(f"VoxelSize{axis}"), "m") for axis in "ZYX")
        return depth, height, width
    if (fields := file.stk_metadata) and fields.get("SpatialCalibration"):
        steps = (
            np.ravel(fields.get("ZDistance", 0))[0],
            fields.get("YCalibration"),
            fields.get("XCalibration"),
        )
        depth, height, width = (_in_mm(step, fields.get("CalibrationUnits")) for step in steps)
        return depth, height, width
    microns = file.is_svs and re.search(r"\|\s*MPP\s*=\s*([\d.]+)", page.description)
    size = _in_mm(microns[1], "um") if microns else None
    return None, size, size


def _from_ome(file: tifffile.TiffFile, series: Any) -> Sizes:
    images = ElementTree.fromstring(file.ome_metadata).findall(".//{*}Pixels") if file.ome_metadata else []
    fields = images[min(_index(series), len(images) - 1)].attrib if images else {}
    depth, height, width = (
        _in_mm(fields.get(f"PhysicalSize{axis}"), fields.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    )
    return depth, height, width


def _from_imagej(file: tifffile.TiffFile, page: Any) -> Sizes:
    """ImageJ leaves out a slice distance of one unit, and the units of y and z if they are that of x."""
    fields = file.imagej_metadata or {}
    unit = fields.get("unit")
    across, down = page.resolution
    return (
        _in_mm(fields.get("spacing", 1), fields.get("zunit", unit)),
        _in_mm(down and 1 / down, fields.get("yunit", unit)),
        _in_mm(across and 1 / across, unit),
    )


def _from_tags(page: Any) -> Sizes:
    """A resolution that paint programs and printers use says nothing of the subject."""
    unit = _RESOLUTION_UNITS.get(page.resolutionunit)
    across, down = page.resolution
    if not (unit and across and down) or (across == down and round(across * 25.4 / unit) in _PRINTING_DPI):
        return None, None, None
    return None, unit / down, unit / across


def _in_mm(value: Any, unit: Any) -> float | None:
    scale = millimetres(unit)
    return float(value) * scale if value and scale else None


def _write(image: Image, path: Path, *, blank: bool) -> None:
    picture, note = geometry_note.as_picture(image, path)
    data, axes = picture.data, "ZYX"[-image.ndim :]
    if data.dtype.kind in "iu" and data.itemsize == 8:
        raise OutputError(
            f"TIFF holds whole numbers of up to 32 bits, but {image.name} needs 64. Use .nii.gz."
        )
    if is_rgb(image):
        axes += "S"
    elif image.multichannel:
        data, axes = np.moveaxis(data, -1, -3), axes[:-2] + "CYX"
    ome = ".ome." in path.name.lower()[-10:] or data.dtype not in _IMAGEJ_TYPES or data.nbytes > 2**31
    if data.shape[-1] == 1 and not ome:  # or tifffile would take the one column for a sample
        data, axes = data[..., None], axes + "S"
    options = _ome_options(picture) if ome else _imagej_options(picture)
    options["metadata"]["axes"] = axes
    texts = {geometry_note.TIFF_TAG: note, _FACTS_TAG: image.facts}
    tifffile.imwrite(
        path,
        None if blank else data,
        shape=data.shape,
        dtype=data.dtype,
        photometric="rgb" if is_rgb(image) else "minisblack",
        extratags=[(tag, "s", 0, text, True) for tag, text in texts.items() if text],
        **options,
    )


def _ome_options(picture: Image) -> dict[str, Any]:
    steps = picture.spacing[::-1] if picture.space.scaled else ()
    sizes = {f"PhysicalSize{axis}": 1000 * step for axis, step in zip("XYZ", steps, strict=False)}
    return {"ome": True, "metadata": {"UUID": _FIXED_UUID, **sizes}}


def _imagej_options(picture: Image) -> dict[str, Any]:
    if not picture.space.scaled:
        return {"imagej": True, "metadata": {}}
    unit, scale = ("um", 1000) if min(picture.spacing) < 0.02 else ("mm", 1)
    *depth, height, width = (scale * step for step in picture.spacing)
    metadata = {"unit": unit, "spacing": depth[0]} if depth else {"unit": unit}
    return {"imagej": True, "metadata": metadata, "resolution": (1 / width, 1 / height)}
