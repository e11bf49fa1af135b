"""Exact DBSCAN (Ester et al., 1996) in memory linear in the samples.

With few features, a k-d tree is cut until its leaves are small or no wider than eps. A full leaf that
narrow is all core and all one cluster without any distance being measured, and one close pair joins two
leaves: the grid method of Wang, Gu and Shun, on cells that adapt to the data. Otherwise each pair of samples
is measured once, and an edge is kept only while one of its ends is not yet known to be core.

Clusters are numbered by their first core sample, and a border sample joins the lowest cluster that
reaches it, which gives scikit-learn's labels.

In the passes over a tree, samples are in the tree's order and radii are reduced distances.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats, Indices, unsigned
from voxlearn.algorithms.disjoint import flatten, root_of, unite, unite_pairs
from voxlearn.algorithms.pairwise.distances import (
    MANHATTAN,
    Anchored,
    Metric,
    Space,
    Vectors,
    check_values,
    map_strips,
    stack_strips,
    tiles,
)
from voxlearn.algorithms.pairwise.kdtree import (
    STACK_SIZE,
    KDTree,
    build_tree,
    copy_sample,
    distance_to,
    farthest_between,
    gap_between,
    leaves_of,
    searches_per_task,
)
from voxlearn.algorithms.pairwise.neighbours import nearest_neighbours, wants_tree
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_blocks, map_threads, thread_count

_CURVE_SAMPLES = 10_000
_FEW_SPECKS = 10
_WIDENING = 1.4

UNREACHED = np.iinfo(np.intp).max

_NO_CORE, _SEVERAL = -1, -2
_ANYWHERE: Any = np.intp(0)  # a plain 0 would compile `_leaves_near` a second time
_MOST_FORESTS = 8


@dataclass(frozen=True, eq=False)
class CoreReach(Anchored):
    """Gives a new sample the lowest label among the core samples within `eps`, or -1."""

    anchors: NDArray[Any]
    labels: Indices
    metric: Metric
    eps: float

    def place(self, samples: NDArray[Any]) -> Indices:
        if not len(self.anchors):
            check_values(samples, may_be_tiny=True)
            return np.full(len(samples), -1)
        queries, cores = self.spaces(samples)
        if wants_tree(cores) and isinstance(queries, Vectors):
            tree, radius = self._cells
            return _lowest_labels(tree, radius, self.labels[tree.order], queries.rows)

        def lowest(start: int, stop: int) -> Indices:
            found = np.full(stop - start, UNREACHED)
            for columns, tile in tiles(queries[start:stop], cores):
                found = np.minimum(found, np.where(tile <= self.eps, self.labels[columns], UNREACHED).min(1))
            return np.where(found == UNREACHED, -1, found)

        return stack_strips(lowest, len(samples), len(cores))

    @cached_property
    def _cells(self) -> tuple[KDTree, float]:
        return _cells_of(self._vectors, self.eps)


def dbscan(space: Space, eps: float, min_samples: int, weights: Floats) -> tuple[Indices, Flags]:
    """Each sample's cluster, or -1 for noise, and whether it is core."""
    if wants_tree(space):
        return _in_tree(space, eps, min_samples, weights)
    return _in_tiles(space, eps, min_samples, weights)


def k_distances(space: Space, min_samples: int, weights: Floats) -> tuple[Floats, Floats]:
    """The least eps that makes each sample core, rising, and the share that is core by then.

    Of many samples, an evenly spread 10,000 at most are measured.
    """
    if not weights.all():
        space, weights = space[np.flatnonzero(weights)], weights[weights > 0]
    some = slice(None, None, 1 + (len(space) - 1) // _CURVE_SAMPLES)
    queries, count = space[np.arange(len(space))[some]], min(min_samples, len(space))
    while True:
        distances, numbers = nearest_neighbours(space, count, queries)
        short = (np.cumsum(weights[numbers], axis=1) < min_samples).sum(1)
        if short.max() < count or count == len(space):
            break
        count = min(2 * count, len(space))
    curve = distances[np.arange(len(queries)), np.minimum(short, count - 1)]
    order = np.argsort(curve, kind="stable")
    return curve[order], np.cumsum(weights[some][order]) / weights[some].sum()


def suggest_eps(space: Space, min_samples: int, weights: Floats) -> tuple[float, Floats]:
    """An eps, and the k-distance curve that it was read from.

    It is the curve's knee, the point furthest below the line between its ends. Where the density is even,
    that would break clusters at chance gaps. So eps also gives the median sample four times `min_samples`
    neighbours, unless that takes more than twice its k-distance, as when clusters are smaller than that.
    """
    curve, shares = k_distances(space, min_samples, weights)
    wider, wider_shares = k_distances(space, 4 * min_samples, weights)
    top = curve[np.searchsorted(shares, 0.99)]  # one far outlier must not flatten the rest
    heights = (curve - curve[0]) / (top - curve[0]) if top > curve[0] else curve > top
    knee = curve[np.argmax(shares - heights)]
    floor = min(wider[np.searchsorted(wider_shares, 0.5)], 2 * curve[np.searchsorted(shares, 0.5)])
    return float(max(knee, floor)) * 1.0001, curve  # rounding must not decide the sample that it came from


def absorb_specks(
    space: Space, eps: float, min_samples: int, weights: Floats
) -> tuple[float, tuple[Indices, Flags]]:
    """`dbscan` at `eps`, or at a wider one if the thin tails of large clusters break into many specks.

    A speck has under a hundredth of the weight of a typical sample's cluster. Widening stops before it
    would join two other clusters, or make more specks.
    """
    found = dbscan(space, eps, min_samples, weights)
    while np.count_nonzero(specks := _specks(found[0], weights)) > _FEW_SPECKS:
        wider = dbscan(space, eps * _WIDENING, min_samples, weights)
        fates = np.empty(len(specks), np.intp)
        fates[found[0][found[1]]] = wider[0][found[1]]  # cores stay core, and together
        joined = len(np.unique(fates[~specks])) < np.count_nonzero(~specks)
        if joined or np.count_nonzero(_specks(wider[0], weights)) >= np.count_nonzero(specks):
            break
        eps, found = eps * _WIDENING, wider
    return eps, found


def _specks(labels: Indices, weights: Floats) -> Flags:
    sizes = np.bincount(labels + 1, weights)[1:]
    return 100 * sizes * sizes.sum() < np.square(sizes).sum()


def _cells_of(space: Vectors, eps: float) -> tuple[KDTree, float]:
    """A tree whose leaves are small or no wider than eps, and eps as a reduced distance."""
    radius = space.to_reduced(eps)
    return build_tree(space.rows, manhattan=space.kind == MANHATTAN, cell=radius), radius


def _in_tree(space: Vectors, eps: float, min_samples: int, weights: Floats) -> tuple[Indices, Flags]:
    tree, radius = _cells_of(space, eps)
    core = _find_cores(tree, radius, min_samples, weights[tree.order])
    found = _label_cores(_connect_cores(tree, radius, core), core, tree.order)
    found[~core] = _lowest_labels(tree, radius, found, space.rows[tree.order[~core]])
    labels, is_core = np.empty_like(found), np.ones_like(core)
    labels[tree.order], is_core[tree.order[~core]] = found, False
    return labels, is_core


def _in_tiles(space: Space, eps: float, min_samples: int, weights: Floats) -> tuple[Indices, Flags]:
    """Close pairs of known cores are united at once. The others wait until all cores are known."""

    def close_pairs(start: int, stop: int) -> tuple[int, Flags]:
        return start, np.hstack([tile <= eps for _, tile in tiles(space[start:stop], space, start)])

    totals, roots, waiting = weights.copy(), np.arange(len(space)), []
    for start, close in map_strips(close_pairs, len(space)):
        ones, others = (part + start for part in np.divmod(np.flatnonzero(close), close.shape[1]))
        ones, others = ones[ones < others], others[ones < others]
        totals += np.bincount(ones, weights[others], len(space))
        totals += np.bincount(others, weights[ones], len(space))
        core = totals >= min_samples
        settled = core[ones] & core[others]
        unite_pairs(roots, ones[settled], others[settled])
        waiting.append((ones[~settled], others[~settled]))
    ones, others = map(np.concatenate, zip(*waiting, strict=True))
    settled = core[ones] & core[others]
    unite_pairs(roots, ones[settled], others[settled])
    flatten(roots)
    labels = _label_cores(roots, core, np.arange(len(space)))
    lowest = np.full(len(space), UNREACHED)
    for source, target in ((ones, others), (others, ones)):
        np.minimum.at(lowest, target[core[source]], labels[source[core[source]]])
    return np.where(core | (lowest == UNREACHED), labels, lowest), core


def _label_cores(roots: Indices, core: Flags, rows: Indices) -> Indices:
    """Number the sets of cores by the first of their `rows`. Other samples, their own roots, get -1."""
    numbers = np.full(len(roots), UNREACHED)
    np.minimum.at(numbers, roots, rows)
    heads = np.flatnonzero(core & (numbers != UNREACHED))
    numbers[heads[np.argsort(numbers[heads])]], numbers[~core] = np.arange(len(heads)), -1
    return numbers[roots]


def _find_cores(tree: KDTree, radius: float, least: int, weights: Floats) -> Flags:
    """Whether the weights within `radius` of each sample reach `least`."""
    leaves, core = leaves_of(tree), np.ones(len(weights), bool)

    def mark(first: int, last: int) -> None:
        _unmark_sparse(tree, leaves[first:last], radius, float(least), weights, core)

    map_blocks(mark, len(leaves), _leaves_per_task(tree))
    return core


def _connect_cores(tree: KDTree, radius: float, core: Flags) -> Indices:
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


def _lowest_labels(tree: KDTree, radius: float, labels: Indices, points: Floats) -> Indices:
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
