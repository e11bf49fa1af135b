"""Boxes of voxels, as the slices that cut them out."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.radiomics.types import Pixels
from voxlearn.algorithms.volumes import regions
from voxlearn.images.boxes import Box, box_lengths, whole_box


def bounding_box(volume: NDArray[Any]) -> Box | None:
    """The smallest box round the values above 0, or None. The search follows the order in memory."""
    order = np.argsort(-np.abs(volume.strides), kind="stable")
    stored = volume.transpose(order)
    layers = np.flatnonzero(stored.max((1, 2)))
    if not len(layers):
        return None
    _, *others = regions.bounding_box(stored[layers[0] : layers[-1] + 1].max(0, keepdims=True) != 0)
    box = slice(int(layers[0]), int(layers[-1]) + 1), *others
    return tuple(box[axis] for axis in order.argsort())


def within(box: Box, outer: Box) -> Box:
    """Take a box whose corners are counted within `outer`, and count them within the image."""
    return tuple(slice(b.start + a.start, b.start + a.stop) for a, b in zip(box, outer, strict=True))


def relative(box: Box, outer: Box) -> Box:
    """The reverse of `within`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))


def common(one: Box, other: Box) -> Box:
    """Where two boxes overlap. If they do not, some length is below 1."""
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(one, other, strict=True))


def enclosing(*boxes: Box) -> Box:
    return tuple(
        slice(min(side.start for side in sides), max(side.stop for side in sides))
        for sides in zip(*boxes, strict=True)
    )


def cut_out(read: Callable[[Box], NDArray[Any]], shape: tuple[int, ...], box: Box) -> Pixels:
    """A new array of floats over `box`: what `read` gives within a grid of `shape`, and NaN beyond it."""
    known = common(box, whole_box(shape))
    if min(box_lengths(known)) < 1:
        return np.full(box_lengths(box), np.nan)
    values = read(known)
    window = np.empty(box_lengths(box), np.promote_types(values.dtype, np.float32))
    if known != box:
        window.fill(np.nan)
    window[relative(known, box)] = values
    return window
