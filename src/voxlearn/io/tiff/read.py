"""Reading one series of a TIFF file at one time, as [slice,] row, column[, channel]."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from voxlearn.images.dtypes import storable
from voxlearn.images.image import Image, Provenance, Space
from voxlearn.images.pictures import picture_affine, visible_colours
from voxlearn.io import geometry_note
from voxlearn.io.limits import check_length, check_size
from voxlearn.io.request import Option, Request
from voxlearn.io.stored import FileArray, RawArray, StoredImage
from voxlearn.io.tiff.sizes import pixel_sizes
from voxlearn.io.tiff.tiles import page_axes, tiled_array
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.threads import thread_count

_DAMAGE = re.compile("corrupt|invalid (page )?offset|missing|failed to read", re.IGNORECASE)
_LARGE_PAGE = 2**17  # bytes
_COLOUR = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)


def read(path: Path, request: Request) -> Image:
    """Colour tables are not applied."""
    with _opened(path) as file:
        series, chosen = _choose(file, path, request)
        image = _stored(*_read_planes(series, chosen, path), {}, series, path).read()
        data, note = image.data, series.keyframe.tags.valueof(geometry_note.TIFF_TAG)
        if image.provenance.colour or _has_alpha(series):
            data = visible_colours(data, alpha=data.shape[-1] in (2, 4))
    return geometry_note.restored(image.with_data(storable(data), image.provenance), note)


def open_stored(path: Path, request: Request) -> StoredImage | None:
    """The image to be read by chunk; None if it is partly transparent or its pages are irregular."""
    with _opened(path) as file:
        series, chosen = _choose(file, path, request)
        page = series.keyframe
        if any(page.extrasamples) or (_is_colour(series) and page.extrasamples):
            return None
        if series.dataoffset is not None and not page.is_tiled and not series.is_multifile:
            check_length(path, series.dataoffset + series.nbytes)
            array = RawArray(path, series.dataoffset, series.shape, series.dtype.newbyteorder(file.byteorder))
            stored = _stored(array, series.axes, chosen, series, path)
        elif tiled := tiled_array(path, series):
            stored = _stored(*tiled, chosen, series, path)
        else:
            return None
        return geometry_note.restored_in_file(stored, page.tags.valueof(geometry_note.TIFF_TAG))


def _stored(
    array: FileArray | NDArray[Any], axes: str, chosen: dict[str, int], series: Any, path: Path
) -> StoredImage:
    """The image in an array with these letters for its axes. One that is not named is taken for slices."""
    spatial = tuple(
        place
        for place, axis in enumerate(axes)
        if axis in "YX" or (axis not in "CSERT" and array.shape[place] > 1)
    )
    if len(spatial) > 3:
        raise FileFormatError(
            f"{path.name} has shape {series.shape} and does not say which axes are slices, channels and "
            "time. Save it from ImageJ as a hyperstack, or as OME-TIFF."
        )
    spacing = pixel_sizes(series, len(spatial), path)
    return StoredImage(
        array,
        spatial,
        picture_affine(spacing or (1,) * len(spatial)),
        Space(placed=False, scaled=spacing is not None),
        Provenance(path, colour=_is_colour(series), lossy=series.keyframe.compression == 7),
        {place: chosen[axis] for place, axis in enumerate(axes) if axis in chosen},
    )


def _is_colour(series: Any) -> bool:
    # Microscopes store three stains as the samples of one pixel too.
    stains = (series.parent.is_imagej or series.parent.is_ome) and series.dtype != np.uint8
    rgb = series.keyframe.photometric in _COLOUR and "C" not in series.axes
    return rgb and series.dtype.kind == "u" and not stains


def _has_alpha(series: Any) -> bool:
    return series.keyframe.samplesperpixel == 2 and any(series.keyframe.extrasamples)


def _choose(file: tifffile.TiffFile, path: Path, request: Request) -> tuple[Any, dict[str, int]]:
    """The series, and the index along its axes of stage position (R) and time (T)."""
    places = [(series, position) for series in file.series for position in range(_length(series, "R"))]
    if not places:
        raise EOFError
    options = []
    for index, (series, _) in enumerate(places):
        size = "x".join(str(_length(series, axis)) for axis in series.axes if axis not in "RT")
        times = f" at {count} times (--time 0 to {count - 1})" if (count := _length(series, "T")) > 1 else ""
        name = f"{series.name}, " if series.name else ""
        options.append(Option(f"{index}: {name}{size}{times}", (str(index), series.name)))
    series, position = places[request.pick_series(path, options)]
    return series, {"R": position, "T": request.pick_time(path, _length(series, "T"))}


def _length(series: Any, axis: str) -> int:
    return series.shape[series.axes.index(axis)] if axis in series.axes else 1


def _read_planes(series: Any, chosen: dict[str, int], path: Path) -> tuple[NDArray[Any], str]:
    """The chosen part of a series and its axes. Only the pages that hold it are read."""
    index = tuple(chosen.get(axis, slice(None)) for axis in series.axes)
    axes = "".join(axis for axis in series.axes if axis not in chosen)
    shape = [length for axis, length in zip(series.axes, series.shape, strict=True) if axis not in chosen]
    check_size(path, shape, series.dtype.itemsize)
    # Threads only pay for pages that take a while to decode.
    workers = thread_count() if series.keyframe.nbytes >= _LARGE_PAGE else 1
    if axes != series.axes and (stack := page_axes(series)) is not None:
        pages = np.arange(len(series)).reshape(stack)[index[: len(stack)]].ravel().tolist()
        return series.parent.asarray(pages, series=series, maxworkers=workers).reshape(shape), axes
    check_size(path, series.shape, series.dtype.itemsize)
    return series.asarray(maxworkers=workers)[index], axes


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
