"""Distances between the surfaces of two segmentations.

A surface is the voxels of a class that have a face on another class or on the image's edge. Most lie
close to the other surface, so each first looks through its neighbours in order of distance; only those
that find nothing go to a k-d tree or, if they are many, to a map of distances. Exact for any affine, and
linear in the surface for good segmentations.
"""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.distance_map import squared_distance_map
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks, thread_count

_REACH = 5
_VOXELS_PER_QUERY = 1000  # a far query of the tree costs about as much as mapping this many


def surface_labels(labels: NDArray[np.integer]) -> NDArray[np.int32]:
    """A volume of labels with each class hollowed out. An axis of length 1 has no faces."""
    volume = np.ascontiguousarray(labels, np.int32)
    surface = np.zeros(volume.shape, np.int32)
    map_blocks(lambda start, stop: _hollow(volume, start, stop, surface), len(volume), 16)
    return surface


def nearest_distances(
    points: NDArray[np.intp], surface: NDArray[np.int32], label: int, steps: NDArray[np.float64]
) -> NDArray[np.float64]:
    """From each voxel in `points` (flat indices) to the nearest of `label`. `steps[:, axis]` is in mm."""
    offsets, lengths = _neighbours(steps, surface.shape)
    distances = np.empty(len(points))

    def search(start: int, stop: int) -> None:
        _look_around(points[start:stop], surface, label, offsets, lengths, distances[start:stop])

    map_blocks(search, len(points), 2**14)
    far, products = np.isinf(distances), steps.T @ steps
    square = np.allclose(
        products, np.diag(products.diagonal()), rtol=0, atol=1e-6 * products.diagonal().min()
    )
    if square and np.count_nonzero(far) > surface.size / _VOXELS_PER_QUERY:
        squares = squared_distance_map(surface == label, np.sqrt(products.diagonal()).tolist())
        distances[far] = np.sqrt(squares.ravel()[points[far]])
    elif far.any():
        from scipy.spatial import KDTree

        tree = KDTree(np.argwhere(surface == label) @ steps.T, balanced_tree=False)
        positions = np.column_stack(np.unravel_index(points[far], surface.shape)) @ steps.T
        distances[far] = tree.query(positions, workers=thread_count())[0]
    return distances


def _neighbours(
    steps: NDArray[np.float64], shape: tuple[int, ...]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Every offset within the largest ball that the search cube holds, nearest first."""
    spans = [range(-_REACH, _REACH + 1) if length > 1 else [0] for length in shape]
    offsets = np.array(list(product(*spans)))
    lengths = np.linalg.norm(offsets @ steps.T, axis=1)
    slice_gaps = 1 / np.linalg.norm(np.linalg.inv(steps), axis=1)
    radius = _REACH * slice_gaps.min(where=np.array(shape) > 1, initial=np.inf)
    order = np.argsort(lengths)[: np.count_nonzero(lengths <= radius)]
    return offsets[order], lengths[order]


@kernel
def _hollow(labels: NDArray[np.int32], start: int, stop: int, surface: NDArray[np.int32]) -> None:
    depth, height, width = labels.shape
    for z in range(start, stop):
        for y in range(height):
            for x in range(width):
                label = labels[z, y, x]
                if label == 0:
                    continue
                enclosed = (
                    (
                        depth == 1
                        or (0 < z < depth - 1 and labels[z - 1, y, x] == label == labels[z + 1, y, x])
                    )
                    and (
                        height == 1
                        or (0 < y < height - 1 and labels[z, y - 1, x] == label == labels[z, y + 1, x])
                    )
                    and (
                        width == 1
                        or (0 < x < width - 1 and labels[z, y, x - 1] == label == labels[z, y, x + 1])
                    )
                )
                if not enclosed or labels.size == 1:
                    surface[z, y, x] = label


@kernel
def _look_around(
    points: NDArray[np.intp],
    surface: NDArray[np.int32],
    label: int,
    offsets: NDArray[np.int64],
    lengths: NDArray[np.float64],
    distances: NDArray[np.float64],
) -> None:
    depth, height, width = surface.shape
    for index in range(len(points)):
        row, x = divmod(points[index], width)
        z, y = divmod(row, height)
        distances[index] = np.inf
        for nearby in range(len(offsets)):
            k, j, i = z + offsets[nearby, 0], y + offsets[nearby, 1], x + offsets[nearby, 2]
            if 0 <= k < depth and 0 <= j < height and 0 <= i < width and surface[k, j, i] == label:
                distances[index] = lengths[nearby]
                break
