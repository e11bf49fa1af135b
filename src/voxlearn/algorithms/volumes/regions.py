"""Samples and connected pieces of masks and labels. All are linear in the voxels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.disjoint import unite
from voxlearn.runtime.jit import kernel

_GOLDEN = 0.6180339887498949


def even_sample(inside: NDArray[np.bool_], count: int) -> NDArray[np.intp]:
    """The flat indices of at most `count` true voxels, evenly spread but in no pattern."""
    voxels = np.flatnonzero(inside)
    if len(voxels) <= count:
        return voxels
    stretches = np.arange(count)
    return voxels[((stretches + stretches * _GOLDEN % 1) * (len(voxels) / count)).astype(np.intp)]


def connected_pieces(labels: NDArray[np.int32]) -> tuple[NDArray[np.int32], int]:
    """Number from 1, in scan order, the pieces in which equal labels share faces. 0 stays 0."""
    pieces = np.empty(labels.shape, np.int32)
    parents = np.empty(labels.size + 2, np.int32)  # only the pages in use take memory
    runs = _link_runs(labels, pieces, parents)
    count = number_sets(parents[:runs])
    renumber(pieces.ravel(), parents)
    return pieces, count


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


@kernel
def _link_runs(labels: NDArray[np.int32], runs: NDArray[np.int32], parents: NDArray[np.int32]) -> int:
    """Number the runs of equal labels along rows, and join those that touch. Returns the count, with 0."""
    depth, height, width = labels.shape
    parents[0], count = 0, 1
    for z in range(depth):
        for y in range(height):
            label = 0
            for x in range(width):
                parents[count] = count
                count += (labels[z, y, x] != label) & (labels[z, y, x] != 0)
                label = labels[z, y, x]
                runs[z, y, x] = count - 1 if label else 0
            for k, j in ((z, y - 1), (z - 1, y)):
                if k >= 0 and j >= 0:
                    _join_rows(labels[z, y], labels[k, j], runs[z, y], runs[k, j], parents)
    return count


@kernel(inline=True)
def _join_rows(
    labels: NDArray[Any], others: NDArray[Any], runs: NDArray[Any], other_runs: NDArray[Any], parents: Any
) -> None:
    """Join the runs of two neighbouring rows wherever a stretch of equal labels begins."""
    joined = 0
    for x in range(len(labels)):
        shared = labels[x] if labels[x] == others[x] else 0
        if (shared != joined) & (shared != 0):
            unite(parents, runs[x], other_runs[x])
        joined = shared
