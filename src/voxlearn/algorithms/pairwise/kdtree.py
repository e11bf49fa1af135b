"""A k-d tree as flat arrays, for kernels to walk.

Each node is a run of the reordered samples with its tight bounding box, and is cut at the middle of the
box's longest side. Building takes O(n log n). Searches pay off up to about `TREE_DIMENSIONS` features.

The tree speaks in *reduced* distances, which rank as the true ones do and need no root: the sum of
squared differences, or of absolute ones in a Manhattan tree.
"""

from collections.abc import Sized
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices, unsigned
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

TREE_DIMENSIONS = 15
LARGEST_LEAF = 1024
STACK_SIZE = 160
"""Room for the nodes that wait during a depth-first walk of any tree."""

_DEEPEST_CUT = STACK_SIZE - 64  # below this, runs are simply halved
_SAMPLES_PER_TASK = 2**16


class KDTree(NamedTuple):
    """Node 0 is the root, and children come after their parents."""

    columns: Floats  # (features, samples), in the tree's order
    order: Indices  # the input row at each position
    start: Indices  # a node holds the positions start[node]:stop[node]
    stop: Indices
    child: Indices  # its children are child[node] and child[node] + 1; 0 marks a leaf
    lower: Floats  # (nodes, features)
    upper: Floats
    manhattan: bool
    axes: Sized  # one item per feature; see `axes_of`


def axes_of(features: int) -> Sized:
    """Something of length `features`. A tuple's length is known when compiling, which unrolls the loops."""
    return (0,) * features if features in (2, 3) else np.empty(features, np.uint8)


def leaf_size_for(features: int) -> int:
    """With more features boxes rule out less, and long runs of vector instructions pay more."""
    return 24 if features <= 3 else min(4 * features**2, LARGEST_LEAF)


def searches_per_task(tree: KDTree) -> int:
    """Few enough for Ctrl-C to be heard. With many features, one search may read every sample."""
    return 2048 if len(tree.axes) <= 6 else min(1 + 2**28 // tree.columns.size, 1024)


def build_tree(
    rows: NDArray[np.floating], *, leaf_size: int = 32, manhattan: bool = False, cell: float = -1.0
) -> KDTree:
    """Index one or more finite `rows`. A box whose reduced diagonal is within `cell` is never cut."""
    columns = np.array(rows.T, np.float64, order="C")
    order, scratch = np.arange(len(rows)), np.empty(len(rows), np.intp)

    def cut_level(runs: Indices, halve: bool) -> tuple[Indices, Floats, Floats]:
        cuts, (lower, upper) = np.empty(len(runs), np.intp), np.empty((2, len(runs), len(columns)))

        def cut(first: int, last: int) -> None:
            part = slice(first, last)
            _bound(columns, runs[part], lower[part], upper[part])
            rule = (leaf_size, float(cell), manhattan, halve)
            _cut(columns, order, runs[part], lower[part], upper[part], rule, scratch, cuts[part])

        map_blocks(cut, len(runs), 1 + len(runs) * _SAMPLES_PER_TASK // len(rows))
        return cuts, lower, upper

    levels: list[tuple[Indices, Indices, Floats, Floats]] = []
    runs = np.array([[0, len(rows)]], np.intp)
    while len(runs):
        cuts, lower, upper = cut_level(runs, len(levels) >= _DEEPEST_CUT)
        levels.append((runs, cuts, lower, upper))
        runs = np.column_stack([runs[:, 0], cuts, cuts, runs[:, 1]])[cuts > 0].reshape(-1, 2)
    runs, cuts, lower, upper = map(np.concatenate, zip(*levels, strict=True))
    child = np.where(cuts > 0, 2 * np.cumsum(cuts > 0) - 1, 0)
    start, stop = runs.T.copy()
    return KDTree(columns, order, start, stop, child, lower, upper, manhattan, axes_of(len(columns)))


def leaves_of(tree: KDTree) -> Indices:
    """The leaves, in the order of their samples."""
    leaves = np.flatnonzero(tree.child == 0)
    return leaves[np.argsort(tree.start[leaves])]


@kernel(inline=True)
def term(difference: float, manhattan: bool) -> float:
    """One feature's share of a reduced distance."""
    return abs(difference) if manhattan else difference * difference


@kernel(inline=True)
def distance_to(tree: KDTree, position: int, point: Floats) -> float:
    """The reduced distance from `point` to the sample at `position`."""
    total = 0.0
    for axis in range(len(tree.axes)):
        total += term(tree.columns[axis, unsigned(position)] - point[axis], tree.manhattan)
    return total


@kernel(inline=True)
def measure_run(tree: KDTree, start: int, stop: int, point: Floats, reduced: Floats) -> None:
    """Fill `reduced` with `distance_to` for the positions start:stop, in loops that vectorise."""
    if len(tree.axes) <= 3:
        for index in range(stop - start):
            reduced[index] = distance_to(tree, start + index, point)
        return
    for index in range(stop - start):
        reduced[index] = 0
    for axis in range(len(tree.axes)):
        here = point[axis]
        for index in range(stop - start):
            reduced[index] += term(tree.columns[axis, unsigned(start + index)] - here, tree.manhattan)


@kernel(inline=True)
def gap_between(tree: KDTree, node: int, lower: Floats, upper: Floats) -> float:
    """The least reduced distance from a box to a node's box. For a point, pass it as both corners."""
    total, box = 0.0, unsigned(node)
    for axis in range(len(tree.axes)):
        outside = max(tree.lower[box, axis] - upper[axis], lower[axis] - tree.upper[box, axis])
        total += term(max(outside, 0.0), tree.manhattan)
    return total


@kernel(inline=True)
def farthest_between(tree: KDTree, node: int, lower: Floats, upper: Floats) -> float:
    """The greatest reduced distance from a box to a node's box. For a point, pass it as both corners."""
    total, box = 0.0, unsigned(node)
    for axis in range(len(tree.axes)):
        across = max(tree.upper[box, axis] - lower[axis], upper[axis] - tree.lower[box, axis])
        total += term(across, tree.manhattan)
    return total


@kernel(inline=True)
def copy_sample(tree: KDTree, position: int, point: Floats) -> None:
    """Fill `point` with the sample at `position`."""
    for axis in range(len(tree.axes)):
        point[axis] = tree.columns[axis, unsigned(position)]


@kernel(inline=True)
def push_children(tree: KDTree, node: int, point: Floats, stack: Indices, gaps: Floats, top: int) -> int:
    """Put a node's children and their gaps from `point` on a stack, the nearer last. Returns its height."""
    left = tree.child[unsigned(node)]
    one, other = gap_between(tree, left, point, point), gap_between(tree, left + 1, point, point)
    swap = other < one
    stack[unsigned(top)], gaps[unsigned(top)] = left + 1 - swap, max(one, other)
    stack[unsigned(top + 1)], gaps[unsigned(top + 1)] = left + swap, min(one, other)
    return top + 2


@kernel(inline=True)
def next_leaf(
    tree: KDTree, point: Floats, limit: float, stack: Indices, gaps: Floats, top: int, reduced: Floats
) -> tuple[int, int, int]:
    """Walk on to the next leaf nearer than `limit`, and fill `reduced` with its distances from `point`.

    Start with a `top` of -1. Returns the next `top` and the leaf's start and stop, both 0 if none is left.
    """
    if top < 0:
        stack[0], gaps[0], top = 0, 0.0, 1
    first = last = 0
    while top and not last:
        top -= 1
        node = stack[top]
        if gaps[top] >= limit:
            continue
        if tree.child[node]:
            top = push_children(tree, node, point, stack, gaps, top)
        else:
            first, last = tree.start[node], tree.stop[node]
    measure_run(tree, first, last, point, reduced)
    return top, first, last


@kernel(fastmath={"nnan", "nsz"})
def _bound(columns: Floats, runs: Indices, lower: Floats, upper: Floats) -> None:
    for node in range(len(runs)):
        for axis in range(len(columns)):
            least = most = columns[axis, runs[node, 0]]
            for position in range(unsigned(runs[node, 0]), unsigned(runs[node, 1])):
                value = columns[axis, position]
                least = value if value < least else least
                most = value if value > most else most
            lower[node, axis], upper[node, axis] = least, most


@kernel
def _cut(
    columns: Floats,
    order: Indices,
    runs: Indices,
    lower: Floats,
    upper: Floats,
    rule: tuple[int, float, bool, bool],
    scratch: Indices,
    cuts: Indices,
) -> None:
    """Find where each run divides, or 0 for a leaf, and move its samples to their sides."""
    leaf_size, cell, manhattan, halve = rule
    for node in range(len(runs)):
        start, stop = runs[node, 0], runs[node, 1]
        longest, length, diagonal = 0, 0.0, 0.0
        for axis in range(len(columns)):
            side = upper[node, axis] - lower[node, axis]
            diagonal += term(side, manhattan)
            if side > length:
                longest, length = axis, side
        middle = lower[node, longest] + length / 2
        if stop - start <= leaf_size or diagonal <= cell:
            cuts[node] = 0
        elif halve or length == 0:
            cuts[node] = (start + stop) // 2
        else:
            pivot = middle if middle > lower[node, longest] else upper[node, longest]
            cuts[node] = _partition(columns, order, longest, pivot, start, stop, scratch)


@kernel(inline=True)
def _partition(
    columns: Floats, order: Indices, axis: int, pivot: float, start: int, stop: int, strays: Indices
) -> int:
    """List the samples on the wrong side of `pivot` without branching, then swap them in pairs."""
    cut = start
    for position in range(unsigned(start), unsigned(stop)):
        cut += columns[axis, position] < pivot
    left, right = start, cut
    for position in range(unsigned(start), unsigned(cut)):
        strays[unsigned(left)] = position
        left += columns[axis, position] >= pivot
    for position in range(unsigned(cut), unsigned(stop)):
        strays[unsigned(right)] = position
        right += columns[axis, position] < pivot
    for pair in range(left - start):
        one, other = unsigned(strays[unsigned(start + pair)]), unsigned(strays[unsigned(cut + pair)])
        order[one], order[other] = order[other], order[one]
        for feature in range(len(columns)):
            columns[feature, one], columns[feature, other] = columns[feature, other], columns[feature, one]
    return cut
