"""The Euclidean distance transform of a mask, by lower envelopes of parabolas along one axis after another.

Felzenszwalb and Huttenlocher, "Distance transforms of sampled functions", Theory of Computing 8, 2012.
Unlike SciPy's it skips the background, which is most of a picture of cells.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats, Indices, unsigned
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

_BLOCK_VOXELS = 2**18


class _Parabolas(NamedTuple):
    """Parabola k stands at `sites[k]`, has the label `owners[k]`, and is the lowest from `starts[k]` on."""

    sites: Indices
    owners: Indices
    heights: Floats
    starts: Floats


def depth_below_surface(mask: Flags, spacing: Floats) -> NDArray[np.float32]:
    """Each voxel's distance from the nearest false one, or infinity. The array's edge is no surface."""
    return _distances(mask, spacing, np.empty(0, np.int32))


def grown_labels(labels: NDArray[np.integer], spacing: Floats, distance: float) -> NDArray[np.int32]:
    """The labels, with each voxel of the background within `distance` given to the nearest."""
    nearest = labels.astype(np.int32, order="C")
    nearest[_distances(labels == 0, spacing, nearest.ravel()) > distance] = 0
    return nearest


def _distances(mask: Flags, spacing: Floats, labels: NDArray[np.int32]) -> NDArray[np.float32]:
    """Unless the flat `labels` are empty, each true voxel also takes that of the nearest false one."""
    squares = np.zeros(mask.shape, np.float32)
    squares[mask] = np.inf

    def sweep_lines(axis: int, start: int, stop: int) -> None:
        length, stride = mask.shape[axis], math.prod(mask.shape[axis + 1 :])
        parabolas = _Parabolas(*np.empty((2, length), np.intp), *np.empty((2, length)))
        _sweep(squares.ravel(), labels, stride, float(spacing[axis]) ** 2, parabolas, start, stop)

    for axis, length in enumerate(mask.shape):
        map_blocks(partial(sweep_lines, axis), mask.size // length, _BLOCK_VOXELS // length + 1)
    return np.sqrt(squares, out=squares)


@kernel
def _sweep(
    squares: NDArray[np.float32],
    labels: NDArray[np.int32],
    stride: int,
    scale: float,
    parabolas: _Parabolas,
    first_line: int,
    end_line: int,
) -> None:
    """Along each line, give each voxel the lowest of the parabolas that stand on its run.

    None reaches past a zero.
    """
    sites, owners, heights, starts = parabolas
    length = len(sites)
    for line in range(first_line, end_line):
        origin, stop = line // stride * stride * length + line % stride, 0
        while stop < length:
            first = stop
            while stop < length and squares[unsigned(origin + stop * stride)] > 0:
                stop += 1
            top = -1
            for site in range(max(first - 1, 0), min(stop + 1, length) if stop > first else 0):
                voxel = unsigned(origin + site * stride)
                height, start = squares[voxel] / scale, -np.inf
                if height == np.inf:
                    continue
                while top >= 0:
                    start = ((height - heights[top]) / (site - sites[top]) + site + sites[top]) / 2
                    if start > starts[top]:
                        break
                    top -= 1
                top += 1
                sites[top], heights[top], starts[top] = site, height, start
                if len(labels):
                    owners[top] = labels[voxel]
            for place in range(stop - 1, first - 1 if top >= 0 else stop - 1, -1):
                while starts[top] > place:
                    top -= 1
                voxel = unsigned(origin + place * stride)
                squares[voxel] = scale * (heights[top] + (place - sites[top]) ** 2)
                if len(labels):
                    labels[voxel] = owners[top]
            stop += 1
