"""Statistics of a matrix of rows by features, in a few calls however wide it is. NaN is missing."""

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.jit import kernel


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


def climb_ramps(values: Floats, knots: Floats) -> Floats:
    """0 up to a column's first knot, rising by 1 from each knot to the next. Equal knots share their mean."""
    if knots.shape[1:] != values.shape[1:]:
        raise InputError(f"Knots of shape {knots.shape} do not fit values of shape {values.shape}.")
    places = np.zeros(values.shape)
    _climb(np.ascontiguousarray(values, np.float64), np.ascontiguousarray(knots, np.float64), places)
    return places


@kernel
def _climb(values: Floats, knots: Floats, places: Floats) -> None:
    for row in range(len(values)):
        for knot in range(len(knots) - 1):
            for column in range(values.shape[1]):
                value, low, high = values[row, column], knots[knot, column], knots[knot + 1, column]
                height = (value - low) / (high - low)  # between equal knots: infinite, or NaN on them
                height = 0.5 if height != height else height
                height = 0.0 if height < 0 else height
                places[row, column] += 1.0 if height > 1 else height
