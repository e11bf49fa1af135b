"""Samples and connected pieces of masks and labels. All are linear in the voxels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Indices, unsigned
from voxlearn.algorithms.disjoint import unite
from voxlearn.runtime.jit import kernel

_GOLDEN = 0.6180339887498949
_EARLIER_ROWS = ((0, -1), (-1, 0), (-1, -1), (-1, 1))  # in slices and rows; the first two share a face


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
    if labels.itemsize > 4 and labels.max(initial=0) >= 2**32:
        labels = np.searchsorted(np.union1d(labels, np.zeros(1, labels.dtype)), labels)
    pieces = labels.astype(np.int32, order="C")
    if not pieces.size:
        return pieces, 0
    voxels, (depth, height, width) = pieces.ravel(), (1, 1, *pieces.shape)[-3:]
    most_runs = np.count_nonzero(voxels[1:] != voxels[:-1]) + depth * height
    run_labels, parents = np.zeros((2, most_runs + 1), np.int32)
    parents = parents[: _join_runs(voxels, height, width, int(corners), run_labels, parents) + 1]
    count = number_sets(parents)
    renumber(voxels, parents)
    return pieces, count


def piece_sizes(pieces: NDArray[np.int32]) -> Indices:
    """The voxels with each number from 0 up: `np.bincount`, without its copy in 64 bits."""
    sizes = np.zeros(pieces.max(initial=0) + 1, np.intp)
    _count_voxels(pieces.ravel(), sizes)
    return sizes


@kernel
def _count_voxels(pieces: NDArray[np.int32], sizes: Indices) -> None:
    for piece in pieces:
        sizes[unsigned(piece)] += 1


@kernel
def _join_runs(
    voxels: NDArray[np.int32],
    height: int,
    width: int,
    corners: int,
    run_labels: NDArray[np.int32],
    parents: NDArray[np.int32],
) -> int:
    """Replace each run of a label by its number, and join it to the earlier runs that it touches.

    Returns the number of runs.
    """
    run = 0
    for row in range(len(voxels) // width):
        first, end = row * width, (row + 1) * width
        stop = first
        while stop < end:
            start, label = stop, voxels[unsigned(stop)]
            while stop < end and voxels[unsigned(stop)] == label:
                stop += 1
            if not label:
                continue
            run += 1
            run_labels[run], parents[run] = label, run
            for voxel in range(start, stop):
                voxels[unsigned(voxel)] = run
            for neighbour in range(2 + 2 * corners):
                slices, rows = _EARLIER_ROWS[neighbour]
                shift, other = (slices * height + rows) * width, 0
                if first + shift < 0 or not 0 <= row % height + rows < height:
                    continue
                for voxel in range(max(start - corners, first) + shift, min(stop + corners, end) + shift):
                    if voxels[unsigned(voxel)] != other:
                        other = voxels[unsigned(voxel)]
                        if run_labels[other] == label:
                            unite(parents, other, run)  # type: ignore[arg-type]
    return run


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
