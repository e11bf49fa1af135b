"""One pass over an image that is too large to be read whole."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from voxlearn.algorithms.volumes.boxes import Box, box_affine, box_shape, cut
from voxlearn.images.image import Image
from voxlearn.io.image_files import ImageLike
from voxlearn.io.limits import check_size
from voxlearn.io.reading import Reading
from voxlearn.io.stored import StoredImage
from voxlearn.runtime.errors import LimitError
from voxlearn.runtime.messages import gather_messages
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads, thread_count

Outcome = TypeVar("Outcome")

LARGE_VALUES = 2**26
BOX_VALUES = 2**22
_MOST_BOXES = 2**21
_PREVIEW_VALUES = 4e6


def open_if_large(source: ImageLike, reading: Reading) -> StoredImage | None:
    """The image without its voxels, if it is large and can be read by chunk."""
    with gather_messages(private=True):  # whichever reading follows makes the same messages
        stored = reading.stored(source)
    large = stored is not None and stored.outline.data.size > LARGE_VALUES
    return reading.stored(source) if large else None


def box_sides(stored: StoredImage, most_voxels: int | None = None) -> tuple[int, ...]:
    """The shape of the boxes to read: whole chunks of the file, unless one has over `most_voxels`."""
    outline, chunk = stored.outline, tuple(map(min, stored.grain, stored.shape))
    sides = box_shape(stored.shape, chunk, max(BOX_VALUES // outline.channel_count, math.prod(chunk)))
    check_size(Path(outline.name), (*sides, outline.channel_count), outline.data.itemsize)
    if math.prod(stored.shape) > _MOST_BOXES * math.prod(sides):
        raise LimitError(
            f"{outline.name} claims {'x'.join(map(str, stored.shape))} voxels, which is more than "
            f"{_MOST_BOXES:,} chunks. Is its header damaged?"
        )
    if most_voxels is None:
        return sides
    return box_shape(stored.shape, chunk, most_voxels)


def blank_preview(grid: Image) -> tuple[Box, Image]:
    """An even lattice of an image's voxels that is small enough to show, and a copy of `grid` on it."""
    step = math.ceil((grid.data.size / _PREVIEW_VALUES) ** (1 / grid.ndim))
    lattice = tuple(slice(min(step, length) // 2, length, step) for length in grid.shape)
    return lattice, grid.moved(box_affine(grid.affine, lattice), grid.data[lattice].copy())


def map_boxes(work: Callable[[Box, Image], Outcome], stored: StoredImage, doing: str) -> list[Outcome]:
    """Call `work` on each box and its voxels, in threads and in the order of the file."""
    boxes, file_order = cut(stored.shape, box_sides(stored)), np.argsort(stored.axes).tolist()
    boxes.sort(key=lambda box: [box[axis].start for axis in file_order])
    outcomes: list[Outcome] = []
    for start, stop in track(blocks(len(boxes), 8 * thread_count()), doing):
        outcomes += map_threads(lambda box: work(box, stored.read(box)), boxes[start:stop])
    return outcomes
