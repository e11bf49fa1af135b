"""Samples and connected pieces of masks and labels. All are linear in the voxels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.jit import kernel

_GOLDEN = 0.6180339887498949


def even_sample(inside: NDArray[np.bool_], count: int) -> NDArray[np.intp]:
    """The flat indices of at most `count` true voxels, evenly spread but in no pattern."""
    voxels = np.flatnonzero(inside)
    if len(voxels) <= count:
        return voxels
    stretches = np.arange(count)
    return voxels[((stretches + stretches * _GOLDEN % 1) * (len(voxels) / count)).astype(np.intp)]


def sample_indices(inside: NDArray[np.bool_], count: int) -> NDArray[np.intp]:
    """The voxels of `even_sample`, as rows of indices."""
    return np.column_stack(np.unravel_index(even_sample(inside, count), inside.shape))


def connected_pieces(labels: NDArray[Any], *, corners: bool = False) -> tuple[NDArray[np.int32], int]:
    """Number from 1, in scan order, the pieces in which equal labels share faces, or `corners`. 0 stays 0."""
    from skimage.measure import label

    pieces, count = label(labels, connectivity=labels.ndim if corners else 1, return_num=True)
    return pieces.astype(np.int32, order="C", copy=False), count


@kernel
def number_sets(parents: NDArray[np.int32]) -> int:
    """Replace each parent, which precedes its child, by the set's number. Returns the highest."""
    count = 0
    for member in range(1, len(parents)):
        if parents[member] == member:
            count += 1
            parents[member] = count
        else:
            parents[member] = parents[parents[member]]
    return count


@kernel
def renumber(labels: NDArray[np.int32], numbers: NDArray[np.int32]) -> None:
    """`labels[:] = numbers[labels]`, without the index array that NumPy would make."""
    for voxel in range(len(labels)):
        labels[voxel] = numbers[np.uint32(labels[voxel])]
