"""Euclidean, Manhattan, cosine and precomputed distances, behind one interface.

A `Space` is a set of samples: `space[rows]` is a part of it, and `one.to(other)` the block of distances
between two parts. Methods work through such blocks, so none holds n x n numbers by accident.

Few features are compared directly. Many go through matrix products, |a|² + |b|² - 2ab; a pair too close for
that to be accurate is compared directly, so equal rows are exactly 0 apart.

To work through all pairs in linear memory, threads take strips of rows, a tile at a time. *Anchors* are the
samples that a fitted model keeps, to measure new samples against.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices, unsigned
from voxlearn.algorithms.pairwise.kdtree import TREE_DIMENSIONS, KDTree, build_tree, leaf_size_for, term
from voxlearn.runtime.checks import check_choice, check_range
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads, serial_blas, thread_count

METRICS = ("euclidean", "manhattan", "cosine", "precomputed")
EUCLIDEAN, MANHATTAN, COSINE = range(3)

SYNONYMS = {"l2": "euclidean", "minkowski": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
_DIRECT_DIMENSIONS = 24
_CHUNK = 256


@dataclass(frozen=True, eq=False)
class Vectors:
    """Samples given by their features. For the cosine metric the rows have length 1."""

    rows: Floats
    kind: int
    squares: Floats | None = None  # each row's squared length, where matrix products are used
    origin: Floats | None = None  # what was taken from each row, so that those products stay accurate

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice | Indices) -> "Vectors":
        squares = None if self.squares is None else self.squares[part]
        return Vectors(self.rows[part], self.kind, squares, self.origin)

    @property
    def suits_tree(self) -> bool:
        return self.rows.shape[1] <= TREE_DIMENSIONS

    @cached_property
    def tree(self) -> KDTree:
        """A k-d tree for finding nearest neighbours, built on first use."""
        leaf_size = leaf_size_for(self.rows.shape[1])
        return build_tree(self.rows, leaf_size=leaf_size, manhattan=self.kind == MANHATTAN)

    def alike(self, samples: NDArray[Any]) -> "Vectors":
        """Other samples, ready to be compared with these."""
        vectors = _checked_vectors(samples, self.kind, may_be_tiny=True)
        return vectors if self.origin is None else _shifted(vectors, self.origin)

    def to(self, other: Any) -> Floats:
        """A new array of the distances from each of these samples to each of `other`."""
        if self.squares is None:
            block = np.empty((len(self), len(other)))
            _compare(self.rows, other.rows, self.kind, block)
        else:
            block = self.rows @ other.rows.T
            _from_products(self.rows, other.rows, self.squares, other.squares, self.kind, block)
        return block

    def to_reduced(self, distance: float) -> float:
        """A distance in a k-d tree's terms."""
        return (distance * distance, distance, 2 * distance)[self.kind]

    def from_reduced(self, reduced: Floats) -> Floats:
        """A k-d tree's distances in the metric's terms."""
        if self.kind == EUCLIDEAN:
            return np.sqrt(reduced)
        return reduced / 2 if self.kind == COSINE else reduced


@dataclass(frozen=True, eq=False)
class Matrix:
    """Samples given by their dissimilarities. `chosen` picks rows of `values`, or a target's columns."""

    values: NDArray[Any]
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


@dataclass(frozen=True, eq=False)
class Measured:
    """Samples given by their features, under a metric that is not compiled here."""

    rows: NDArray[Any]
    measure: Callable[[Any, Any], Floats]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice | Indices) -> "Measured":
        return Measured(self.rows[part], self.measure)

    def to(self, other: Any) -> Floats:
        """A new array of the distances from each of these samples to each of `other`."""
        try:
            block = np.array(self.measure(self.rows, other.rows), np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise InputError(f"The metric cannot be used: {error}") from error
        if not np.isfinite(block).all():
            raise InputError("The metric is undefined for some rows. Leave them out, or choose another.")
        return block


Space = Vectors | Matrix | Measured
Metric = str | Callable[[Any, Any], Floats]
"""A name, or a function that gives the distances between two sets of rows."""

Outcome = TypeVar("Outcome")

_STRIP = 256  # rows
_LEAST_PAIRS = 2**14  # in a strip, or calling it would cost more than its work

_TOLERANCE = 1e-6  # of the largest value, which forgives float32 rounding


def space_of(samples: NDArray[Any], metric: Metric = "euclidean") -> Space:
    """Check rows of features, or with `metric="precomputed"` a square matrix, and make them a space."""
    if callable(metric):
        return Measured(samples, metric)
    if metric == "precomputed":
        return Matrix(checked_matrix(samples), range(len(samples)))
    return vectors_of(samples, metric)


def vectors_of(samples: NDArray[Any], metric: str) -> Vectors:
    """`space_of` for rows of features."""
    metric = SYNONYMS.get(str(metric), metric)  # scikit-learn's other names
    check_choice("metric", metric, METRICS)
    vectors = _checked_vectors(samples, METRICS.index(metric), may_be_tiny=False)
    if vectors.squares is None:
        return vectors
    some = vectors.rows[:: 1 + len(vectors) // 16]
    middle = np.sort(some, axis=0)[len(some) // 2]  # unlike a mean, it keeps whole numbers exact
    spread = np.sort(_squared_lengths(some - middle))[len(some) // 2]
    return _shifted(vectors, middle) if middle @ middle > 10 * spread else vectors


def _checked_vectors(samples: NDArray[Any], kind: int, *, may_be_tiny: bool) -> Vectors:
    rows = np.require(samples, np.float64, ["C", "W", "E"])
    squares = _squared_lengths(rows)
    if not 1e-180 < squares.max() < 1e180:  # else every value is finite and in range
        check_values(rows, may_be_tiny=may_be_tiny)
    if kind == COSINE:
        if not squares.all():
            raise InputError(
                f"The cosine distance is undefined for a row of zeros, such as row {squares.argmin() + 1}. "
                "Leave such rows out, or choose another metric."
            )
        rows, squares = rows / np.sqrt(squares)[:, None], np.ones(len(rows))
    by_products = kind != MANHATTAN and rows.shape[1] > _DIRECT_DIMENSIONS
    return Vectors(rows, kind, squares if by_products else None)


def _shifted(vectors: Vectors, origin: Floats) -> Vectors:
    rows = vectors.rows - origin
    return Vectors(rows, vectors.kind, _squared_lengths(rows), origin)


def _squared_lengths(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


def map_strips(work: Callable[[int, int], Outcome], length: int, width: int = 0) -> Iterator[Outcome]:
    """Yield `work(start, stop)` for each strip of rows, in order. Only a few results exist at a time.

    `width` is how many numbers each row gives, if that may be far below `length`.
    """
    strips = blocks(length, max(_STRIP, _LEAST_PAIRS // (width or length or 1)))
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


def distances_to_read(space: Space, *, instead: str = "Use fewer samples.") -> Floats:
    """`all_distances`, or the user's own matrix if that will do. Do not write to it."""
    if isinstance(space, Matrix) and isinstance(space.chosen, range):
        values = space.values
        if values.shape == (len(space), len(space)) and values.dtype == float and values.flags.carray:
            return values
    return all_distances(space, instead=instead)


def anchors_of(samples: NDArray[Any], metric: Metric, chosen: Indices | None = None) -> NDArray[Any]:
    """The rows of some samples, or of all. With a precomputed metric, their numbers."""
    if metric == "precomputed":
        return np.arange(len(samples)) if chosen is None else chosen
    return samples.copy() if chosen is None else samples.take(chosen, axis=0)


class Anchored:
    """The base of the dataclasses that place new samples by their distances to `anchors`."""

    anchors: NDArray[Any]
    metric: Metric

    def spaces(self, samples: NDArray[Any]) -> tuple[Space, Space]:
        """The new samples and the anchors. Precomputed samples have a column for each sample of the fit."""
        if callable(self.metric):
            return Measured(samples, self.metric), Measured(self.anchors, self.metric)
        if self.metric == "precomputed":
            samples = _not_negative(samples, may_be_tiny=True)
            return Matrix(samples, range(len(samples))), Matrix(samples, self.anchors)
        return self._vectors.alike(samples), self._vectors

    @cached_property
    def _vectors(self) -> Vectors:
        return vectors_of(self.anchors, str(self.metric))


def check_values(rows: NDArray[Any], *, may_be_tiny: bool = False) -> float:
    """Require finite values that can be squared, and return the least."""
    least, most = float(rows.min()), float(rows.max())
    if not -np.inf < least <= most < np.inf:
        bad = ~np.isfinite(rows).all(axis=1)
        raise InputError(
            f"The data have missing (NaN) or infinite values in {bad.sum():,} of their rows, "
            f"first in row {bad.argmax() + 1}."
        )
    check_range(max(most, -least), may_be_tiny=may_be_tiny)
    return least


def _not_negative(matrix: NDArray[Any], *, may_be_tiny: bool = False) -> NDArray[Any]:
    """Require finite values from 0 up. Those below 0 only by rounding, as in 1 - cosine, become 0."""
    least = check_values(matrix, may_be_tiny=may_be_tiny)
    if least >= 0:
        return matrix
    if least < -_TOLERANCE * matrix.max():
        row, column = np.unravel_index(matrix.argmin(), matrix.shape)
        raise InputError(
            f"Negative values in data: the dissimilarity in row {row + 1}, column {column + 1} is "
            f"{least:g}, and none may be below 0."
        )
    return np.maximum(matrix, 0)


def checked_matrix(matrix: NDArray[Any]) -> NDArray[Any]:
    """Require a square, symmetric matrix with a zero diagonal and nothing below 0."""
    matrix = _not_negative(matrix)
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"A precomputed matrix must be square; got {matrix.shape[0]} x {matrix.shape[1]}.")
    tolerance = _TOLERANCE * float(matrix.max())
    row = int(matrix.diagonal().argmax())
    if matrix[row, row] > tolerance:
        raise InputError(
            f"A sample's dissimilarity to itself must be 0, but row {row + 1} has {matrix[row, row]:g}. "
            "If these are similarities, convert them first, for instance to 1 / similarity."
        )
    for start, stop in blocks(len(matrix), 64):
        uneven = np.abs(matrix[start:stop, start:] - matrix[start:, start:stop].T) > tolerance
        if uneven.any():
            row, column = start + np.argwhere(uneven)[0]
            raise InputError(
                f"The matrix is not symmetric: row {row + 1}, column {column + 1} is {matrix[row, column]:g} "
                f"and its mirror image is {matrix[column, row]:g}. Average the two if both are measurements."
            )
    return matrix


@kernel(inline=True)
def from_reduced(reduced: float, kind: int) -> float:
    """A distance from its sum of squared or absolute differences."""
    if kind == EUCLIDEAN:
        return np.sqrt(reduced)
    return reduced / 2 if kind == COSINE else reduced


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
