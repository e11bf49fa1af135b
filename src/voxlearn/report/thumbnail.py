"""One small slice of a scan. Every case of a cohort makes one, so it loads no plotting library."""

import base64
import io

import numpy as np
import PIL.Image

from voxlearn.algorithms.volumes.boxes import box_affine
from voxlearn.images.axes import upright
from voxlearn.images.image import Image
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
            index = _middle(marks)
            marks = marks[index]
        grey = grey[index]
    sample = (slice(None, None, 1 + max(grey.shape) // (4 * _SIDE)),) * 2
    pixels = np.repeat(_windowed(grey[sample])[..., None], 3, axis=-1)
    if marks is not None:
        marks = marks[sample].astype(np.intp)
        pixels += (marks > 0)[..., None] * _OPACITY * (_COLOURS[(marks - 1) % len(_COLOURS)] - pixels)
    extent = np.multiply(grey.shape, spacing)[::-1]
    size = np.ceil(extent / extent.max() * min(_SIDE, max(grey.shape))).astype(int).tolist()
    stream = io.BytesIO()
    PIL.Image.fromarray(pixels.astype(np.uint8)).resize(size).save(stream, "jpeg", quality=70)
    return f"data:image/jpeg;base64,{base64.b64encode(stream.getvalue()).decode()}"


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
    if image.provenance.colour:
        return _windowed(image.data.mean(axis=-1, dtype=np.float32)).astype(np.uint8)
    return _windowed(image.channel(0).data).astype(np.uint8)


def _middle(marks: np.ndarray) -> int:
    """A slice just past the middle of the labelled voxels."""
    running = np.count_nonzero(marks, axis=(1, 2)).cumsum()
    if running[-1]:
        return int(np.searchsorted(running, 0.56 * running[-1]))
    return len(marks) // 2


def _windowed(section: np.ndarray) -> np.ndarray:
    sample = section.ravel("K")[:: 1 + section.size // 2**20 * 6]
    values = np.sort(sample[np.isfinite(sample)]).astype(np.float64)
    if not values.size:
        return np.zeros(section.shape)
    low, high = values[[len(values) // 200, -1 - len(values) // 200]]
    return 255 * np.nan_to_num((section - low) / (high - low or values[-1] - low or 1)).clip(0, 1)
