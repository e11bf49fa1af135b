"""Euclidean, Manhattan, cosine and precomputed distances, behind one interface.

A `Space` is a set of samples: `space[rows]` is a part of it, and `one.to(other)` the block of distances
between two parts. Methods work through such blocks, so none holds n x n numbers by accident.

Few features are compared directly. Many go through matrix products, |a|² + |b|² - 2ab, on centred data;
a pair too close for that to be accurate is compared directly, so equal rows are exactly 0 apart.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.pairwise.kdtree import TREE_DIMENSIONS, Floats, Indices, term, unsigned
from voxlearn.algorithms.pairwise.matrix_checks import checked_matrix, not_negative
from voxlearn.runtime.errors import InputError, check_choice, check_range
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads, serial_blas, thread_count

Outcome = TypeVar("Outcome")

METRICS = ("euclidean", "manhattan", "cosine", "precomputed")
EUCLIDEAN, MANHATTAN, COSINE = range(3)

_SYNONYMS = {"l2": "euclidean", "minkowski": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_DIRECT_DIMENSIONS = 24
_STRIP = 256
_CHUNK = 256


@dataclass(frozen=True, eq=False)
class Vectors:
    """Samples given by their features. For the cosine metric the rows have length 1."""

    rows: Floats
    kind: int
    squares: Floats | None = None  # each row's squared length, where matrix products are used

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice | Indices) -> "Vectors":
        return Vectors(self.rows[part], self.kind, None if self.squares is None else self.squares[part])

    @property
    def suits_tree(self) -> bool:
        return self.rows.shape[1] <= TREE_DIMENSIONS

    def to(self, other: Any) -> Floats:
        """A new array of the distances from each of these samples to each of `other`."""
        if self.squares is None:
            block = np.empty((len(self), len(other)))
            _compare(self.rows, other.rows, self.kind, block)
        else:
            block = self.rows @ other.rows.T
            _from_products(self.rows, other.rows, self.squares, other.squares, self.kind, block)
        return block

    def reduce(self, distance: float) -> float:
        """A distance in a k-d tree's terms."""
        return (distance * distance, distance, 2 * distance)[self.kind]

    def restore(self, reduced: Floats) -> Floats:
        """A k-d tree's distances in the metric's terms."""
        return np.sqrt(reduced) if self.kind == EUCLIDEAN else reduced / (2 if self.kind == COSINE else 1)


@dataclass(frozen=True, eq=False)
class Matrix:
    """Samples given by their dissimilarities: the rows, or as targets the columns, `chosen` of `values`."""

    values: NDArray[np.floating]
    chosen: range | Indices

    def __len__(self) -> int:
        return len(self.chosen)

    def __getitem__(self, part: slice | Indices) -> "Matrix":
        chosen: Any = self.chosen
        if isinstance(chosen, range) and not isinstance(part, slice):
            chosen = np.arange(chosen.start, chosen.stop, chosen.step)
        return Matrix(self.values, chosen[part])

    def to(self, other: Any) -> Floats:
        """A new array of the dissimilarities from each of these samples to each of `other`."""
        rows, columns = (
            slice(part.start, part.stop, part.step) if isinstance(part, range) else part
            for part in (self.chosen, other.chosen)
        )
        if not (isinstance(rows, slice) or isinstance(columns, slice)):
            rows = rows[:, None]
        return np.array(self.values[rows, columns], np.float64, order="C")


Space = Vectors | Matrix


def space_of(samples: NDArray[Any], metric: str = "euclidean") -> Space:
    """Finite rows of features, or with `metric="precomputed"` a square matrix, which is checked."""
    if metric == "precomputed":
        return Matrix(checked_matrix(samples), range(len(samples)))
    return _vectors(samples, samples, metric)


def anchors_of(samples: NDArray[Any], metric: str, chosen: Indices | None = None) -> NDArray[Any]:
    """What a model keeps of some samples, or all: their rows, or their numbers if it has only distances."""
    if metric == "precomputed":
        return np.arange(len(samples)) if chosen is None else chosen
    return samples.copy() if chosen is None else samples.take(chosen, axis=0)


def spaces_of(samples: NDArray[Any], anchors: NDArray[Any], metric: str) -> tuple[Space, Space]:
    """New samples and a model's anchors. Precomputed ones have a column for each sample of the fit."""
    if metric == "precomputed":
        samples = not_negative(samples)
        return Matrix(samples, range(len(samples))), Matrix(samples, anchors)
    return _vectors(samples, anchors, metric), _vectors(anchors, anchors, metric)


def map_strips(work: Callable[[int, int], Outcome], length: int) -> Iterator[Outcome]:
    """Yield `work(start, stop)` for each strip of rows, in order. Only a few results exist at a time."""
    strips = blocks(length, _STRIP)
    for first, last in track(blocks(len(strips), 4 * thread_count()), "Measuring distances"):
        with serial_blas:
            outcomes = map_threads(lambda strip: work(*strip), strips[first:last])
        yield from outcomes


def stack_strips(work: Callable[[int, int], NDArray[Any]], length: int) -> NDArray[Any]:
    """The rows that `work(start, stop)` gives for each strip, as one array."""
    return np.concatenate(list(map_strips(work, length)))


def tiles(
    strip: Space, space: Space, start: int = 0, *, turned: bool = False
) -> Iterator[tuple[slice, Floats]]:
    """The distances from `strip` to `space[start:]`, as runs of samples, each with a block that fits a cache.

    A block has a row for each sample of the strip; if `turned`, a column.
    """
    width = 1024 if isinstance(space, Vectors) and space.squares is not None else 384
    for first in range(start, len(space), width):
        columns = slice(first, min(first + width, len(space)))
        yield columns, space[columns].to(strip) if turned else strip.to(space[columns])


def all_distances(space: Space, other: Space | None = None, *, instead: str = "Use fewer samples.") -> Floats:
    """The whole matrix within `space`, or from it to `other`. If too large, the refusal says `instead`."""
    shape = len(space), len(space if other is None else other)
    purpose = f"A matrix of {shape[0]:,} x {shape[1]:,} distances"
    require_memory(8 * shape[0] * shape[1], purpose=purpose, instead=instead)
    matrix = np.empty(shape)

    def fill(start: int, stop: int) -> None:
        for columns, tile in tiles(space[start:stop], *((space, start) if other is None else (other, 0))):
            matrix[start:stop, columns] = tile
            if other is None:
                matrix[columns, start:stop] = tile.T

    list(map_strips(fill, len(space)))
    return matrix


def _vectors(samples: NDArray[Any], anchors: NDArray[Any], metric: str) -> Vectors:
    metric = _SYNONYMS.get(str(metric), metric)  # scikit-learn's other names
    check_choice("metric", metric, METRICS)
    kind = METRICS.index(metric)
    check_range(max(float(samples.max()), -float(samples.min())), may_be_tiny=samples is not anchors)
    rows = _directions(samples) if kind == COSINE else samples
    if kind == MANHATTAN or rows.shape[1] <= _DIRECT_DIMENSIONS:
        return Vectors(np.require(rows, np.float64, ["C", "W", "E"]), kind)
    some = anchors[:: 1 + len(anchors) // 32]
    origin = np.sort(_directions(some) if kind == COSINE else some, axis=0)[len(some) // 2]
    rows = np.subtract(rows, origin, dtype=np.float64, order="C")  # a median keeps whole numbers exact
    return Vectors(rows, kind, np.einsum("ij,ij->i", rows, rows))


def _directions(samples: NDArray[Any]) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", samples, samples, dtype=np.float64))
    if not lengths.all():
        raise InputError(
            f"The cosine distance is undefined for a row of zeros, such as row {lengths.argmin() + 1}. "
            "Leave such rows out, or choose another metric."
        )
    return samples / lengths[:, None]


@kernel(inline=True)
def from_reduced(reduced: float, kind: int) -> float:
    """A distance from its sum of squared or absolute differences."""
    return np.sqrt(reduced) if kind == EUCLIDEAN else reduced / 2 if kind == COSINE else reduced


@kernel
def _compare(rows: Floats, others: Floats, kind: int, block: Floats) -> None:
    """Turn a chunk of `others` into columns, then add three features a pass; zeros fill the last three."""
    features = rows.shape[1]
    padded = (features + 2) // 3 * 3
    columns, point, sums = np.zeros((padded, _CHUNK)), np.zeros(padded), np.zeros(_CHUNK)
    for first in range(0, len(others), _CHUNK):
        width = min(_CHUNK, len(others) - first)
        for other in range(width):
            for axis in range(features):
                columns[axis, other] = others[first + other, axis]
        for row in range(len(rows)):
            for axis in range(features):
                point[axis] = rows[row, axis]
            for axis in range(0, padded, 3):
                three = point[axis], point[axis + 1], point[axis + 2]
                if axis + 3 < padded:
                    for other in range(width):
                        sums[other] = _add_three(sums, columns, other, axis, three, kind)
                else:
                    for other in range(width):
                        total = _add_three(sums, columns, other, axis, three, kind)
                        block[row, unsigned(first + other)] = from_reduced(total, kind)


@kernel(inline=True)
def _add_three(
    sums: Floats, columns: Floats, other: int, axis: int, three: tuple[float, float, float], kind: int
) -> float:
    total = sums[other] if axis else 0.0
    total += term(columns[axis, other] - three[0], kind == MANHATTAN)
    total += term(columns[axis + 1, other] - three[1], kind == MANHATTAN)
    return total + term(columns[axis + 2, other] - three[2], kind == MANHATTAN)


@kernel(fastmath={"reassoc", "nsz"})
def _from_products(
    rows: Floats, others: Floats, squares: Floats, other_squares: Floats, kind: int, block: Floats
) -> None:
    for row in range(len(rows)):
        square, doubtful = squares[row], 0
        for other in range(len(others)):
            reduced = square + other_squares[other] - 2 * block[row, other]
            cancelled = reduced <= 1e-5 * square
            block[row, other] = -1.0 if cancelled else from_reduced(reduced, kind)
            doubtful += cancelled
        for other in range(len(others) if doubtful else 0):
            if block[row, other] < 0:
                reduced = 0.0
                for axis in range(rows.shape[1]):
                    reduced += term(rows[row, axis] - others[other, axis], False)
                block[row, other] = from_reduced(reduced, kind)
