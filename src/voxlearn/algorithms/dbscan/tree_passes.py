"""DBSCAN's three passes over the leaves of a k-d tree. Samples are in the tree's order, radii reduced."""

from typing import Any

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats, Indices, unsigned
from voxlearn.algorithms.disjoint import flatten, root_of, unite, unite_pairs
from voxlearn.algorithms.pairwise.kdtree import (
    STACK_SIZE,
    KDTree,
    copy_sample,
    distance_to,
    farthest_between,
    gap_between,
    leaves_of,
    searches_per_task,
)
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_blocks, map_threads, thread_count

UNREACHED = np.iinfo(np.intp).max

_NO_CORE, _SEVERAL = -1, -2
_ANYWHERE: Any = np.intp(0)  # a plain 0 would compile `_leaves_near` a second time
_MOST_FORESTS = 8


def find_cores(tree: KDTree, radius: float, least: int, weights: Floats) -> Flags:
    """Whether the weights within `radius` of each sample reach `least`."""
    leaves, core = leaves_of(tree), weights > 0

    def mark(first: int, last: int) -> None:
        _unmark_sparse(tree, leaves[first:last], radius, float(least), weights, core)

    map_blocks(mark, len(leaves), _leaves_per_task(tree))
    return core


def connect_cores(tree: KDTree, radius: float, core: Flags) -> Indices:
    """For each core sample, the first that it is connected to by steps within `radius`."""
    leaves, roots, leaders = leaves_of(tree), np.arange(len(core)), np.full(len(tree.child), _NO_CORE)
    shares = [leaves[first:last] for first, last in blocks(len(leaves), _leaves_per_task(tree))]
    map_threads(lambda share: _join_within(tree, share, radius, core, roots, leaders), shares)
    heads = np.flatnonzero(core & (roots == np.arange(len(core))))

    def join(task: tuple[Indices, Indices]) -> None:
        _join_across(tree, task[0], radius, core, leaders, task[1])

    # Each thread joins sets in a forest of its own. Their union does not depend on how many there are.
    forests = [roots, *(roots.copy() for _ in range(min(thread_count(), len(shares), _MOST_FORESTS) - 1))]
    for first, last in track(blocks(len(shares), len(forests)), "Connecting clusters"):
        map_threads(join, zip(shares[first:last], forests, strict=False))
    for forest in forests[1:]:
        unite_pairs(roots, heads, forest[heads])
    flatten(roots)
    return roots


def lowest_labels(tree: KDTree, radius: float, labels: Indices, points: Floats) -> Indices:
    """For each point, the lowest label from 0 up within `radius`, or -1."""
    leaves, labels = leaves_of(tree), np.where(labels < 0, UNREACHED, labels)
    lowest, found = np.zeros(len(tree.child), np.intp), np.empty(len(points), np.intp)
    lowest[leaves] = np.minimum.reduceat(labels, tree.start[leaves])

    def search(start: int, stop: int) -> None:
        _search_lowest(tree, radius, labels, lowest, points[start:stop], found[start:stop])

    map_blocks(search, len(points), searches_per_task(tree))
    return found


def _leaves_per_task(tree: KDTree) -> int:
    return 1 + searches_per_task(tree) // 4  # most samples of a leaf are settled without a search


@kernel
def _leaves_near(
    tree: KDTree, lower: Floats, upper: Floats, radius: float, after: int, stack: Indices, near: Indices
) -> int:
    """List the leaves within `radius` of a box that start at position `after` or later, and count them."""
    stack[0], top, count = 0, 1, 0
    while top:
        top -= 1
        node = stack[unsigned(top)]
        if tree.stop[unsigned(node)] > after and gap_between(tree, node, lower, upper) <= radius:
            child = tree.child[unsigned(node)]
            if child:
                stack[unsigned(top)], stack[unsigned(top + 1)] = child + 1, child
                top += 2
            else:
                near[unsigned(count)] = node
                count += 1
    return count


@kernel(inline=True)
def _copy_box(tree: KDTree, node: int, lower: Floats, upper: Floats) -> None:
    for axis in range(len(tree.axes)):
        lower[axis], upper[axis] = tree.lower[node, axis], tree.upper[node, axis]


@kernel(inline=True)
def _weight_near(
    tree: KDTree, leaf: int, point: Floats, radius: float, weights: Floats, enough: float
) -> float:
    total, start = 0.0, tree.start[leaf]
    while start < tree.stop[leaf] and total < enough:
        stop = min(start + 64, tree.stop[leaf])
        for position in range(start, stop):
            total += weights[unsigned(position)] * (distance_to(tree, position, point) <= radius)
        start = stop
    return total


@kernel
def _unmark_sparse(
    tree: KDTree, leaves: Indices, radius: float, least: float, weights: Floats, core: Flags
) -> None:
    stack, near = np.empty(STACK_SIZE, np.intp), np.empty(len(tree.child), np.intp)
    lower, upper, point = np.empty(len(tree.axes)), np.empty(len(tree.axes)), np.empty(len(tree.axes))
    for leaf in leaves:
        _copy_box(tree, leaf, lower, upper)
        narrow = farthest_between(tree, leaf, lower, upper) <= radius
        if narrow and _weight_near(tree, leaf, lower, np.inf, weights, least) >= least:
            continue
        count = -1
        for sample in range(tree.start[leaf], tree.stop[leaf]):
            copy_sample(tree, sample, point)
            total = _weight_near(tree, leaf, point, radius, weights, least)
            if total < least and count < 0:
                count = _leaves_near(tree, lower, upper, radius, _ANYWHERE, stack, near)
            for index in range(count):
                if total >= least:
                    break
                if near[index] != leaf and gap_between(tree, near[index], point, point) <= radius:
                    total += _weight_near(tree, near[index], point, radius, weights, least - total)
            core[sample] &= total >= least


@kernel
def _join_within(
    tree: KDTree, leaves: Indices, radius: float, core: Flags, roots: Indices, leaders: Indices
) -> None:
    """Connect the cores inside each leaf. Where that leaves one set, its first core leads the leaf."""
    lower, upper, point = np.empty(len(tree.axes)), np.empty(len(tree.axes)), np.empty(len(tree.axes))
    for leaf in leaves:
        _copy_box(tree, leaf, lower, upper)
        narrow = farthest_between(tree, leaf, lower, upper) <= radius
        leader, sets = _NO_CORE, 0
        for sample in range(tree.start[leaf], tree.stop[leaf]):
            if not core[sample]:
                continue
            leader = sample if leader == _NO_CORE else leader
            if narrow:
                roots[sample] = leader
                continue
            sets += 1
            copy_sample(tree, sample, point)
            for other in range(leader, sample):
                if sets > 1 and core[other] and distance_to(tree, other, point) <= radius:
                    sets -= unite(roots, sample, other)
        leaders[leaf] = _SEVERAL if sets > 1 else leader


@kernel
def _join_across(
    tree: KDTree, leaves: Indices, radius: float, core: Flags, leaders: Indices, roots: Indices
) -> None:
    """Connect each leaf's cores to those of the later leaves near it."""
    stack, near = np.empty(STACK_SIZE, np.intp), np.empty(len(tree.child), np.intp)
    lower, upper, point = np.empty(len(tree.axes)), np.empty(len(tree.axes)), np.empty(len(tree.axes))
    for leaf in leaves:
        if leaders[leaf] == _NO_CORE:
            continue
        _copy_box(tree, leaf, lower, upper)
        for index in range(_leaves_near(tree, lower, upper, radius, tree.stop[leaf], stack, near)):
            other = near[index]
            leader = leaders[other]
            if leader == _NO_CORE:
                continue
            for sample in range(tree.start[leaf], tree.stop[leaf]):
                if not core[sample]:
                    continue
                if leader >= 0 and root_of(roots, sample) == root_of(roots, leader):
                    if leaders[leaf] >= 0:
                        break
                    continue
                copy_sample(tree, sample, point)
                if gap_between(tree, other, point, point) > radius:
                    continue
                for position in range(tree.start[other], tree.stop[other]):
                    if distance_to(tree, position, point) <= radius and core[position]:
                        unite(roots, sample, position)
                        if leader >= 0:
                            break


@kernel
def _search_lowest(
    tree: KDTree, radius: float, labels: Indices, lowest: Indices, points: Floats, found: Indices
) -> None:
    stack, near = np.empty(STACK_SIZE, np.intp), np.empty(len(tree.child), np.intp)
    for query in range(len(points)):
        point, label = points[query], UNREACHED
        for index in range(_leaves_near(tree, point, point, radius, _ANYWHERE, stack, near)):
            leaf = near[index]
            for position in range(tree.start[leaf], tree.stop[leaf]):
                if label <= lowest[leaf]:
                    break
                if labels[position] < label and distance_to(tree, position, point) <= radius:
                    label = labels[position]
        found[query] = -1 if label == UNREACHED else label
