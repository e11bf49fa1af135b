"""The packed form in which mixtures are computed.

A table holds a whole mixture as one array of square matrices: each component's covariance, bordered by its
mean, with its weight in the corner.

    [[covariance, mean  ],
     [mean,       weight]]

Its axes are components, groups of channels, rows and columns. A full covariance has one group of all channels
and a diagonal one has a group for each channel, so the same loops serve both. Weighted sums of products, of
values and of 1 are packed in the same way.
"""

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.jit import kernel

LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)


class CollapseError(InputError):
    """A covariance is not positive definite."""


def pack(weights: Floats, vectors: Floats, matrices: Floats) -> Floats:
    """The table of a weight, a vector and a matrix for each component. A matrix may be only its diagonal."""
    count, size = len(weights), vectors.shape[1] if matrices.ndim == 3 else 1
    table = np.empty((count, vectors.shape[1] // size, size + 1, size + 1))
    table[..., :-1, :-1] = matrices.reshape(count, -1, size, size)
    table[..., -1, :-1] = table[..., :-1, -1] = vectors.reshape(count, -1, size)
    table[..., -1, -1] = weights[:, None]
    return table


def means_of(table: Floats) -> Floats:
    """A copy of a table's means, components by channels."""
    return table[..., -1, :-1].copy().reshape(len(table), -1)


def diagonals(table: Floats) -> Floats:
    """The diagonals of a table's matrices, components by channels."""
    return table.diagonal(axis1=2, axis2=3)[..., :-1].reshape(len(table), -1)


def factorise(table: Floats, tied: bool) -> tuple[Floats, Floats, Floats]:
    """The covariances' lower Cholesky factors, their inverses, and the components' log densities at the mean.

    The factors are tables with a border of 0 and a corner of 1. The densities include the weights.
    """
    roots, whiteners, log_peaks = np.zeros(table.shape), np.zeros(table.shape), np.empty(len(table))
    if not _factorise(table, tied, roots, whiteners, log_peaks):
        raise CollapseError(
            "A component has collapsed: its covariance is not positive definite. "
            "Leave reg_covar at its default, raise it, or ask for fewer components."
        )
    if tied:
        roots[1:], whiteners[1:] = roots[0], whiteners[0]
    return roots, whiteners, log_peaks


@kernel(fastmath={"reassoc", "contract"})
def _factorise(table: Floats, tied: bool, roots: Floats, whiteners: Floats, log_peaks: Floats) -> bool:
    """Cholesky's factorisation and its inverse, row by row and into zeros. False if it does not exist."""
    count, groups, size = table.shape[0], table.shape[1], table.shape[2] - 1
    log_height = 0.0
    for label in range(count):
        if label == 0 or not tied:
            log_height = 0.0
            for group in range(groups):
                root, inverse = roots[label, group], whiteners[label, group]
                root[size, size] = inverse[size, size] = 1
                for row in range(size):
                    rest = 0.0
                    for column in range(row + 1):
                        rest = table[label, group, row, column]
                        for left in range(column):
                            rest -= root[row, left] * root[column, left]
                        root[row, column] = rest * inverse[column, column]
                    if not rest > 0:
                        return False
                    root[row, row], inverse[row, row] = np.sqrt(rest), 1 / np.sqrt(rest)
                    log_height += np.log(inverse[row, row]) - LOG_ROOT_TWO_PI
                    for above in range(row):
                        share = root[row, above] * inverse[row, row]
                        for column in range(above + 1):
                            inverse[row, column] -= share * inverse[above, column]
        log_peaks[label] = np.log(table[label, 0, size, size] + 1e-300) + log_height
    return True
