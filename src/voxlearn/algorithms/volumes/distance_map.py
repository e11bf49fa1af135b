"""Each voxel's distance to the nearest of a set, on a grid with square corners.

Exact and linear in the voxels: along each axis in turn, a line's squared distances become the lower envelope
of parabolas (Felzenszwalb and Huttenlocher, Theory of Computing 8, 2012).
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks


def squared_distance_map(targets: NDArray[np.bool_], spacing: Sequence[float]) -> NDArray[np.float64]:
    """For a C-ordered volume that has at least one target."""
    squares = np.where(targets, 0.0, np.inf)
    for axis, length in enumerate(targets.shape):
        lines = squares.reshape(int(np.prod(targets.shape[:axis])), length, -1)
        map_blocks(partial(_spread, lines, spacing[axis] ** 2), squares.size // length, 2048)
    return squares


def _spread(lines: NDArray[np.float64], step_squared: float, start: int, stop: int) -> None:
    _lower_envelopes(lines, step_squared, start, stop, np.empty((3, lines.shape[1])))


@kernel
def _lower_envelopes(
    lines: NDArray[np.float64], step_squared: float, start: int, stop: int, scratch: NDArray[np.float64]
) -> None:
    places, heights, takeovers = scratch[0], scratch[1], scratch[2]
    for line in range(start, stop):
        outer, inner = divmod(line, lines.shape[2])
        last = -1
        for place in range(lines.shape[1]):
            height, takeover = lines[outer, place, inner], -np.inf
            if height == np.inf:
                continue
            while last >= 0:
                rise = (height - heights[last]) / step_squared / (place - places[last])
                takeover = (rise + place + places[last]) / 2
                if takeover > takeovers[last]:
                    break
                last -= 1
            last += 1
            places[last], heights[last], takeovers[last] = place, height, takeover
        for place in range(lines.shape[1] - 1 if last >= 0 else -1, -1, -1):
            while takeovers[last] > place:
                last -= 1
            lines[outer, place, inner] = heights[last] + step_squared * (place - places[last]) ** 2
