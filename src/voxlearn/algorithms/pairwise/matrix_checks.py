"""Refusing a matrix that does not hold dissimilarities, and saying where it is wrong."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.errors import InputError, check_range
from voxlearn.runtime.threads import map_blocks

_TOLERANCE = 1e-6  # of the largest value, which forgives float32 rounding


def not_negative(matrix: NDArray[Any]) -> NDArray[Any]:
    """Require that no value is below 0. Those that are only by rounding, as in 1 - cosine, become 0."""
    least = matrix.min()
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
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"A precomputed matrix must be square; got {matrix.shape[0]} x {matrix.shape[1]}.")
    matrix = not_negative(matrix)
    check_range(largest := float(matrix.max()))
    tolerance = _TOLERANCE * largest
    if matrix[(row := matrix.diagonal().argmax()), row] > tolerance:
        raise InputError(
            f"A sample's dissimilarity to itself must be 0, but row {row + 1} has {matrix[row, row]:g}. "
            "If these are similarities, convert them first, for instance to 1 / similarity."
        )

    def check_symmetry(start: int, stop: int) -> None:
        uneven = np.abs(matrix[start:, start:stop] - matrix[start:stop, start:].T) > tolerance
        if uneven.any():
            row, column = np.argwhere(uneven)[0] + start
            raise InputError(
                f"The matrix is not symmetric: row {row + 1}, column {column + 1} is {matrix[row, column]:g} "
                f"and its mirror image is {matrix[column, row]:g}. Average the two if both are measurements."
            )

    map_blocks(check_symmetry, len(matrix), 64)
    return matrix
