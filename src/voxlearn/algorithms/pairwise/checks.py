"""Refusing values that give no distances, or a matrix that does not hold them, and saying where."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import unsigned
from voxlearn.runtime.checks import LARGEST_VALUE, check_range
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

_TOLERANCE = 1e-6  # of the largest value, which forgives float32 rounding
_TILE = 64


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


def not_negative(matrix: NDArray[Any], *, may_be_tiny: bool = False) -> NDArray[Any]:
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
    square = matrix.shape[0] == matrix.shape[1]
    if square and _is_sound(matrix, _TOLERANCE * float(matrix[0].max())):  # one pass settles most matrices
        return matrix
    matrix = not_negative(matrix)
    if not square:
        raise InputError(f"A precomputed matrix must be square; got {matrix.shape[0]} x {matrix.shape[1]}.")
    tolerance = _TOLERANCE * float(matrix.max())
    if _is_sound(matrix, tolerance):
        return matrix
    if matrix[(row := int(matrix.diagonal().argmax())), row] > tolerance:
        raise InputError(
            f"A sample's dissimilarity to itself must be 0, but row {row + 1} has {matrix[row, row]:g}. "
            "If these are similarities, convert them first, for instance to 1 / similarity."
        )
    for row in range(len(matrix)):
        for column in np.flatnonzero(np.abs(matrix[row] - matrix[:, row]) > tolerance):
            raise InputError(
                f"The matrix is not symmetric: row {row + 1}, column {column + 1} is {matrix[row, column]:g} "
                f"and its mirror image is {matrix[column, row]:g}. Average the two if both are measurements."
            )
    return matrix


def _is_sound(matrix: NDArray[Any], tolerance: float) -> bool:
    if not (tolerance > 1 / LARGEST_VALUE and matrix.diagonal().max() <= tolerance):
        return False
    by_rows = matrix.T if matrix.flags.f_contiguous else matrix
    return not any(map_blocks(partial(_count_doubtful, by_rows, tolerance), len(matrix), 2 * _TILE))


@kernel
def _count_doubtful(matrix: NDArray[Any], tolerance: float, start: int, stop: int) -> int:
    """How many values of these rows, with their mirror images, are uneven, negative, huge or NaN."""
    doubtful = 0
    for first in range(start, len(matrix), _TILE):
        for row in range(unsigned(start), unsigned(stop)):
            for column in range(unsigned(first), unsigned(min(first + _TILE, len(matrix)))):
                one, other = matrix[row, column], matrix[column, row]
                in_range = (one >= 0) & (other >= 0) & (one <= LARGEST_VALUE)
                doubtful += not (in_range & (abs(one - other) <= tolerance))
    return doubtful
