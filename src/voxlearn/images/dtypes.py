"""The types in which files hold values."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def rescaled(stored: NDArray[Any], slope: float, intercept: float) -> NDArray[Any]:
    """`stored * slope + intercept`, in float32 if that is finer than the stored values, else float64."""
    if slope == 1 and intercept == 0:
        return stored
    if stored.itemsize <= 2 and abs(intercept) <= 2**17 * abs(slope) and 1e-30 < abs(slope) < 1e30:
        # A table of every stored value, so that each is rounded only once.
        codes = np.arange(256**stored.itemsize, dtype=f"u{stored.itemsize}")
        table = (codes.view(stored.dtype) * np.float64(slope) + intercept).astype(np.float32)
        return table[stored.view(codes.dtype)]
    return stored * np.float64(slope) + intercept


def computable(stored: NDArray[Any]) -> NDArray[Any]:
    """The values in this machine's byte order, and with at least single precision if they are floats."""
    native = np.float32 if stored.dtype == np.float16 else stored.dtype.newbyteorder("=")
    return stored.astype(native, copy=False)


def storable(data: NDArray[Any]) -> NDArray[Any]:
    """The values in a type that medical formats have."""
    if data.dtype == bool:
        return data.view(np.uint8)
    if data.dtype.kind == "f":
        return data.astype(np.float32 if data.itemsize <= 4 else np.float64, copy=False)
    if data.itemsize == 8:  # few viewers open 64-bit integers
        narrower = exactly_as(data, np.int32)
        data = data if narrower is None else narrower
    return data.astype(data.dtype.newbyteorder("="), copy=False)


def exactly_as(data: NDArray[Any], *dtypes: DTypeLike) -> NDArray[Any] | None:
    """The values in their own type if it is listed, else in the first that holds them exactly, if any."""
    if data.dtype in dtypes:
        return data
    for dtype in dtypes:
        with np.errstate(invalid="ignore", over="ignore"):
            converted = data.astype(dtype)
        if np.array_equal(converted, data, equal_nan=converted.dtype.kind == "f"):
            return converted
    return None
