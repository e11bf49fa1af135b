"""Refusing a matrix that does not hold dissimilarities, and saying where it is wrong."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.errors import InputError
from voxlearn.runtime.threads import map_blocks

_TOLERANCE = 1e-6  # of the largest value, which forgives float32 rounding


def check_not_negative(matrix: NDArray[Any]) -> None:
    """Require that no value is below 0."""
    if matrix.min() < 0:
        row, column = np.unravel_index(matrix.argmin(), matrix.shape)
        raise InputError(
            f"Negative values in data: the dissimilarity in row {row + 1}, column {column + 1} is "
            f"{matrix[row, column]:g}, and none may be below 0."
        )


def check_matrix(matrix: NDArray[Any]) -> None:
    """Require a square, symmetric matrix with a zero diagonal and nothing below 0."""
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"A precomputed matrix must be square; got {matrix.shape[0]} x {matrix.shape[1]}.")
    check_not_negative(matrix)
    tolerance = _TOLERANCE * float(matrix.max())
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
