"""Filtering a whole image."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Singles
from voxlearn.algorithms.filters.filter_bank import Filter
from voxlearn.algorithms.filters.filter_specs import parse_filters
from voxlearn.algorithms.volumes.boxes import Box
from voxlearn.images.axes import slice_axes
from voxlearn.images.image import Image
from voxlearn.images.pictures import note_assumed_spacing
from voxlearn.images.responses import FilterGrid
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.results import Result, Row, job
from voxlearn.runtime.threads import map_blocks, map_threads

_BLOCK_VOXELS = 2**17


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Filtered(Result):
    """An image's response to a filter.

    Attributes
    ----------
    image
        The response map, in floats on the image's grid. Several bands are its channels.
    names
        What each of its channels holds.
    table
        The range, mean and standard deviation of each.
    """

    kind = "filtered"

    image: Image
    names: list[str]
    original: Image

    def rows(self) -> list[Row]:
        channels = zip(self.names, self.image.channels(), strict=True)
        return [{"response": name, **_described(channel.data)} for name, channel in channels]


@job
def filter_image(image: ImageLike, filter: str, *, reading: Reading = Reading()) -> Filtered:
    """Compute an image's response to one of IBSI's filters.

    Parameters
    ----------
    image
        A 2-D or 3-D image. Each of its channels is filtered.
    filter
        The filter's name and settings, such as `log:sigma=3` or `wavelet:name=coif1,band=HHL`. The names are
        mean, log, laws, gabor, wavelet, simoncelli and riesz.
    reading
        How images are read.

    Returns
    -------
    Filtered
        The response map is its `image`.

    References
    ----------
    Whybra et al., The Image Biomarker Standardization Initiative: standardized convolutional filters for
    reproducible radiomics and enhanced clinical insights, Radiology 310(2), 2024.

    Examples
    --------
    >>> spot = np.zeros((5, 5))
    >>> spot[2, 2] = 9
    >>> filter_image(spot, "mean:size=3").image.data[2].round().tolist()
    [0.0, 1.0, 1.0, 1.0, 0.0]
    """
    (source,) = reading.scan([image])
    axes = slice_axes(source)
    filters = parse_filters(filter, flat=axes.flat)
    grid = FilterGrid(axes, axes.shape, axes.spacing)
    grid.note_unequal_steps(filters.values(), "To filter each slice alone, add dims=2 to the filter.")
    note_assumed_spacing(source)

    count = source.channel_count * len(filters)
    require_memory(4 * source.data.size * len(filters), purpose="The response", instead="Choose one band.")
    maps = np.empty((*source.shape, count), np.float32, order="F")
    names: list[str] = []
    for number, channel in enumerate(source.channels(), 1):
        if not any(np.isfinite(part).any() for part in channel.data.T):
            raise InputError(f"There is nothing to filter: {source.name} holds no finite value.")
        own = maps[..., len(names) : len(names) + len(filters)]
        fill = partial(_fill, grid, list(filters.values()), axes.turn(channel.data), axes.turn(own))
        map_threads(fill, grid.tiles(filters.values()))
        names += [f"ch{number}_{label}" if source.multichannel else label for label in filters]
    return Filtered(
        image=source.with_data(maps if count > 1 else maps[..., 0]),
        names=names,
        original=source,
        settings={"filter": filter},
    )


def _described(response: Singles) -> Row:
    """The range, mean and deviation of the finite values. It goes by blocks, so that no copy is made."""
    values = response.ravel("K")

    def describe(start: int, stop: int) -> list[float]:
        known = values[start:stop][np.isfinite(values[start:stop])].astype(np.float64)
        if not len(known):
            return [0, np.inf, -np.inf, 0, 0]
        return [len(known), known.min(), known.max(), known.mean(), known.var()]

    counts, lows, highs, means, variances = np.transpose(map_blocks(describe, len(values), _BLOCK_VOXELS))
    mean = np.average(means, weights=counts)
    deviation = np.sqrt(np.average(variances + (means - mean) ** 2, weights=counts))
    return {"min": float(lows.min()), "max": float(highs.max()), "mean": float(mean), "sd": float(deviation)}


def _fill(grid: FilterGrid, filters: list[Filter], values: NDArray[Any], maps: Singles, tile: Box) -> None:
    response = grid.responses(values.__getitem__, filters, tile)
    for band, chosen in enumerate(filters):
        maps[tile][..., band] = response(chosen)
