"""Working through all pairs of samples in linear memory: threads take strips of rows, a tile at a time."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.pairwise.distances import Matrix, Space, Vectors
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads, serial_blas, thread_count

Outcome = TypeVar("Outcome")

_LEAST_PAIRS = 2**14  # in a strip, or calling it would cost more than its work


def map_strips(work: Callable[[int, int], Outcome], length: int, width: int = 0) -> Iterator[Outcome]:
    """Yield `work(start, stop)` for each strip of rows, in order. Only a few results exist at a time.

    `width` is how many numbers each row gives, if that may be far below `length`.
    """
    strips = blocks(length, max(128 if length <= 1024 else 256, _LEAST_PAIRS // (width or length or 1)))
    for first, last in track(blocks(len(strips), 4 * thread_count()), "Measuring distances"):
        with serial_blas:
            outcomes = map_threads(lambda strip: work(*strip), strips[first:last])
        yield from outcomes


def stack_strips(work: Callable[[int, int], NDArray[Any]], length: int, width: int = 0) -> NDArray[Any]:
    """The rows that `work(start, stop)` gives for each strip, as one array."""
    return np.concatenate(list(map_strips(work, length, width)))


def tiles(
    strip: Space, space: Space, start: int = 0, *, transposed: bool = False
) -> Iterator[tuple[slice, Floats]]:
    """Yield each run of the samples `space[start:]` with its distances from `strip`, which fit a cache.

    A tile has a row for each sample of the strip, or a column if it is `transposed`.
    """
    width = 1024 if isinstance(space, Vectors) and space.squares is not None else 384
    for first in range(start, len(space), width):
        run = slice(first, min(first + width, len(space)))
        yield run, space[run].to(strip) if transposed else strip.to(space[run])


def all_distances(space: Space, other: Space | None = None, *, instead: str = "Use fewer samples.") -> Floats:
    """A new matrix of the distances within `space`, or from it to `other`.

    If it would not fit in memory, the refusal ends with `instead`.
    """
    targets = space if other is None else other
    purpose = f"A matrix of {len(space):,} x {len(targets):,} distances"
    require_memory(8 * len(space) * len(targets), purpose=purpose, instead=instead)
    matrix = np.empty((len(space), len(targets)))

    def fill(start: int, stop: int) -> None:
        for columns, tile in tiles(space[start:stop], targets, start if other is None else 0):
            matrix[start:stop, columns] = tile
            if other is None:
                matrix[columns, start:stop] = tile.T

    list(map_strips(fill, *matrix.shape))
    return matrix


def is_at_hand(space: Space) -> bool:
    """Whether the space is a whole matrix that kernels can read without a copy."""
    if not isinstance(space, Matrix) or not isinstance(space.chosen, range):
        return False
    values = space.values
    return values.shape == (len(space),) * 2 and values.dtype == float and values.flags.carray


def distances_to_read(space: Space, *, instead: str = "Use fewer samples.") -> Floats:
    """`all_distances`, or the user's own matrix if that will do. Do not write to it."""
    if isinstance(space, Matrix) and is_at_hand(space):
        return space.values
    return all_distances(space, instead=instead)
