"""Functions that vectorise. NumPy's become one library call per sample inside a kernel."""

from math import factorial

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.runtime.jit import kernel

f32 = np.float32

_ALL_BUT_SIGN = 2**63 - 1
_EXP_SERIES = tuple(1 / factorial(power) for power in range(13, -1, -1))


@kernel(inline=True, fastmath={"contract", "nnan", "nsz"})
def exp32(x: np.float32) -> np.float32:
    """e to the x, to 3 parts in 10 million. x is held within ±80, so the result is never 0 or infinite."""
    x = x if x > f32(-80) else f32(-80)
    x = x if x < f32(80) else f32(80)
    twos = np.rint(x * f32(1.4426950408889634))
    rest = x - twos * f32(0.693359375) + twos * f32(2.12194440e-4)  # ln 2 in two parts keeps this exact
    series = f32(1 / 24) + rest * (f32(1 / 120) + rest * f32(1 / 720))
    series = f32(1) + rest * (f32(1) + rest * (f32(1 / 2) + rest * (f32(1 / 6) + rest * series)))
    return series * np.int32((np.int32(twos) + np.int32(127)) << np.int32(23)).view(np.float32)


@kernel(inline=True, fastmath={"contract", "nnan", "nsz"})
def exp64(x: np.float64) -> np.float64:
    """e to the x, to double precision. x is held within ±700."""
    x = x if x > -700 else np.float64(-700)
    x = x if x < 700 else np.float64(700)
    twos = np.rint(x * 1.4426950408889634)
    rest = x - twos * 0.6931471803691238 - twos * 1.9082149292705877e-10
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = coefficient + rest * series
    return series * np.int64((np.int32(twos) + 1023) << 52).view(np.float64)


@kernel(inline=True, fastmath={"contract", "nnan", "nsz"})
def log32(x: np.float32) -> np.float32:
    """The natural logarithm of a positive, normal number, to 3 parts in 10 million."""
    bits = f32(x).view(np.int32)
    twos = np.int32(np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23))  # leaves a rest from √½ to √2
    rest = np.int32(bits - np.int32(twos << np.int32(23))).view(np.float32)
    ratio = (rest - f32(1)) / (rest + f32(1))
    square = ratio * ratio
    series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
    return ratio * series + f32(twos) * f32(0.6931471805599453)


@kernel(inline=True, fastmath={"contract", "nnan", "nsz"})
def log64(x: np.float64) -> np.float64:
    """The natural logarithm of a positive, normal number, to double precision."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a rest from √½ to √2
    rest = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = (rest - 1) / (rest + 1)
    series = 0.0
    for term in range(21, 0, -2):
        series = 2 / term + ratio * ratio * series
    return ratio * series + np.int32(twos) * 0.6931471805599453


@kernel(inline=True)
def place_of_least(values: Floats, count: int) -> int:
    """Where the first `count` values, none negative, are least. NaN counts as more than any number."""
    bits = values.view(np.int64)  # they rank as the values do, and a minimum of integers vectorises
    least, place = _ALL_BUT_SIGN, count
    for index in range(count):
        least = min(least, bits[index] & _ALL_BUT_SIGN)
    for index in range(count):
        place = min(place, index if bits[index] & _ALL_BUT_SIGN == least else count)
    return place
