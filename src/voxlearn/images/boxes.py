"""Cutting a grid into boxes."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from voxlearn.runtime.threads import blocks

Box = tuple[slice, ...]


def whole_box(shape: Sequence[int]) -> Box:
    return tuple(slice(0, length) for length in shape)


def box_lengths(box: Box) -> list[int]:
    return [span.stop - span.start for span in box]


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
        source, target = [], []
        for span, place, side in zip(box, index, grain, strict=True):
            start, stop = max(span.start, place * side), min(span.stop, (place + 1) * side)
            source.append(slice(start - place * side, stop - place * side))
            target.append(slice(start - span.start, stop - span.start))
        yield index, tuple(source), tuple(target)


def widened(box: Box, margin: Sequence[int], shape: Sequence[int]) -> tuple[Box, Box]:
    """The box with a margin, as far as the grid goes; and where the box lies within that."""
    wide = tuple(
        slice(max(0, span.start - reach), min(length, span.stop + reach))
        for span, reach, length in zip(box, margin, shape, strict=True)
    )
    core = (slice(span.start - at.start, span.stop - at.start) for span, at in zip(box, wide, strict=True))
    return wide, tuple(core)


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
