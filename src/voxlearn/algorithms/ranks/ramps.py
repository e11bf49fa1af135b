"""The place of values among knots, for many features at once: a piecewise linear rank."""

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.jit import kernel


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
