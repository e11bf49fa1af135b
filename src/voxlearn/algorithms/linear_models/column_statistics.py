"""Statistics of a matrix of rows by features, in a few NumPy calls however wide it is. NaN is missing."""

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats


def column_quantiles(x: Floats, levels: Floats) -> Floats:
    """As `np.nanquantile` by column, which is a hundred times slower on wide tables."""
    ordered = np.sort(x, axis=0)
    places = np.outer(levels, np.maximum(np.count_nonzero(~np.isnan(x), axis=0) - 1, 0))
    below = np.take_along_axis(ordered, np.floor(places).astype(np.intp), 0)
    above = np.take_along_axis(ordered, np.ceil(places).astype(np.intp), 0)
    return below + (above - below) * (places % 1)


def distinct_counts(x: Floats) -> NDArray[np.intp]:
    """How many different values each column holds."""
    ordered = np.sort(x, axis=0)
    return np.count_nonzero(ordered[1:] > ordered[:-1], axis=0) + ~np.isnan(ordered[0])


def squared_distances(x: Floats, rows: Floats) -> Floats:
    """From each of `x` to each of `rows`, by one matrix product. That is exact enough for centred data."""
    distances = (-2 * x) @ rows.T
    distances += np.einsum("ij,ij->i", x, x)[:, None]
    distances += np.einsum("ij,ij->i", rows, rows)
    return np.maximum(distances, 0, out=distances)
