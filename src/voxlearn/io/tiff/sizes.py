"""The pixel size of a TIFF file, from OME's metadata, ImageJ's, or the resolution tags."""

import math
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from voxlearn.images.units import millimetres
from voxlearn.runtime.messages import warn

_RESOLUTION_UNITS = {2: 25.4, 3: 10, 4: 1, 5: 1e-3}
_PRINTING_DPI = (0, 1, 3, 72, 75, 96, 100, 120, 144, 150, 180, 200, 240, 300, 350, 400, 600)

Sizes = tuple[float | None, float | None, float | None]


def pixel_sizes(series: Any, ndim: int, path: Path) -> tuple[float, ...] | None:
    """The steps in mm between [slices,] rows and columns; None if the file does not give them."""
    file, page = series.parent, series.keyframe
    for depth, height, width in (_from_ome(file, series), _from_imagej(file, page), _from_tags(page)):
        if height and width and 0 < height * width < math.inf:
            if ndim == 3 and not depth:
                warn(
                    f"{path.name} gives no slice distance, so its pixel size is used. Set it with --spacing."
                )
            return (abs(depth or width), height, width)[-ndim:]
    return None


def _from_ome(file: tifffile.TiffFile, series: Any) -> Sizes:
    images = ElementTree.fromstring(file.ome_metadata).findall(".//{*}Pixels") if file.ome_metadata else []
    number = [each is series for each in file.series].index(True)
    fields = images[min(number, len(images) - 1)].attrib if images else {}
    depth, height, width = (
        _length(fields.get(f"PhysicalSize{axis}"), fields.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "ZYX"
    )
    return depth, height, width


def _from_imagej(file: tifffile.TiffFile, page: Any) -> Sizes:
    """ImageJ leaves out a slice distance of one unit, and the units of y and z if they are that of x."""
    fields = file.imagej_metadata or {}
    unit = fields.get("unit")
    across, down = page.resolution
    return (
        _length(fields.get("spacing", 1), fields.get("zunit", unit)),
        _length(down and 1 / down, fields.get("yunit", unit)),
        _length(across and 1 / across, unit),
    )


def _from_tags(page: Any) -> Sizes:
    """A resolution that paint programs and printers use says nothing of the subject."""
    unit = _RESOLUTION_UNITS.get(page.resolutionunit)
    across, down = page.resolution
    if not (unit and across and down) or (across == down and round(across * 25.4 / unit) in _PRINTING_DPI):
        return None, None, None
    return None, unit / down, unit / across


def _length(value: Any, unit: Any) -> float | None:
    scale = millimetres(unit)
    return float(value) * scale if value and scale else None
