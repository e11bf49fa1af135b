"""Filling polygons by the even-odd rule, so that a polygon inside another is a hole.

Each edge flips the pixels beyond it on the lines that it crosses. The cost is the crossings plus the pixels.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def fill_polygons(polygons: Sequence[NDArray[np.float64]], shape: Sequence[int]) -> NDArray[np.bool_]:
    """The pixels whose centres lie inside. Each polygon is its corners, as rows of two fractional indices."""
    starts = np.concatenate(polygons).round(4)  # so that rounding noise cannot decide a centre on an edge
    ends = np.concatenate([np.roll(corners, -1, axis=0) for corners in polygons]).round(4)
    first, last = np.ceil(np.sort([starts[:, 0], ends[:, 0]], axis=0)).clip(0, shape[0]).astype(np.intp)
    counts = last - first
    edges = np.repeat(np.arange(len(starts)), counts)
    lines = np.arange(len(edges)) - np.repeat(np.cumsum(counts) - counts - first, counts)
    start, run = starts[edges], (ends - starts)[edges]
    crossings = start[:, 1] + (lines - start[:, 0]) * run[:, 1] / run[:, 0]
    flips = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(flips, (lines, np.ceil(crossings).clip(0, shape[1]).astype(np.intp)), True)
    return np.logical_xor.accumulate(flips[:, :-1], axis=1)
