"""TIFF files: plain, ImageJ and OME."""

import logging
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from voxlearn.images.formats import geometry_note
from voxlearn.images.formats.tiff_sizes import pixel_sizes
from voxlearn.images.formats.tiff_tiles import tiled_array
from voxlearn.images.image import Image, Provenance, Space
from voxlearn.images.limits import check_length, check_size
from voxlearn.images.pictures import picture, picture_affine, visible_colours
from voxlearn.images.request import Option, Request
from voxlearn.images.stored import FileArray, RawArray, StoredImage
from voxlearn.images.values import is_rgb, storable
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.threads import thread_count

_GEOMETRY_TAG = 65431  # in the range that TIFF leaves for private use
_IMAGEJ_TYPES = (np.uint8, np.uint16, np.float32)
_FIXED_UUID = "urn:uuid:00000000-0000-0000-0000-000000000000"  # so that the bytes repeat
_DAMAGE = re.compile("corrupt|invalid (page )?offset|missing|failed to read", re.IGNORECASE)
_COLOUR = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)


def read(path: Path, request: Request) -> Image:
    """Read one series at one time, as [slice,] row, column[, channel]. Colour tables are not applied."""
    with _refusing_damage(path), _opened(path) as file:
        number, chosen = _choose(file, path, request)
        series = file.series[number]
        data, axes = _read_planes(file, series, chosen, path)
        data, ndim = _in_picture_order(data, axes, path)
        page = series.keyframe
        colour = _is_colour(file, series)
        if colour or (page.samplesperpixel == 2 and page.extrasamples and page.extrasamples[0]):
            data = visible_colours(data, alpha=data.shape[-1] in (2, 4))
        provenance = Provenance(path, colour=colour and data.ndim > ndim, lossy=page.compression == 7)
        geometry = page.tags.valueof(_GEOMETRY_TAG)
        spacing = None if geometry else pixel_sizes(file, number, ndim, path)
    return geometry_note.restored(picture(storable(data), ndim, spacing, provenance), geometry)


def open_stored(path: Path, request: Request) -> StoredImage | None:
    """One series at one time, to be read by chunk; None if it has to be turned or made opaque first."""
    with _refusing_damage(path), _opened(path) as file:
        number, chosen = _choose(file, path, request)
        series, page = file.series[number], file.series[number].keyframe
        colour = _is_colour(file, series)
        if page.tags.valueof(_GEOMETRY_TAG) or any(page.extrasamples) or (colour and page.extrasamples):
            return None
        array: FileArray
        if series.dataoffset is not None and not page.is_tiled and not series.is_multifile:
            dtype, axes = series.dtype.newbyteorder(file.byteorder), series.axes
            check_length(path, series.dataoffset + series.nbytes)
            array = RawArray(path, series.dataoffset, series.shape, dtype)
        elif tiled := tiled_array(path, series):
            array, axes = tiled
        else:
            return None
        spatial = [
            place
            for place, axis in enumerate(axes)
            if axis in "YX" or (axis not in "CSERT" and array.shape[place] > 1)
        ]
        if len(spatial) > 3:
            return None
        spacing = pixel_sizes(file, number, len(spatial), path)
    return StoredImage(
        array,
        tuple(spatial),
        picture_affine(spacing or (1,) * len(spatial)),
        Space(placed=False, scaled=spacing is not None),
        Provenance(path, colour=colour, lossy=page.compression == 7),
        {place: chosen[axis] for place, axis in enumerate(axes) if axis in chosen},
    )


def write(image: Image, path: Path) -> None:
    """Write ImageJ's TIFF; or OME-TIFF, if the name asks for it or ImageJ has no type for the values."""
    stored, geometry = geometry_note.as_picture(image, path)
    data, axes = storable(stored.data), "ZYX"[-image.ndim :]
    if is_rgb(image):
        axes += "S"
    elif image.multichannel:
        data, axes = np.moveaxis(data, -1, -3), axes[:-2] + "CYX"
    ome = ".ome." in path.name.lower()[-10:] or data.dtype not in _IMAGEJ_TYPES or data.nbytes > 2**31
    if data.shape[-1] == 1 and not ome:  # or tifffile would take the one column for a sample
        data, axes = data[..., None], axes + "S"
    metadata: dict[str, Any] = {"axes": axes, **({"UUID": _FIXED_UUID} if ome else {})}
    options: dict[str, Any] = {"extratags": [(_GEOMETRY_TAG, "s", 0, geometry, True)] if geometry else []}
    if image.space.scaled:
        unit = "um" if ome or min(image.spacing) < 0.02 else "mm"
        steps = np.multiply(stored.spacing[::-1], 1000 if unit == "um" else 1).tolist()
        if ome:
            metadata |= {f"PhysicalSize{axis}": step for axis, step in zip("XYZ", steps, strict=False)}
        else:
            metadata |= {"unit": unit, **({"spacing": steps[2]} if image.ndim == 3 else {})}
            options["resolution"] = (1 / steps[0], 1 / steps[1])
    photometric = "rgb" if is_rgb(image) else "minisblack"
    tifffile.imwrite(
        path, data, imagej=not ome, ome=ome, photometric=photometric, metadata=metadata, **options
    )


def _is_colour(file: tifffile.TiffFile, series: Any) -> bool:
    # Microscopes store three stains as the samples of one pixel too.
    stains = (file.is_imagej or file.is_ome) and series.dtype != np.uint8
    rgb = series.keyframe.photometric in _COLOUR and "C" not in series.axes
    return rgb and series.dtype.kind == "u" and not stains


def _opened(path: Path) -> tifffile.TiffFile:
    """Pages that tifffile appended one by one each claim to be a series, but are one stack."""
    with tifffile.TiffFile(path) as file:
        appended = file.is_shaped and len(file.series) > 1 and all(len(each) == 1 for each in file.series)
    return tifffile.TiffFile(path, is_shaped=False) if appended else tifffile.TiffFile(path)


def _choose(file: tifffile.TiffFile, path: Path, request: Request) -> tuple[int, dict[str, int]]:
    """The series, and the index along its axes of stage position (R) and time (T)."""
    places = [
        (number, position)
        for number, each in enumerate(file.series)
        for position in range(_length(each, "R"))
    ]
    if not places:
        raise EOFError
    options = []
    for index, (number, _) in enumerate(places):
        series = file.series[number]
        size = "x".join(str(_length(series, axis)) for axis in series.axes if axis not in "RT")
        times = f" at {count} times (--time 0 to {count - 1})" if (count := _length(series, "T")) > 1 else ""
        name = f"{series.name}, " if series.name else ""
        options.append(Option(f"{index}: {name}{size}{times}", (str(index), series.name)))
    number, position = places[request.pick_series(path, options)]
    return number, {"R": position, "T": request.pick_time(path, _length(file.series[number], "T"))}


def _length(series: Any, axis: str) -> int:
    return series.shape[series.axes.index(axis)] if axis in series.axes else 1


def _read_planes(
    file: tifffile.TiffFile, series: Any, chosen: dict[str, int], path: Path
) -> tuple[NDArray[Any], str]:
    """The chosen part of a series and its axes. Only the pages that hold it are read."""
    index = tuple(chosen.get(axis, slice(None)) for axis in series.axes)
    axes = "".join(axis for axis in series.axes if axis not in chosen)
    shape = [length for axis, length in zip(series.axes, series.shape, strict=True) if axis not in chosen]
    check_size(path, shape, series.dtype.itemsize)
    outer = series.shape[: len(series.shape) - len(series.keyframe.shape)]
    if axes != series.axes and len(series) == math.prod(outer) and series.axes.endswith(series.keyframe.axes):
        pages = np.arange(len(series)).reshape(outer)[index[: len(outer)]].ravel().tolist()
        return file.asarray(pages, series=series, maxworkers=thread_count()).reshape(shape), axes
    check_size(path, series.shape, series.dtype.itemsize)
    return series.asarray(maxworkers=thread_count())[index], axes


def _in_picture_order(data: NDArray[Any], axes: str, path: Path) -> tuple[NDArray[Any], int]:
    """Put channels last. One axis that the file does not name is taken for slices."""
    kept = [place for place, axis in enumerate(axes) if data.shape[place] > 1 or axis in "YX"]
    data, axes = data.reshape([data.shape[place] for place in kept]), "".join(axes[place] for place in kept)
    spatial = [place for place, axis in enumerate(axes) if axis not in "CSE"]
    if len(spatial) > 3:
        raise FileFormatError(
            f"{path.name} has shape {data.shape} and does not say which axes are slices, channels and time. "
            "Save it from ImageJ as a hyperstack, or as OME-TIFF."
        )
    data = np.moveaxis(data, spatial, range(len(spatial)))
    return data.reshape(*data.shape[: len(spatial)], -1) if data.ndim > len(spatial) else data, len(spatial)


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
