"""Separable convolution of a box that brings its own margin.

Each voxel's sum is taken in one order, so it is the same bytes in any box and on any number of threads.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box, common, grown, relative, whole_box
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

Edges = Literal["mirror", "nearest", "periodic", "zero"]
"""How a volume goes on beyond its edge. A mirror repeats the last voxel."""

_Reals = NDArray[np.floating[Any]]
_Runs = NDArray[np.intp]
"""Where each run begins in a row, and below that its length."""

_PAD_MODES: dict[str, Any] = {
    "mirror": "symmetric",
    "nearest": "edge",
    "periodic": "wrap",
    "zero": "constant",
}
_RUN = 1024  # values that are summed together, so that they stay in the fastest cache
_BLOCK_RUNS = 256


def source_box(box: Box, margin: Any, shape: Sequence[int], edges: Edges) -> Box:
    """The part of a grid that `extended` needs."""
    wide = grown(box, margin)
    sides = zip(wide, common(wide, whole_box(shape)), whole_box(shape), strict=True)
    return tuple(whole if edges == "periodic" and known != side else known for side, known, whole in sides)


def extended(volume: NDArray[Any], box: Box, margin: Any, edges: Edges) -> NDArray[Any]:
    """`volume[box]` with a margin along each axis. It is a view, if the volume holds all of that."""
    wide, sources = grown(box, margin), source_box(box, margin, volume.shape, edges)
    wanted = relative(wide, sources)
    known = volume[sources]
    widths = [
        (max(-side.start, 0), max(side.stop - n, 0)) for side, n in zip(wanted, known.shape, strict=True)
    ]
    if np.any(widths):
        known = np.pad(known, widths, _PAD_MODES[edges])
    return known[relative(wanted, tuple(slice(-before, None) for before, _ in widths))]


def convolve(volume: NDArray[Any], taps: NDArray[Any], axis: int, trim: int | None = None) -> NDArray[Any]:
    """Convolve floats along an axis with an odd number of taps.

    The axis loses `trim` voxels at each end, which is at least the taps' radius, and by default that.
    """
    radius = len(taps) // 2
    trim = radius if trim is None else trim
    shape = list(volume.shape)
    shape[axis] -= 2 * trim
    rows, step = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    result = np.empty(shape, volume.dtype)
    source, target = np.ascontiguousarray(volume).reshape(rows, -1), result.reshape(rows, -1)
    taps = taps.astype(volume.dtype)
    if np.array_equal(taps, taps[::-1]):
        sum_runs, weights, first = _sum_symmetric, np.append(taps[radius:], taps[:1] * 0), trim * step
    else:
        sum_runs, weights, first = _sum_any, np.append(taps[::-1], taps[:1] * 0), (trim - radius) * step
    # Where a step is long, successive runs lie a step apart: they then share their values, in the cache.
    period = step if step > _RUN else target.shape[1]
    starts = np.add.outer(np.arange(0, period, _RUN), np.arange(0, target.shape[1], period)).ravel()
    runs = np.array([starts, np.minimum(_RUN, period - starts % period)])
    block = _BLOCK_RUNS * max(1, _RUN // target.shape[1])
    map_blocks(partial(sum_runs, source, weights, step, first, target, runs), rows * len(starts), block)
    return result


def convolve_axes(volume: NDArray[Any], kernels: Sequence[NDArray[Any]], margin: Any) -> NDArray[Any]:
    """Convolve with the outer product of a kernel for each axis, and take off the margin."""
    for axis, (taps, trim) in enumerate(zip(kernels, margin, strict=True)):
        if trim or taps[0] != 1:
            volume = convolve(volume, taps, axis, trim)
    return volume


@kernel
def _sum_symmetric(
    source: _Reals, taps: _Reals, step: int, first: int, target: _Reals, runs: _Runs, run: int, stop: int
) -> None:
    """`taps` lie `step` apart, from the centre outwards, and end in a zero. Centres begin at `first`."""
    radius = len(taps) - 2
    for index in range(run, stop):
        row, place = divmod(index, runs.shape[1])
        start, length = runs[0, place], runs[1, place]
        centre, values = first + start, source[row]
        sums, own, weight = target[row][start:], values[centre:], taps[0]
        for i in range(length):
            sums[i] = weight * own[i]
        for tap in range(1, radius + 1, 2):
            other, weight, next_weight = min(tap + 1, radius), taps[tap], taps[tap + 1]
            # Offsets that are subtracted inside the loop would keep it from vectorising.
            left, right = values[centre - tap * step :], values[centre + tap * step :]
            far_left, far_right = values[centre - other * step :], values[centre + other * step :]
            for i in range(length):
                sums[i] += weight * (left[i] + right[i]) + next_weight * (far_left[i] + far_right[i])


@kernel
def _sum_any(
    source: _Reals, taps: _Reals, step: int, first: int, target: _Reals, runs: _Runs, run: int, stop: int
) -> None:
    """As `_sum_symmetric`, but with all the taps in the order of the values, which begin at `first`."""
    for index in range(run, stop):
        row, place = divmod(index, runs.shape[1])
        start, length = runs[0, place], runs[1, place]
        values, sums, weight = source[row][first + start :], target[row][start:], taps[0]
        for i in range(length):
            sums[i] = weight * values[i]
        for tap in range(1, len(taps) - 1, 2):
            near, far = values[tap * step :], values[(tap + 1) * step :]
            weight, next_weight = taps[tap], taps[tap + 1]
            for i in range(length):
                sums[i] += weight * near[i] + next_weight * far[i]
