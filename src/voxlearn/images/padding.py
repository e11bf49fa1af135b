"""Padding: one exact value that fills an image's border, as around a skull-stripped brain."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box, whole_box
from voxlearn.images.image import Image
from voxlearn.runtime.messages import note

FaceCounts = Counter[tuple[int, int, float | None]]
"""By axis, index along it and value (None for NaN): the voxels of a face. Those of boxes add up."""

_FILLED = 0.9  # the share of a face that one value must cover: anatomy may touch the border
_RARE = 1 / 16  # a value with a smaller share of a box's face is not tallied
_BELOW_AIR = -1200.0
_SCANNERS_PADDINGS = (-1500.0, -2000.0, -2048.0, -3024.0)  # HU outside a round field of view
_RARE_BELOW_AIR = 1 / 200  # only the corners may lie outside it


def find_padding(images: Sequence[Image]) -> tuple[float, ...] | None:
    """The `padding_values` of all channels of images that are in memory."""
    shape = images[0].shape
    tallies = (tally for image in images for tally in tally_channels(image.data, whole_box(shape), shape))
    return padding_values(tallies, shape)


def corner_padding(images: Sequence[Image]) -> tuple[float, ...] | None:
    """The value round an ultrasound fan or a round field that a picture's edges cut off.

    It fills too little of the edges for `find_padding`, but tapers down from both upper corners.
    """
    if images[0].ndim != 2 or len(images) > 1:
        return None
    data = images[0].data
    rows = data[np.arange(1, 4) * len(data) // 16]
    differs = in_any_channel(rows != data[0, 0], 2)
    widths = np.array([differs.argmax(axis=1), differs[:, ::-1].argmax(axis=1)])
    tapers = (np.diff(widths) < 0).all() and widths.min() > data.shape[1] / 16
    return tuple(np.ravel(data[0, 0]).tolist()) if tapers else None


def unmeasured_value(
    image: Image, *, stated: bool, faces: Callable[[], FaceCounts] | None = None
) -> float | None:
    """What a CT holds outside its field of view; or else, if `stated`, the padding that its file names.

    For an image that is not in memory, give its first voxel, and a function that counts its `faces`.
    """
    if image.multichannel:
        return None
    if float(image.data.flat[0]) < _BELOW_AIR:
        tally = faces() if faces else tally_channels(image.data, whole_box(image.shape), image.shape)[0]
        if (value := _outside_the_field(tally)) is not None:
            return value
    return image.provenance.padding if stated else None


def ct_paddings(image: Image, *, is_ct: bool) -> tuple[float, ...]:
    """The values below air that mean "not measured". A CT that was cropped may have any scanner's."""
    value = unmeasured_value(image, stated=is_ct)
    if value is not None and value < _BELOW_AIR:
        return (float(value),)
    return _SCANNERS_PADDINGS if is_ct else ()


def tally_channels(data: NDArray[Any], box: Box, shape: Sequence[int]) -> list[FaceCounts]:
    """Each channel's common values on a grid's faces, as far as they lie in the `box` that `data` fills."""
    tallies: list[FaceCounts] = [Counter() for _ in range(math.prod(data.shape[len(shape) :]))]
    for axis, index in faces_of(box, shape):
        face = data.swapaxes(0, axis)[index - box[axis].start].reshape(-1, len(tallies))
        for tally, channel in zip(tallies, face.T, strict=True):
            values, counts = np.unique(channel, return_counts=True)
            common = counts > np.where(values < _BELOW_AIR, _RARE_BELOW_AIR, _RARE) * len(channel)
            for value, count in zip(values[common].tolist(), counts[common].tolist(), strict=True):
                tally[axis, index, None if math.isnan(value) else value] = count
    return tallies


def faces_of(box: Box, shape: Sequence[int]) -> list[tuple[int, int]]:
    """The axis and index of each face that the box touches. An axis of length 1 has none."""
    return [
        (axis, index)
        for axis, (span, length) in enumerate(zip(box, shape, strict=True))
        for index in (0, length - 1)
        if length > 1 and span.start <= index < span.stop
    ]


def padding_values(tallies: Iterable[FaceCounts], shape: Sequence[int]) -> tuple[float, ...] | None:
    """For each channel, the one value that fills at least half of the faces; None unless all have one."""
    found = []
    for tally in tallies:
        if (value := _filler(tally, shape)) is None:
            return None
        found.append(value)
    return tuple(found)


def without_padding(images: Sequence[Image], values: Sequence[float]) -> NDArray[np.bool_]:
    """Where any channel of the images differs from its padding."""
    inside = np.zeros(images[0].shape, bool, order="F")
    remaining = iter(values)
    for image in images:
        padding = np.fromiter(remaining, image.data.dtype, image.channel_count)
        differs = image.data != padding
        if np.isnan(padding).any():
            differs &= ~(np.isnan(image.data) & np.isnan(padding))
        inside |= in_any_channel(differs, image.ndim)
    return inside


def in_any_channel(marked: NDArray[np.bool_], ndim: int) -> NDArray[np.bool_]:
    """Where any channel is marked, in an array with `ndim` spatial axes."""
    if marked.ndim == ndim:
        return marked
    return reduce(np.logical_or, np.moveaxis(marked, -1, 0))  # `any` is slow along a short last axis


def note_padding(voxels: int, values: Sequence[float]) -> None:
    note(
        f"No mask was given, so the padding ({voxels:,} voxels of value {values[0]:g}) was left out. "
        'To keep it, use `mask="none"`.'
    )


def note_unmeasured(image: Image, voxels: int, value: float) -> None:
    note(f"The padding of {image.name} ({voxels:,} voxels of value {value:g}) was left out.")


def _outside_the_field(tally: FaceCounts) -> float | None:
    """The one common value that no tissue could have, if it lies on at least four faces."""
    low = [value for _, _, value in tally if value is not None and value < _BELOW_AIR]
    return low[0] if len(low) >= 4 and len(set(low)) == 1 else None


def _filler(tally: FaceCounts, shape: Sequence[int]) -> float | None:
    if (outside := _outside_the_field(tally)) is not None:
        return outside
    size = math.prod(shape)
    filled = [value for (axis, _, value), count in tally.items() if count >= _FILLED * (size / shape[axis])]
    if not filled:
        return None
    # Of two values that fill equally many faces, the lower is taken.
    value = min(filled, key=lambda value: (-filled.count(value), math.inf if value is None else value))
    if filled.count(value) < sum(length > 1 for length in shape):
        return None
    return math.nan if value is None else value
