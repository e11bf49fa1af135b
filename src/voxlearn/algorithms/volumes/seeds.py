"""Seeds spread evenly, in mm, through a mask of any shape.

A sample of the mask's voxels is cut in two across its widest extent, again and again, into parts of equal
volume. Unlike a lattice this gives the count that was asked for in a sheet or a vessel too. The cost is
count x log(count).
"""

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.regions import even_sample

_POINTS_PER_SEED = 12
_FEWEST_POINTS = 8192


def spread_seeds(
    inside: NDArray[np.bool_], spacing: NDArray[np.float64], count: int
) -> tuple[NDArray[np.intp], float]:
    """`count` voxels of the mask, as rows of indices, and the usual distance between neighbours in mm."""
    voxels = even_sample(inside, max(_FEWEST_POINTS, _POINTS_PER_SEED * count))
    points = np.array(np.unravel_index(voxels, inside.shape)) * spacing[:, None]
    bounds = np.arange(count + 1) * points.shape[1] // count
    cuts = np.array([0, count])  # each part holds the seeds from one cut to the next
    while len(cuts) <= count:
        starts, sizes = bounds[cuts[:-1]], np.diff(bounds[cuts])
        extents = np.maximum.reduceat(points, starts, axis=1) - np.minimum.reduceat(points, starts, axis=1)
        along = points[np.repeat(extents.argmax(0), sizes), np.arange(points.shape[1])]
        parts = np.repeat(np.arange(len(starts)), sizes)
        order = np.argsort(parts * (2 * along.max() + 1) + along, kind="stable")
        points = points.take(order, axis=1)
        cuts = np.union1d(cuts, (cuts[:-1] + cuts[1:]) // 2)

    starts, sizes = bounds[:-1], np.diff(bounds)
    centroids = np.add.reduceat(points, starts, axis=1) / sizes
    distances = np.square(points - np.repeat(centroids, sizes, axis=1)).sum(0)
    nearest = np.lexsort((distances, np.repeat(np.arange(count), sizes)))[starts]
    extended = np.array(inside.shape) > 1
    variance = np.median(np.add.reduceat(distances, starts) / sizes) / max(1, extended.sum())
    step = np.sqrt(12 * variance + spacing.min(where=extended, initial=spacing.max()) ** 2)  # a cube's side
    return np.rint(points[:, nearest].T / spacing).astype(np.intp), float(step)
