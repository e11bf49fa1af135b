"""Slices of an image in three planes, with labels or a map laid over them."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import PIL.Image
from matplotlib import colormaps
from matplotlib.colors import to_hex, to_rgba_array
from numpy.typing import NDArray

from voxlearn.images.axes import upright
from voxlearn.images.image import Image
from voxlearn.report.page import Plane, Viewer
from voxlearn.report.palette import colour
from voxlearn.report.thumbnail import MOST_PIXELS, data_uri, grey_window, middle_slice, windowed
from voxlearn.runtime.formatting import to_text

Painter = Callable[[NDArray[Any]], NDArray[np.uint8]]

_MOST_SLICES = 25
_COLOURS = 250
_PLANES = (("Axial", "ALPR"), ("Coronal", "SLIR"), ("Sagittal", "SPIA"))


def view_image(image: Image, caption: str = "", *, window_of: Image | None = None) -> Viewer:
    """The image alone, in the grey scale of `window_of` if two are to be compared."""
    return Viewer(_planes(image, None, None, window_of), {}, _captioned(image, caption))


def view_labels(
    image: Image,
    labels: Image,
    names: Mapping[int, str],
    caption: str = "",
    *,
    outlines: bool = False,
    colours: Sequence[str] = (),
) -> Viewer:
    """Labels, or only their outlines, with a legend of `names`. `colours` is for what are not classes."""
    colours = colours or [colour(index) for index in range(_COLOURS)]
    pixels = (255 * to_rgba_array(colours)).astype(np.uint8)

    def paint(section: NDArray[Any]) -> NDArray[np.uint8]:
        section = section.astype(np.int64)
        shown = _edges(section) if outlines else section > 0
        tones = np.ones_like(section) if outlines and not names else (section - 1) % len(colours)
        return pixels[tones] * shown[..., None]

    legend = {name: colours[(label - 1) % len(colours)] for label, name in names.items()}
    opacity = 1 if outlines else Viewer.opacity
    return Viewer(_planes(image, labels, paint), legend, _captioned(image, caption), opacity)


def view_map(image: Image, values: Image, low: float, high: float, caption: str = "") -> Viewer:
    """A map of scores, clear up to `low` and brightest from `high`."""
    shades = colormaps["viridis"].resampled(32)

    def paint(section: NDArray[Any]) -> NDArray[np.uint8]:
        level = (np.nan_to_num(section, nan=low) - low) / (high - low or 1)
        return shades(level, bytes=True) * (level > 0)[..., None]

    legend = {to_text(low + part * (high - low)): to_hex(shades(part)) for part in (0.0, 0.5, 1.0)}
    return Viewer(_planes(image, values, paint), legend, _captioned(image, caption))


def _captioned(image: Image, caption: str) -> str:
    if image.provenance.unit:
        caption = f"{caption} The scan's unit is {image.provenance.unit}.".lstrip()
    count = 1 if image.provenance.colour else image.channel_count
    return caption if count == 1 else f"{caption} The picture is the first of {count} channels.".lstrip()


def _planes(
    image: Image, overlay: Image | None, paint: Painter | None, window_of: Image | None = None
) -> list[Plane]:
    data, spacing = upright(image if image.provenance.colour else image.channel(0))
    marks = None
    if overlay is not None:
        marks = upright(image.with_data(overlay.data))[0]
    if image.ndim == 2:
        data, spacing = data[None], (1, *spacing)
        if marks is not None:
            marks = marks[None]
    # A slide has far more pixels than are shown, and painting them all would take longer than the job.
    strides = [max(1, length // MOST_PIXELS) for length in data.shape[:3]]
    sample = tuple(slice(None, None, stride) for stride in strides)
    data, spacing = data[sample], tuple(np.multiply(spacing, strides))
    if marks is not None:
        marks = marks[sample]
    low, high = grey_window(data if window_of is None else window_of.channel(0).data)
    marked = None if marks is None else np.nan_to_num(marks) != 0
    anatomical = image.ndim == 3 and image.space.placed

    planes = []
    for axis, (title, sides) in enumerate(_PLANES):
        others = [other for other in range(3) if other != axis]
        if min(data.shape[other] for other in others) == 1 and (axis or min(data.shape[:3]) < data.shape[0]):
            continue
        height, width = (data.shape[other] * spacing[other] for other in others)
        indices, first = _slices(data.shape[axis], None if marked is None else marked.sum(tuple(others)))
        sections = np.moveaxis(data, axis, 0)
        pictures = [_encode(windowed(sections[index], low, high), "jpeg") for index in indices]
        overlays = []
        if marks is not None and paint is not None:
            steps = [spacing[other] for other in others]
            layers = (_square_pixels(np.moveaxis(marks, axis, 0)[index], steps) for index in indices)
            overlays = [_encode(paint(layer), "png") for layer in layers]
        if not anatomical:
            title = sides = ""
        planes.append(Plane(title, sides, width / height, pictures, overlays, first))
    return planes


def _slices(length: int, marked: NDArray[Any] | None) -> tuple[list[int], int]:
    """Evenly spread slices through what is marked, and which of them to show first."""
    weights = marked if marked is not None and marked.any() else np.ones(length)
    occupied = np.flatnonzero(weights)
    middle = middle_slice(weights)
    spread = occupied[np.linspace(0, len(occupied) - 1, _MOST_SLICES).round().astype(int)]
    indices = sorted({middle, *spread.tolist()})
    return indices, indices.index(middle)


def _square_pixels(section: NDArray[Any], spacing: Sequence[float]) -> NDArray[Any]:
    """Repeat thick slices, so that an outline is equally thin on all sides."""
    longer = int(np.argmax(spacing))
    return section.repeat(min(round(max(spacing) / min(spacing)), 8), longer)


def _edges(labels: NDArray[Any]) -> NDArray[np.bool_]:
    """Labelled pixels beside the outside, and one side of each border between labels."""
    around = np.pad(labels, 1)
    differs = (around[2:, 1:-1] != labels) | (around[1:-1, 2:] != labels)
    return (labels > 0) & (differs | (around[:-2, 1:-1] == 0) | (around[1:-1, :-2] == 0))


def _encode(pixels: NDArray[np.uint8], picture_format: str) -> str:
    picture = PIL.Image.fromarray(np.ascontiguousarray(pixels))
    picture.thumbnail((MOST_PIXELS, MOST_PIXELS))
    stream = io.BytesIO()
    picture.save(stream, picture_format, quality=85)
    return data_uri(stream.getvalue(), picture_format)
