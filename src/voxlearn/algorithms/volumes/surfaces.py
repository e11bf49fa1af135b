"""Distances between the surfaces of two segmentations, exact for any affine.

A surface is the voxels of a class that have a face on another class or on the image's edge. Most lie close
to the other surface, so each first looks through its neighbours in order of distance. Those that find nothing
go, class by class, to a k-d tree or, if they are many, to a distance map of the class's box.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.volumes.boxes import bounding_box
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import map_blocks, map_threads, thread_count

_REACH = 5  # in voxels, of the search through neighbours
_VOXELS_PER_QUERY = 300  # a far query of the tree costs about as much as mapping this many


def surface_distances(
    first: NDArray[Any], second: NDArray[Any], labels: NDArray[Any], steps: Floats
) -> list[Floats]:
    """For each of `labels`, the sorted distances from each volume's surface to the other's.

    The labels rise, and both volumes hold them all. `steps[:, axis]` is a voxel's edge in mm.
    """
    if not len(labels):
        return []
    box = bounding_box(np.logical_or(first, second))
    extended = (np.array(first.shape) > 1) | (first.size == 1)  # a single slice has no faces above or below
    one, other = map_threads(lambda volume: _Surface(volume[box], extended, labels), [first, second])
    offsets, lengths = _neighbours(steps, extended)
    there, back = one.look_around(other, offsets, lengths), other.look_around(one, offsets, lengths)
    distances = []
    for index in track(range(len(labels)), "Comparing"):
        ways = there[one.spans[index]], back[other.spans[index]]
        for way, source, target in zip(ways, (one, other), (other, one), strict=True):
            if (far := np.isinf(way)).any():
                way[far] = _far_distances(source.indices(index, far), target.indices(index), steps)
        distances.append(np.sort(np.concatenate(ways)))
    return distances


class _Surface:
    """A volume with each class hollowed out and a margin of zeros, and its voxels in order of label."""

    def __init__(self, volume: NDArray[Any], extended: NDArray[np.bool_], labels: NDArray[Any]) -> None:
        margins = _REACH * extended
        padded = np.zeros(volume.shape + 2 * margins, np.min_scalar_type(int(volume.max())))
        padded[tuple(map(slice, margins, margins + volume.shape))] = volume
        self.shape, self.strides = padded.shape, np.array(padded.strides) // padded.itemsize
        self.flat = padded.ravel()
        on_face = np.zeros(padded.size, bool)
        for stride in self.strides[extended]:
            differs = self.flat[stride:] != self.flat[:-stride]
            on_face[stride:] |= differs
            on_face[:-stride] |= differs
        self.flat *= on_face

        voxels = np.flatnonzero(self.flat != 0)
        self.voxels = voxels[np.argsort(self.flat[voxels], kind="stable")]
        owners, wanted = self.flat[self.voxels], labels.astype(padded.dtype)
        self.spans = list(map(slice, owners.searchsorted(wanted), owners.searchsorted(wanted, "right")))

    def indices(self, index: int, chosen: NDArray[np.bool_] | slice = slice(None)) -> NDArray[np.intp]:
        """Axes by voxels, for the label at `index`."""
        return np.array(np.unravel_index(self.voxels[self.spans[index]][chosen], self.shape))

    def look_around(self, other: "_Surface", offsets: NDArray[np.intp], lengths: Floats) -> Floats:
        """Each voxel's distance to its class in `other`, or infinity if that is not among its neighbours."""
        found, shifts = np.full(len(self.voxels), np.inf), offsets @ self.strides

        def search(start: int, stop: int) -> None:
            _look_around(self.voxels[start:stop], self.flat, other.flat, shifts, lengths, found[start:stop])

        map_blocks(search, len(found), 2**15)
        return found


def _neighbours(steps: Floats, extended: NDArray[np.bool_]) -> tuple[NDArray[np.intp], Floats]:
    """Every offset within the largest ball that the search cube holds, nearest first, and its length."""
    offsets = np.indices((2 * _REACH * extended + 1).tolist()).reshape(3, -1).T - _REACH * extended
    lengths = np.linalg.norm(offsets @ steps.T, axis=1)
    slice_gaps = 1 / np.linalg.norm(np.linalg.inv(steps), axis=1)
    order = np.argsort(lengths)[: np.count_nonzero(lengths <= _REACH * slice_gaps[extended].min())]
    return offsets[order], lengths[order]


def _far_distances(sources: NDArray[np.intp], targets: NDArray[np.intp], steps: Floats) -> Floats:
    """From each column of `sources` to the nearest of `targets`."""
    from scipy.ndimage import distance_transform_edt
    from scipy.spatial import KDTree

    corner = np.minimum(sources.min(1), targets.min(1))[:, None]
    sources, targets = sources - corner, targets - corner
    shape = np.maximum(sources.max(1), targets.max(1)) + 1
    products = steps.T @ steps
    sheared = np.abs(np.triu(products, 1)).max() > 1e-6 * products.diagonal().min()
    if sheared or sources.shape[1] * _VOXELS_PER_QUERY < shape.prod():
        tree = KDTree((steps @ targets).T, balanced_tree=False)
        return tree.query((steps @ sources).T, workers=thread_count())[0]
    elsewhere = np.ones(shape, bool)
    elsewhere[*targets] = False
    spacing = np.sqrt(products.diagonal())
    nearest = distance_transform_edt(elsewhere, spacing, return_distances=False, return_indices=True)
    return np.linalg.norm((nearest[:, *sources] - sources).T * spacing, axis=1)


@kernel
def _look_around(
    voxels: NDArray[np.intp],
    own: NDArray[Any],
    other: NDArray[Any],
    shifts: NDArray[np.intp],
    lengths: Floats,
    distances: Floats,
) -> None:
    for index in range(len(voxels)):
        label = own[voxels[index]]
        for nearby in range(len(shifts)):
            if other[np.uint64(voxels[index] + shifts[nearby])] == label:
                distances[index] = lengths[nearby]
                break
