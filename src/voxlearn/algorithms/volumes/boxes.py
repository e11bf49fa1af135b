"""Boxes of voxels, as the slices that cut them out: finding them, combining them, and tiling a grid."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.threads import blocks

Box = tuple[slice, ...]


def whole_box(shape: Sequence[int]) -> Box:
    return tuple(slice(0, length) for length in shape)


def box_lengths(box: Box) -> list[int]:
    return [span.stop - span.start for span in box]


def is_empty(box: Box) -> bool:
    return min(box_lengths(box)) < 1


def bounding_box(values: NDArray[Any]) -> Box:
    """The smallest box round the values above 0, in a mask or labels. It is empty if there are none."""
    box = [slice(0, 0)] * values.ndim
    slowest_first = np.argsort(-np.abs(values.strides), kind="stable")  # the search follows the memory
    section = values.transpose(slowest_first)
    for axis in slowest_first:
        filled = np.flatnonzero(section.max(tuple(range(1, section.ndim))))
        if not len(filled):
            break
        box[axis] = slice(int(filled[0]), int(filled[-1]) + 1)
        section = section[box[axis]].max(0)
    return tuple(box)


def shrunk(box: Box, values: NDArray[Any]) -> Box:
    """The smallest box round the values above 0 in `box`."""
    return within(bounding_box(values[box]), box)


def trimmed(mask: NDArray[np.bool_], box: Box) -> tuple[Box, NDArray[np.bool_]] | None:
    """For a mask that fills `box`: the smallest box round it, and the mask in that. None if it is empty."""
    tight = bounding_box(mask)
    if is_empty(tight):
        return None
    return within(tight, box), mask[tight]


def box_affine(affine: NDArray[np.float64], box: Box) -> NDArray[np.float64]:
    """The affine of a box of a grid. Its slices may have steps, and may start before the grid does."""
    own = affine.copy()
    own[:, 3] += affine[:, : len(box)] @ [span.start for span in box]
    own[:, : len(box)] *= [span.step or 1 for span in box]
    return own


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


def grown(box: Box, margin: Any) -> Box:
    """The box with a margin along each axis, even beyond the grid."""
    return tuple(
        slice(side.start - reach, side.stop + reach) for side, reach in zip(box, margin, strict=True)
    )


def widened(box: Box, margin: Sequence[int], shape: Sequence[int]) -> tuple[Box, Box]:
    """The box with a margin, as far as the grid goes; and where the box lies within that."""
    wide = common(grown(box, margin), whole_box(shape))
    return wide, relative(box, wide)


def with_margin(volume: NDArray[Any], box: Box, margin: Any, beyond: float = 0) -> NDArray[Any]:
    """A copy of `volume[box]` with a margin along each axis, filled in `beyond` the volume's edge."""
    wide = grown(box, margin)
    known = common(wide, whole_box(volume.shape))
    window = np.full(box_lengths(wide), beyond, volume.dtype)
    window[relative(known, wide)] = volume[known]
    return window


def slab_shape(shape: Sequence[int], values: int) -> tuple[int, ...]:
    """The largest shape of at most `values` whose boxes are each one run of an array in C order."""
    return tuple(
        min(length, max(1, values // math.prod(shape[axis + 1 :]))) for axis, length in enumerate(shape)
    )


def box_shape(shape: Sequence[int], grain: Sequence[int], voxels: int) -> tuple[int, ...]:
    """A shape of at most `voxels`, as near a cube as whole pieces of `grain` allow."""
    sides = list(map(min, shape, grain))
    while math.prod(sides) > voxels:
        longest = sides.index(max(sides))
        sides[longest] = (sides[longest] + 1) // 2
    while short := [axis for axis, side in enumerate(sides) if side < shape[axis]]:
        axis = min(reversed(short), key=sides.__getitem__)
        longer = min(2 * sides[axis], shape[axis])
        if math.prod(sides) // sides[axis] * longer > voxels:
            break
        sides[axis] = longer
    return tuple(sides)


def cut(shape: Sequence[int], sides: Sequence[int]) -> list[Box]:
    """The boxes that tile a grid."""
    return list(product(*([slice(*span) for span in spans] for spans in map(blocks, shape, sides))))


def pieces_in(box: Box, grain: Sequence[int]) -> Iterator[tuple[tuple[int, ...], Box, Box]]:
    """Each piece that a box touches: its index, and what they share as slices of the piece and of the box."""
    spans = (
        range(span.start // side, math.ceil(span.stop / side)) for span, side in zip(box, grain, strict=True)
    )
    for index in product(*spans):
        piece = tuple(slice(at * side, (at + 1) * side) for at, side in zip(index, grain, strict=True))
        shared = common(box, piece)
        yield index, relative(shared, piece), relative(shared, box)


def thinned(box: Box, lattice: Box) -> tuple[Box, Box]:
    """The points of a strided `lattice` that lie in a box: as slices of the box, and of the lattice."""
    within, place = [], []
    for span, line in zip(box, lattice, strict=True):
        first, end = (
            len(range(line.start, min(edge, line.stop), line.step)) for edge in (span.start, span.stop)
        )
        start = max(0, line.start + first * line.step - span.start)
        within.append(slice(start, start + (end - first) * line.step, line.step))
        place.append(slice(first, end))
    return tuple(within), tuple(place)
