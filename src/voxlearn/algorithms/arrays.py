"""Names for the arrays that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Reals = NDArray[np.floating[Any]]  # float32 or float64
Indices = NDArray[np.intp]
Labels = NDArray[np.int32]

unsigned = np.uintp
"""Numba checks a signed index for wrap-around, which keeps its loop from vectorising."""
