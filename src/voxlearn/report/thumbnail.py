"""One small slice of a scan, and the grey scale of all pictures.

Every case of a cohort makes a thumbnail, so this loads no plotting library.
"""

import base64
import io
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import box_affine
from voxlearn.images.axes import upright
from voxlearn.images.image import Image
from voxlearn.images.pictures import in_grey
from voxlearn.report.palette import colour

_SIDE = 128
_OPACITY = 0.5
MOST_PIXELS = 900
"""Along the side of any picture in a report."""
_MOST_VOXELS = 2**24
_SQUARES = 8  # along a chequerboard's longest side
_COLOURS = np.array([list(bytes.fromhex(colour(index)[1:])) for index in range(50)], np.float32)


def thumbnail(scan: Image, labels: Image | None = None) -> str:
    """A data URI of the axial slice through the middle of the labels, or else of the scan."""
    grey, spacing = upright(scan.channels()[0])
    marks = None if labels is None else upright(scan.with_data(labels.data))[0]
    if scan.ndim == 3:
        axis = grey.shape.index(1) if 1 in grey.shape else 0
        grey, spacing = np.moveaxis(grey, axis, 0), np.delete(spacing, axis).tolist()
        index = len(grey) // 2
        if marks is not None:
            marks = np.moveaxis(marks, axis, 0)
            index = middle_slice(np.count_nonzero(marks, axis=(1, 2)))
            marks = marks[index]
        grey = grey[index]
    sample = (slice(None, None, 1 + max(grey.shape) // (4 * _SIDE)),) * 2
    pixels = np.dstack([windowed(grey[sample], *grey_window(grey[sample]))] * 3).astype(np.float32)
    if marks is not None:
        marks = marks[sample].astype(np.intp)
        pixels += (marks > 0)[..., None] * _OPACITY * (_COLOURS[(marks - 1) % len(_COLOURS)] - pixels)
    extent = np.multiply(grey.shape, spacing)[::-1]
    size = np.ceil(extent / extent.max() * min(_SIDE, max(grey.shape))).astype(int).tolist()
    stream = io.BytesIO()
    PIL.Image.fromarray(pixels.astype(np.uint8)).resize(size).save(stream, "jpeg", quality=70)
    return data_uri(stream.getvalue(), "jpeg")


def thinned(image: Image) -> Image:
    """Every so many voxels of a large image: enough for a report's pictures."""
    steps = np.ceil(np.divide(image.shape, MOST_PIXELS)).astype(int)
    while np.ceil(image.shape / steps).prod() > _MOST_VOXELS:
        steps[np.argmin(np.where(image.shape > steps, steps * image.spacing, np.inf))] += 1
    if steps.max() == 1:
        return image
    sample = tuple(slice(0, None, step) for step in steps)
    return image.moved(box_affine(image.affine, sample), image.data[sample])


def chequerboard(one: Image, other: Image) -> Image:
    """Two images on one grid in alternate squares, each in its own grey scale."""
    one, other = thinned(one), thinned(other)
    side = max(np.multiply(one.shape, one.spacing)) / _SQUARES
    is_odd = np.zeros(one.shape, bool)
    for index, step in zip(np.indices(one.shape, sparse=True), one.spacing, strict=True):
        is_odd ^= (index * step // side) % 2 == 1
    return one.with_data(np.where(is_odd, shades(other), shades(one)))


def shades(image: Image) -> np.ndarray:
    """The first channel, or the mean colour, from 0 to 255."""
    grey = in_grey(image).data
    return windowed(grey, *grey_window(grey))


def middle_slice(counts: NDArray[Any]) -> int:
    """The slice to show, given each one's count of labelled voxels.

    It lies just past their middle, which in a brain is the gap between the hemispheres.
    """
    running = np.cumsum(counts)
    if not running[-1]:
        return len(counts) // 2
    return int(np.searchsorted(running, 0.56 * running[-1]))


def grey_window(data: NDArray[Any]) -> tuple[float, float]:
    """The values that are shown as black and as white."""
    sample = data[(slice(None, None, max(1, round((data.size / 1e6) ** (1 / 3)))),) * 2].astype(np.float64)
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return 0, 1
    low = np.percentile(sample, 0.5)
    brighter = sample[sample > low]
    if not brighter.size:  # an empty slice is black, and a full mask white
        return min(low, 0), max(low, 1)
    return low, np.percentile(brighter, 99.5)


def windowed(data: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    level = np.nan_to_num((data.astype(np.float64) - low) / (high - low))
    return (255 * level.clip(0, 1)).astype(np.uint8)


def data_uri(content: bytes, picture_format: str) -> str:
    return f"data:image/{picture_format};base64,{base64.b64encode(content).decode()}"
