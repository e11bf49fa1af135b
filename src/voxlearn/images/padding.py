"""Padding: one exact value that fills an image's border, as around a skull-stripped brain."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.image import Image
from voxlearn.images.stored import Box
from voxlearn.runtime.remarks import note

Tally = Counter[tuple[int, int, float | None]]
"""By axis, index along it and value (None for NaN): the voxels of a face. Those of boxes add up."""

_FILLED = 0.9  # the share of a face that one value must cover: anatomy may touch the border
_COMMONEST = 8


def tally_faces(data: NDArray[Any], box: Box, shape: Sequence[int]) -> Tally:
    """The commonest values on a grid's faces, as far as they lie in the `box` that `data` fills."""
    tally: Tally = Counter()
    for axis, index in faces_of(box, shape):
        values, counts = np.unique(data.swapaxes(0, axis)[index - box[axis].start], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:_COMMONEST]
        for value, count in zip(values[commonest].tolist(), counts[commonest].tolist(), strict=True):
            tally[axis, index, None if math.isnan(value) else value] = count
    return tally


def faces_of(box: Box, shape: Sequence[int]) -> list[tuple[int, int]]:
    """The axis and index of each face that the box touches. An axis of length 1 has none."""
    return [
        (axis, index)
        for axis, (span, length) in enumerate(zip(box, shape, strict=True))
        for index in (0, length - 1)
        if length > 1 and span.start <= index < span.stop
    ]


def padding_values(tallies: Iterable[Tally], shape: Sequence[int]) -> tuple[float, ...] | None:
    """For each channel, the one value that fills at least half of the faces; None unless all have one."""
    found = []
    for tally in tallies:
        if (value := _filler(tally, shape)) is None:
            return None
        found.append(value)
    return tuple(found)


def without_padding(channels: Sequence[Image], values: Sequence[float]) -> NDArray[np.bool_]:
    """Where any channel differs from its padding."""
    inside = np.zeros(channels[0].shape, bool, order="F")
    for image, value in zip(channels, values, strict=True):
        inside |= ~np.isnan(image.data) if np.isnan(value) else image.data != value
    return inside


def note_padding(voxels: int, values: Sequence[float]) -> None:
    note(
        f"No mask was given, so the padding ({voxels:,} voxels of value {values[0]:g}) was left out. "
        "To keep it, use --mask none."
    )


def _filler(tally: Mapping[tuple[int, int, float | None], int], shape: Sequence[int]) -> float | None:
    size = math.prod(shape)
    fillers = [
        np.nan if value is None else value
        for (axis, _, value), count in tally.items()
        if count >= _FILLED * (size / shape[axis])
    ]
    values, counts = np.unique(fillers, return_counts=True)
    enough = fillers and counts.max() >= sum(length > 1 for length in shape)
    return values[counts.argmax()].item() if enough else None
