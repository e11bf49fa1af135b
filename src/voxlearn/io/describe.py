"""The facts of an image: its grid and its values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box, thinned
from voxlearn.images.image import Image, is_sheared, unit_steps
from voxlearn.images.modality import unit_of
from voxlearn.images.pictures import has_plain_affine
from voxlearn.io.by_chunk import blank_preview, map_boxes, open_if_large
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading
from voxlearn.io.stored import StoredImage
from voxlearn.runtime.formatting import to_text
from voxlearn.runtime.results import Result, Row, job

Statistics = tuple[float, float, float, int]
"""Of some finite values: the least, the greatest, the sum and the count."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Description(Result):
    """An image's geometry and the statistics of its values.

    Attributes
    ----------
    low, high, mean
        The range and mean of its finite values.
    not_finite
        How many values are NaN or infinite.
    unit
        The unit of its values, such as HU or SUV, if it is known.
    image
        The image; or, if it was read by chunk, an evenly thinned copy.
    summary()
        All facts as a dictionary.
    """

    kind = "description"

    image: Image
    grid: Image
    """The whole image's grid, type and channels. Its values mean nothing."""
    low: float
    high: float
    mean: float
    not_finite: int

    @property
    def unit(self) -> str | None:
        return unit_of(self.image)

    def summary(self) -> dict[str, Any]:
        image = self.grid
        return {
            "shape": image.shape,
            "channels": image.channel_count,
            "dtype": image.data.dtype.name,
            "spacing": image.spacing,
            "spacing_known": image.space.scaled,
            "orientation": image.orientation,
            "affine": image.affine,
            "range": (self.low, self.high),
            "mean": self.mean,
            "not_finite": self.not_finite,
            "modality": image.provenance.modality,
            "unit": self.unit,
            "suv_problem": image.provenance.suv_problem,
            "regions": image.provenance.label_names,
        }

    def rows(self) -> list[Row]:
        image = self.grid
        scale, unit = (1000, "µm") if max(image.spacing) < 0.02 else (1, "mm")
        spacing = " x ".join(f"{scale * step:.5g}" for step in image.spacing) + f" {unit}"
        facts = {
            "shape": " x ".join(map(str, image.shape)),
            "channels": "RGB" if image.provenance.colour else image.multichannel and image.channel_count,
            "spacing": spacing if image.space.scaled else "unknown, taken as 1 mm unless you give it",
            "orientation": _orientation(image),
            "origin": image.space.placed and f"{to_text(image.affine[:3, 3].round(3) + 0)} mm (RAS)",
            "type": image.data.dtype.name,
            "range": f"{self.low:.7g} to {self.high:.7g}",
            "mean": f"{self.mean:.7g}",
            "NaN or infinite": self.not_finite,
            "modality": image.provenance.modality,
            "unit": self.unit,
            "regions": to_text(image.provenance.label_names),
        }
        return [{"property": name, "value": to_text(value)} for name, value in facts.items() if value]


@job
def describe(image: ImageLike, *, reading: Reading = Reading()) -> Description:
    """Report an image's shape, spacing, orientation and range of values.

    A large file is read by chunk if its format allows.

    Parameters
    ----------
    image
        An image, its file, or a folder of DICOM files.
    reading
        How images are read; see `Reading`.

    Returns
    -------
    Description
        The geometry and the statistics of the values.

    Examples
    --------
    >>> float(describe(np.arange(6.0).reshape(2, 3)).mean)
    2.5
    """
    if stored := open_if_large(image, reading):
        return describe_by_chunk(stored)
    (image,) = reading.scan([image])
    return _description(image, image, [_statistics(image.data)])


def describe_by_chunk(
    stored: StoredImage, also: Callable[[Box, NDArray[Any]], None] | None = None
) -> Description:
    """Describe an image in one pass, in which `also` is given each box and its values."""
    lattice, preview = blank_preview(stored.outline)

    def visit(box: Box, part: Image) -> Statistics:
        within, place = thinned(box, lattice)
        preview.data[place] = part.data[within]
        if also:
            also(box, part.data)
        return _statistics(part.data)

    statistics = map_boxes(visit, stored, "Converting" if also else "Reading")
    return _description(preview, stored.outline, statistics)


def _statistics(values: NDArray[Any]) -> Statistics:
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        values = values[finite]
    if not values.size:
        return math.inf, -math.inf, 0, 0
    return float(values.min()), float(values.max()), float(values.sum(dtype=np.float64)), values.size


def _description(image: Image, grid: Image, statistics: Sequence[Statistics]) -> Description:
    lows, highs, sums, counts = zip(*statistics, strict=True)
    count = sum(counts)
    low, high, mean = (min(lows), max(highs), sum(sums) / count) if count else [math.nan] * 3
    return Description(
        image=image, grid=grid, low=low, high=high, mean=mean, not_finite=grid.data.size - count
    )


def _orientation(image: Image) -> str:
    if image.orientation is None:
        axes = ", ".join(["slices", "rows", "columns"][-image.ndim :])
        return f"none: {'an array' if has_plain_affine(image) else axes}"
    cosines = np.abs(unit_steps(image.affine)[:, : image.ndim]).max(axis=0)
    tilt = math.degrees(math.acos(min(1, *cosines)))
    kind = "sheared" if is_sheared(image.affine, 0.005, image.ndim) else "oblique"
    return f"{image.orientation}, {kind} by {tilt:.3g} degrees" if tilt > 0.1 else image.orientation
