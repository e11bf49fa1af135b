"""Names for the arrays that kernels take, and aligned working arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Reals = NDArray[np.floating[Any]]  # float32 or float64
Indices = NDArray[np.intp]
Labels = NDArray[np.int32]

unsigned = np.uintp
"""Numba checks a signed index for wrap-around, which keeps its loop from vectorising."""

CACHE_LINE = 64  # bytes


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line: a vector that straddles two lines takes twice as long to move."""
    size = math.prod(shape)
    spare = np.zeros(size + CACHE_LINE, dtype)
    start = -spare.ctypes.data % CACHE_LINE // spare.itemsize
    return spare[start : start + size].reshape(shape)
