"""Seeds spread evenly, in mm, through a mask of any shape.

A sample of the mask's voxels is cut in two across its widest extent, again and again, into parts of equal
volume. Unlike a lattice this gives the count that was asked for in a sheet or a vessel too. The cost is
count x log(count).
"""

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Indices
from voxlearn.algorithms.volumes.regions import even_sample
from voxlearn.runtime.jit import kernel

_POINTS_PER_SEED = 12
_FEWEST_POINTS = 8192


def spread_seeds(
    inside: NDArray[np.bool_], spacing: NDArray[np.float64], count: int
) -> tuple[Indices, float]:
    """`count` voxels of the mask, as axes by seeds, and the usual distance between neighbours in mm."""
    voxels = even_sample(inside, max(_FEWEST_POINTS, _POINTS_PER_SEED * count))
    points = np.array(np.unravel_index(voxels, inside.shape))
    spare, tally = np.empty_like(points), np.empty(max(inside.shape) + 1, np.intp)
    bounds = np.arange(count + 1) * len(voxels) // count
    for level in range((count - 1).bit_length()):
        parts = bounds[np.arange(2**level + 1) * count >> level]
        _sort_along_widest(points, parts, spacing, tally, spare)
        points, spare = spare, points

    starts, sizes, places = bounds[:-1], np.diff(bounds), points * spacing[:, None]
    centroids = np.add.reduceat(places, starts, axis=1) / sizes
    distances = np.square(places - np.repeat(centroids, sizes, axis=1)).sum(0)
    central = np.flatnonzero(distances == np.repeat(np.minimum.reduceat(distances, starts), sizes))
    extended = np.array(inside.shape) > 1
    variance = np.sort(np.add.reduceat(distances, starts) / sizes)[count // 2] / max(1, extended.sum())
    step = np.sqrt(12 * variance + spacing.min(where=extended, initial=spacing.max()) ** 2)  # a cube's side
    return points[:, central[central.searchsorted(starts)]], float(step)


@kernel
def _sort_along_widest(
    points: Indices, bounds: Indices, spacing: NDArray[np.float64], tally: Indices, ordered: Indices
) -> None:
    """A counting sort of each part's points, along the axis on which they lie furthest apart."""
    for part in range(len(bounds) - 1):
        start, stop = bounds[part], bounds[part + 1]
        widest, origin, length = 0, 0, -1
        for axis in range(3):
            low = high = points[axis, start]
            for point in range(start, stop):
                low, high = min(low, points[axis, point]), max(high, points[axis, point])
            if (high - low) * spacing[axis] > length * spacing[widest]:
                widest, origin, length = axis, low, high - low
        for place in range(length + 2):
            tally[place] = 0
        for point in range(start, stop):
            tally[points[widest, point] - origin + 1] += 1
        for place in range(length):
            tally[place + 1] += tally[place]
        for point in range(start, stop):
            place = points[widest, point] - origin
            for axis in range(3):
                ordered[axis, start + tally[place]] = points[axis, point]
            tally[place] += 1
