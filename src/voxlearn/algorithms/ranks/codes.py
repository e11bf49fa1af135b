"""Counting and translating whole numbers of 8 or 16 bits, by their bit patterns.

NumPy's `bincount` and `take` first widen every value to 64 bits, which takes longer than the work itself.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.jit import kernel

TALLIES = 4  # neighbours are often equal, and one tally would wait for its own last sum


def all_values(dtype: np.dtype[Any]) -> NDArray[Any]:
    """Every value of the type, in the order of counts and tables."""
    return np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)


def count_values(values: NDArray[Any]) -> NDArray[np.int64]:
    """How often each of `all_values` occurs."""
    tallies = np.zeros((256**values.itemsize, TALLIES), np.int64)
    tally(_codes(values), tallies)
    return tallies.sum(1)


def translate(values: NDArray[Any], table: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Each value's entry in a table over `all_values`."""
    found = np.empty(values.shape, np.uint8)
    _look_up(_codes(values), np.array(table), found.reshape(-1))
    return found


def _codes(values: NDArray[Any]) -> NDArray[Any]:
    codes = values.ravel().view(f"u{values.itemsize}")
    codes.flags.writeable = False  # one compiled form, whoever owns the array
    return codes


@kernel
def tally(codes: NDArray[Any], tallies: NDArray[np.integer[Any]]) -> None:
    """Add to each code's row of `TALLIES` counts, whose sum is how often the code occurs."""
    for index in range(len(codes)):
        tallies[codes[index], index & (TALLIES - 1)] += 1


@kernel
def _look_up(codes: NDArray[Any], table: NDArray[np.uint8], found: NDArray[np.uint8]) -> None:
    for index in range(len(codes)):
        found[index] = table[codes[index]]
