"""The Euclidean distance transform of a mask, by lower envelopes of parabolas along one axis after another.

Felzenszwalb and Huttenlocher, "Distance transforms of sampled functions", Theory of Computing 8, 2012.
Unlike SciPy's it skips the background, which is most of a picture of cells.
"""

import math

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats, Indices
from voxlearn.runtime.jit import kernel


def depth_below_surface(mask: Flags, spacing: Floats) -> NDArray[np.float32]:
    """Each voxel's distance from the nearest false one, or infinity. The array's edge is no surface."""
    squares = np.zeros(mask.shape, np.float32)
    squares[mask] = np.inf
    for axis, length in enumerate(mask.shape):
        lines = squares.reshape(-1, length, math.prod(mask.shape[axis + 1 :]))
        _sweep(lines, float(spacing[axis]) ** 2, np.empty(length, np.intp), *np.empty((2, length)))
    return np.sqrt(squares, out=squares)


@kernel
def _sweep(lines: NDArray[np.float32], scale: float, sites: Indices, heights: Floats, starts: Floats) -> None:
    """Along the middle axis, give each voxel the lowest of the parabolas that stand on its run.

    Parabola k stands at `sites[k]` and is the lowest from `starts[k]` on. None reaches past a zero.
    """
    length = lines.shape[1]
    for outer in range(lines.shape[0]):
        for inner in range(lines.shape[2]):
            stop = 0
            while stop < length:
                first = stop
                while stop < length and lines[outer, stop, inner] > 0:
                    stop += 1
                top = -1
                for site in range(max(first - 1, 0), min(stop + 1, length) if stop > first else 0):
                    height, start = lines[outer, site, inner] / scale, -np.inf
                    if height == np.inf:
                        continue
                    while top >= 0:
                        start = ((height - heights[top]) / (site - sites[top]) + site + sites[top]) / 2
                        if start > starts[top]:
                            break
                        top -= 1
                    top += 1
                    sites[top], heights[top], starts[top] = site, height, start
                for place in range(stop - 1, first - 1 if top >= 0 else stop - 1, -1):
                    while starts[top] > place:
                        top -= 1
                    lines[outer, place, inner] = scale * (heights[top] + (place - sites[top]) ** 2)
                stop += 1
