"""The largest eigenvalues of a symmetric operator, and a repeatable choice among equal ones."""

from collections.abc import Callable

import numpy as np

from voxlearn.algorithms.arrays import Floats

_SPARE_VECTORS = 6
_RESIDUAL = 1e-10
_TIE = 1e-8


def all_eigenpairs(matrix: Floats) -> tuple[Floats, Floats]:
    """Falling eigenvalues, and their vectors as columns."""
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1]


def leading_eigenpairs(multiply: Callable[[Floats], Floats], size: int, count: int) -> tuple[Floats, Floats]:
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
        values, mixtures = (part[..., :width] for part in all_eigenpairs(small))
        vectors = basis @ mixtures
        residuals = np.linalg.norm((images @ mixtures - vectors * values)[:, :count], axis=0)
        if residuals.max() <= _RESIDUAL * np.abs(values).max() or len(small) == size:
            return values, vectors
        block = image[:, : size - len(small)]


def count_with_ties(values: Floats, count: int) -> int:
    """How many of the falling `values` are among the first `count`, or tie with one of those above 0."""
    last = values[:count][-1]
    return int(np.count_nonzero(values >= max(last - _TIE * values[0], _TIE * last))) if last > 0 else count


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
