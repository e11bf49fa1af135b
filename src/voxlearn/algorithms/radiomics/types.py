"""The types that the kernels are compiled for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.floating[Any]]
"""A part of an image, in 32 or 64 bits. NaN is unknown."""
Integers = NDArray[np.int64]
Counts = NDArray[np.int32]
Numbers = NDArray[np.uint32]
Ranks = NDArray[np.uint16]
"""Places among the grey levels that occur, from 1. Outside the region they are 0."""
Indices = NDArray[np.uint64]
"""Positions in a flat array. Unsigned ones spare a kernel the test for counting from the end."""
Values = dict[str, Any]
"""Features by tag."""
