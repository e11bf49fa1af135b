"""Classical scaling (Torgerson): coordinates from the eigenvectors of the double-centred squared distances.

Euclidean rows give the same coordinates through their covariance, without any distances. A large matrix
is only multiplied with, strip by strip, and never copied. New samples are placed by Gower's formula.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.pairwise.distances import Anchored, Metric, Space, all_distances, stack_strips
from voxlearn.runtime.threads import map_blocks, serial_blas

_SMALL_MATRIX = 200  # finding all of its eigenvectors is as quick as searching for a few
_NEGLIGIBLE = 1e-11

_SPARE_VECTORS = 6
_RESIDUAL = 1e-10
_TIE = 1e-8


@dataclass(frozen=True, eq=False)
class Scaling:
    """A map, and the linear rule that made it: `(input - centre) @ axes`.

    The input is a sample's features, or its squared distances to the mapped samples.
    An axis whose eigenvalue is not positive is all zeros.
    """

    coordinates: Floats
    eigenvalues: Floats
    centre: Floats
    axes: Floats
    spectrum: Floats | None  # all eigenvalues that are not 0 by construction, if they were found


@dataclass(frozen=True, eq=False)
class Projection:
    """Places a sample by its features."""

    centre: Floats
    axes: Floats

    def place(self, samples: NDArray[Any]) -> Floats:
        def place_strip(start: int, stop: int) -> Floats:
            return (samples[start:stop] - self.centre) @ self.axes

        return stack_strips(place_strip, *samples.shape)


@dataclass(frozen=True, eq=False)
class Triangulation(Anchored):
    """Places a sample by its distances to the anchors."""

    anchors: NDArray[Any]
    metric: Metric
    centre: Floats
    axes: Floats

    def place(self, samples: NDArray[Any]) -> Floats:
        queries, anchors = self.spaces(samples)

        def place_strip(start: int, stop: int) -> Floats:
            return triangulate(queries[start:stop].to(anchors), self.centre, self.axes)

        return stack_strips(place_strip, len(samples))


def triangulate(distances: Floats, centre: Floats, axes: Floats) -> Floats:
    """Coordinates from distances to the samples of a `Scaling` made by `scale_distances`."""
    return (np.square(distances) - centre) @ axes


def scale_rows(rows: NDArray[Any], components: int) -> Scaling:
    """Map rows by their Euclidean distances, in O(n d² + d³)."""
    centre = rows.mean(0, dtype=np.float64)

    def scatter(start: int, stop: int) -> Floats:
        centred = rows[start:stop] - centre
        return centred.T @ centred

    with serial_blas:
        parts = map_blocks(scatter, len(rows), max(1024, 1 + len(rows) // 16))
        spectrum, vectors = _all_eigenpairs(np.sum(parts, axis=0))
        values = _usable(spectrum, components)
        scores = Projection(centre, np.ascontiguousarray(vectors[:, : len(values)])).place(rows)
        turn = _first_columns(orientation(scores, values), components)
        eigenvalues = _first_columns(spectrum[None], components)[0]
        return Scaling(scores @ turn, eigenvalues, centre, vectors[:, : len(values)] @ turn, spectrum)


def scale_distances(matrix: NDArray[np.floating], components: int) -> Scaling:
    """Map the samples of a symmetric matrix, in O(n²) for each of about ten passes."""

    def squares_times(block: Floats) -> Floats:
        def multiply(start: int, stop: int) -> Floats:
            return np.square(matrix[start:stop], dtype=np.float64) @ block

        return np.vstack(map_blocks(multiply, len(matrix), max(8, 2**17 // len(matrix))))

    def products_times(block: Floats) -> Floats:
        image = squares_times(block - block.mean(0))
        return (image.mean(0) - image) / 2

    small = len(matrix) <= max(_SMALL_MATRIX, 8 * components)
    with serial_blas:
        if small:
            spectrum, vectors = _all_eigenpairs(_products(matrix))
        else:
            spectrum, vectors = _leading_eigenpairs(products_times, len(matrix), components)
        values = _usable(spectrum, components)
        vectors = vectors[:, : len(values)] - vectors[:, : len(values)].mean(0)
        turn = _first_columns(orientation(vectors, values), components)
        return Scaling(
            coordinates=vectors * np.sqrt(values) @ turn,
            eigenvalues=_first_columns(spectrum[None], components)[0],
            centre=squares_times(np.full((len(matrix), 1), 1 / len(matrix)))[:, 0],
            axes=vectors / (-2 * np.sqrt(values)) @ turn,
            spectrum=spectrum if small else None,
        )


def spectrum_of(matrix: NDArray[np.floating]) -> Floats:
    """All eigenvalues behind a map of these distances, falling, in O(n³)."""
    with serial_blas:
        return np.linalg.eigvalsh(_products(matrix))[::-1].astype(np.float64)


def negative_share(space: Space) -> float:
    """How far from Euclidean the distances are: the most negative eigenvalue as a share of the largest.

    Judged on up to 300 evenly spread samples.
    """
    values = spectrum_of(all_distances(space[:: 1 + len(space) // 301]))
    return float(max(-values[-1], 0) / values[0]) if values[0] > 0 else 0.0


def _products(matrix: NDArray[np.floating]) -> Floats:
    """The inner products that points with these distances would have about their mean."""
    products = np.square(matrix, dtype=np.float64) / -2
    products -= products.mean(0)
    return products - products.mean(1, keepdims=True)


def _usable(spectrum: Floats, components: int) -> Floats:
    """The leading eigenvalues that are positive, with any that tie with the last."""
    values = spectrum[: _count_with_ties(spectrum, components)]
    return values[values > max(_NEGLIGIBLE * spectrum[0], 0)]


def _first_columns(array: Floats, count: int) -> Floats:
    """Exactly `count` columns, with zeros for those that are missing."""
    return np.pad(array[:, :count], ((0, 0), (0, max(count - array.shape[1], 0))))


def _all_eigenpairs(matrix: Floats) -> tuple[Floats, Floats]:
    """Falling eigenvalues, and their vectors as columns."""
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1]


def _leading_eigenpairs(multiply: Callable[[Floats], Floats], size: int, count: int) -> tuple[Floats, Floats]:
    """The `count` largest eigenpairs and a few rougher ones, by block Lanczos with full orthogonalisation.

    A block costs one pass through the matrix, as a single vector would, and it finds repeated eigenvalues.
    """
    width = min(count + _SPARE_VECTORS, size)
    block = np.random.default_rng(0).normal(size=(size, width))
    basis, images, small = np.empty((size, 0)), np.empty((size, 0)), np.empty((0, 0))
    while True:
        for _ in range(2):  # the second time removes what rounding left
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
        image = multiply(block)
        basis, images = np.hstack([basis, block]), np.hstack([images, image])
        small = np.vstack([np.pad(small, ((0, 0), (0, block.shape[1]))), image.T @ basis])  # its lower half
        values, mixtures = (part[..., :width] for part in _all_eigenpairs(small))
        vectors = basis @ mixtures
        residuals = np.linalg.norm((images @ mixtures - vectors * values)[:, :count], axis=0)
        if residuals.max() <= _RESIDUAL * np.abs(values).max() or len(small) == size:
            return values, vectors
        block = image[:, : size - len(small)]


def _count_with_ties(values: Floats, count: int) -> int:
    """How many of the falling `values` are among the first `count`, or tie with one of those above 0."""
    last = values[:count][-1]
    if not last > 0:
        return count
    return int(np.count_nonzero(values >= max(last - _TIE * values[0], _TIE * last)))


def orientation(scores: Floats, values: Floats) -> Floats:
    """A rotation of the columns that settles signs, and the free turn among equal eigenvalues.

    Each axis points at the first of the samples that lie furthest out, so rounding cannot turn a map.
    """
    rotation = np.zeros((len(values), len(values)))
    starts = np.flatnonzero(np.diff(values, prepend=np.inf) < -_TIE * values[:1])
    for start, stop in zip(starts, [*starts[1:], len(values)], strict=False):
        rest = scores[:, start:stop]
        for axis in range(start, stop):
            lengths = np.linalg.norm(rest, axis=1)
            furthest = np.argmax(lengths >= lengths.max() * (1 - 1e-6))
            rotation[start:stop, axis] = direction = rest[furthest] / lengths[furthest]
            rest = rest - np.outer(rest @ direction, direction)
    return rotation
