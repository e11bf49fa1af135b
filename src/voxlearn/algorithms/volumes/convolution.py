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
_Weights = tuple[_Reals, bool]
"""The taps as `_sum_run` takes them, and whether they are symmetric."""

_PAD_MODES: dict[str, Any] = {
    "mirror": "symmetric",
    "nearest": "edge",
    "periodic": "wrap",
    "zero": "constant",
}
_RUN = 1024  # values that are summed together, so that they stay in the fastest cache
_BLOCK_RUNS = 256
_BLOCK_VOXELS = 2**19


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
    if any(map(any, widths)):
        known = np.pad(known, widths, _PAD_MODES[edges])
    return known[relative(wanted, tuple(slice(-before, None) for before, _ in widths))]


def convolve(volume: NDArray[Any], taps: NDArray[Any], axis: int, trim: int | None = None) -> NDArray[Any]:
    """Convolve floats along an axis with an odd number of taps.

    The axis loses `trim` voxels at each end, which is at least the taps' radius, and by default that.
    """
    trim = len(taps) // 2 if trim is None else trim
    shape = list(volume.shape)
    shape[axis] -= 2 * trim
    rows, step = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    result = np.empty(shape, volume.dtype)
    source, target = np.ascontiguousarray(volume).reshape(rows, -1), result.reshape(rows, -1)
    # Where a step is long, successive runs lie a step apart: they then share their values, in the cache.
    period = step if step > _RUN else target.shape[1]
    starts = np.add.outer(np.arange(0, period, _RUN), np.arange(0, target.shape[1], period)).ravel()
    runs = np.array([starts, np.minimum(_RUN, period - starts % period)])
    block = _BLOCK_RUNS * max(1, _RUN // target.shape[1])
    work = partial(_sum_runs, source, _weights(taps, volume.dtype), step, trim, target, runs)
    map_blocks(work, rows * len(starts), block)
    return result


def convolve_axes(volume: NDArray[Any], kernels: Sequence[NDArray[Any]], margin: Any) -> NDArray[Any]:
    """Convolve [z, y, x] with the outer product of a kernel for each axis, and take off the margin."""
    volume, margin = np.ascontiguousarray(volume), tuple(map(int, margin))
    weights = tuple(_weights(taps, volume.dtype) for taps in kernels)
    result = np.empty([n - 2 * trim for n, trim in zip(volume.shape, margin, strict=True)], volume.dtype)

    def fill(start: int, stop: int) -> None:
        passes = np.empty((2, volume[0].size), volume.dtype)
        _sum_slices(volume[start:], weights, margin, passes, result[start:stop])

    map_blocks(fill, len(result), 1 + _BLOCK_VOXELS // volume[0].size)
    return result


def _weights(taps: NDArray[Any], kind: np.dtype[Any]) -> _Weights:
    """In the order of the values, and if symmetric only from the centre on. They end in a zero."""
    values = taps.astype(kind).tolist()[::-1]
    symmetric = values == values[::-1]
    return np.array([*values[len(values) // 2 * symmetric :], 0], kind), symmetric


@kernel
def _sum_runs(
    source: _Reals, weights: _Weights, step: int, trim: int, target: _Reals, runs: _Runs, run: int, stop: int
) -> None:
    for index in range(run, stop):
        row, place = divmod(index, runs.shape[1])
        start, length = runs[0, place], runs[1, place]
        _sum_run(source[row], weights, step, trim * step + start, target[row][start : start + length])


@kernel
def _sum_slices(
    volume: _Reals, weights: tuple[_Weights, ...], margin: tuple[int, ...], passes: _Reals, result: _Reals
) -> None:
    """A slice goes through all three passes while it is in the cache."""
    _, height, width = volume.shape
    values, area = volume.reshape(-1), height * width
    across, down = passes[0], passes[1][: result.shape[1] * width]
    for z in range(len(result)):
        for start in range(0, area, _RUN):
            _sum_run(values, weights[0], area, (z + margin[0]) * area + start, across[start : start + _RUN])
        for start in range(0, len(down), _RUN):
            _sum_run(across, weights[1], width, margin[1] * width + start, down[start : start + _RUN])
        for y in range(result.shape[1]):
            _sum_run(down, weights[2], 1, y * width + margin[2], result[z, y])


@kernel(inline=True)
def _sum_run(values: _Reals, weights: _Weights, step: int, centre: int, sums: _Reals) -> None:
    """Fill `sums` for the values from `centre` on. Taps lie `step` apart, and are added two at a time."""
    taps, symmetric = weights
    last, weight = len(taps) - 2, taps[0]
    first = centre if symmetric else centre - last // 2 * step
    own = values[first:]
    for i in range(len(sums)):
        sums[i] = weight * own[i]
    for tap in range(1, last + 1, 2):
        other, weight, next_weight = min(tap + 1, last), taps[tap], taps[tap + 1]
        # Offsets that are subtracted inside the loop would keep it from vectorising.
        right, far_right = values[first + tap * step :], values[first + other * step :]
        if symmetric:
            left, far_left = values[first - tap * step :], values[first - other * step :]
            for i in range(len(sums)):
                sums[i] += weight * (left[i] + right[i]) + next_weight * (far_left[i] + far_right[i])
        else:
            for i in range(len(sums)):
                sums[i] += weight * right[i] + next_weight * far_right[i]
