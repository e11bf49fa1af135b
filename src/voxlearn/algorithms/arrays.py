"""Names for the arrays that kernels take."""

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

unsigned = np.uintp
"""Numba checks a signed index for wrap-around, which keeps its loop from vectorising."""
