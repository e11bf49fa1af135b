"""Merging the closest pair of clusters again and again, without a matrix of distances.

No linkage here is shorter than the distance between the two centroids, so a k-d tree of centroids finds
a cluster's nearest neighbour. Each cluster remembers that neighbour, and looks again only when it is next
to merge and finds the neighbour changed (Müllner's generic algorithm, arXiv:1109.2378). The tree's boxes
stretch as centroids move, and it is built anew whenever half its clusters are gone.
"""

from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices, unsigned
from voxlearn.algorithms.linkage.spanning_tree import Edges
from voxlearn.algorithms.pairwise.distances import Vectors, from_reduced
from voxlearn.algorithms.pairwise.kdtree import (
    LARGEST_LEAF,
    STACK_SIZE,
    KDTree,
    copy_sample,
    leaves_of,
    next_leaf,
    searches_per_task,
    term,
)
from voxlearn.algorithms.simd import place_of_least
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_blocks

_LINKAGES = ("centroid", "ward", "average", "complete")
_CENTROID, _WARD, _AVERAGE, _COMPLETE = range(4)


class _Clusters(NamedTuple):
    """One slot for each cluster, in the tree's order. A cluster's samples form a chain."""

    linkage: int
    kind: int
    rows: Floats
    following: Indices  # the next sample in the chain, or -1
    heads: Indices
    tails: Indices
    sizes: Indices  # 0 once merged away
    partners: Indices  # the nearest cluster when last looked for,
    partner_sizes: Indices  # its size then,
    links: Floats  # and the linkage to it, squared for centroid and Ward


def agglomerate(space: Vectors, linkage: str, remaining: int = 1) -> Edges:
    """The merges, in order, that leave `remaining` clusters. Each names one sample of either side."""
    count = len(space)
    rows = space.rows - space.rows[count // 2]  # centroids lose digits far from the origin
    merges, following = Edges.blank(count - remaining), np.full(count, -1)
    centroids, heads, tails, sizes = rows, np.arange(count), np.arange(count), np.ones(count, np.intp)
    while len(sizes) > remaining:
        tree = Vectors(centroids, space.kind).tree
        chains = following, heads[tree.order], tails[tree.order], sizes[tree.order]
        clusters = _Clusters(_LINKAGES.index(linkage), space.kind, rows, *chains, *Edges.blank(len(sizes)))
        goal = max(remaining, len(sizes) // 2 if len(sizes) > 64 else 1)
        _merge_some(tree, clusters, merges.part(count - len(sizes), count - goal))
        alive = clusters.sizes > 0
        centroids = tree.columns.T[alive]
        heads, tails, sizes = clusters.heads[alive], clusters.tails[alive], clusters.sizes[alive]
    if linkage in ("centroid", "ward"):
        np.sqrt(merges.lengths, out=merges.lengths)
    return merges


def _merge_some(tree: KDTree, clusters: _Clusters, merges: Edges) -> None:
    """Fill `merges` with the next ones."""
    count, block = len(clusters.sizes), searches_per_task(tree)
    map_blocks(lambda start, stop: _find_partners(tree, clusters, start, stop), count, block)
    leaves = leaves_of(tree)
    homes = np.repeat(leaves, tree.stop[leaves] - tree.start[leaves])  # each slot's leaf
    parents = np.concatenate([[-1], np.repeat(np.flatnonzero(tree.child), 2)])  # each node's
    winners = np.tile(np.arange(count), 2)
    _hold_tournament(winners, clusters.links)
    for start, stop in track(blocks(len(merges.lengths), block), "Merging clusters"):
        _merge_closest(tree, homes, parents, clusters, winners, merges.part(start, stop))


@kernel
def _hold_tournament(winners: Indices, links: Floats) -> None:
    """Fill a binary tree over the slots, so that `winners[1]` is the slot with the shortest link."""
    for match in range(len(links) - 1, 0, -1):
        one, other = winners[2 * match], winners[2 * match + 1]
        winners[match] = other if links[other] < links[one] else one


@kernel(inline=True)
def _replay(winners: Indices, links: Floats, slot: int) -> None:
    """Replay a slot's matches. It wins ties, so that equal samples merge without all looking again."""
    match, link = len(links) + slot, links[slot]
    while match > 1:
        rival = winners[unsigned(match ^ 1)]
        slot = rival if links[unsigned(rival)] < link else slot
        link = min(link, links[unsigned(rival)])
        match >>= 1
        winners[unsigned(match)] = slot


@kernel
def _merge_closest(
    tree: KDTree, homes: Indices, parents: Indices, clusters: _Clusters, winners: Indices, merges: Edges
) -> None:
    done = 0
    while done < len(merges.lengths):
        slot = winners[1]
        partner = clusters.partners[slot]
        if clusters.sizes[partner] == clusters.partner_sizes[slot]:
            merges.ones[done], merges.others[done] = clusters.heads[slot], clusters.heads[partner]
            merges.lengths[done] = clusters.links[slot]
            done += 1
            if clusters.sizes[partner] > clusters.sizes[slot]:  # the larger moves less
                slot, partner = partner, slot
            _absorb(tree, clusters, slot, partner)
            _stretch_boxes(tree, parents, homes[slot], slot)
            _replay(winners, clusters.links, partner)
        _find_partners(tree, clusters, slot, slot + 1)
        _replay(winners, clusters.links, slot)


@kernel(inline=True)
def _absorb(tree: KDTree, clusters: _Clusters, slot: int, partner: int) -> None:
    clusters.sizes[slot] += clusters.sizes[partner]
    share = clusters.sizes[partner] / clusters.sizes[slot]
    for axis in range(len(tree.axes)):
        tree.columns[axis, slot] += share * (tree.columns[axis, partner] - tree.columns[axis, slot])
        tree.columns[axis, partner] = np.inf
    clusters.following[clusters.tails[slot]] = clusters.heads[partner]
    clusters.tails[slot] = clusters.tails[partner]
    clusters.sizes[partner], clusters.links[partner] = 0, np.inf


@kernel(inline=True)
def _stretch_boxes(tree: KDTree, parents: Indices, node: int, slot: int) -> None:
    while node >= 0:
        for axis in range(len(tree.axes)):
            tree.lower[node, axis] = min(tree.lower[node, axis], tree.columns[axis, slot])
            tree.upper[node, axis] = max(tree.upper[node, axis], tree.columns[axis, slot])
        node = parents[node]


@kernel
def _find_partners(tree: KDTree, clusters: _Clusters, start: int, stop: int) -> None:
    """Find the nearest cluster to each of the slots start:stop."""
    stack, gaps, point = np.empty(STACK_SIZE, np.intp), np.empty(STACK_SIZE), np.empty(len(tree.axes))
    reduced, by_pairs = np.empty(LARGEST_LEAF), clusters.linkage in (_AVERAGE, _COMPLETE)
    for slot in range(start, stop):
        copy_sample(tree, slot, point)
        partner, link, limit = slot, np.inf, np.inf
        top = -1
        while True:
            top, first, last = next_leaf(tree, point, limit, stack, gaps, top, reduced)
            if not last:
                break
            if first <= slot < last:
                reduced[slot - first] = np.inf
            if by_pairs:
                for other in range(first, last):
                    if reduced[unsigned(other - first)] < limit:
                        value = _link_by_pairs(tree, clusters, slot, other, link)
                        if value < link:
                            partner, link, limit = other, value, _centroid_limit(clusters, slot, value)
                continue
            if clusters.linkage == _WARD:
                _weigh_for_ward(clusters.sizes, slot, first, last, reduced)
            best = place_of_least(reduced, last - first)
            if reduced[best] < link:
                partner, link = first + best, reduced[best]
                limit = _centroid_limit(clusters, slot, link)
        clusters.partners[slot], clusters.partner_sizes[slot] = partner, clusters.sizes[partner]
        clusters.links[slot] = link


@kernel(inline=True)
def _centroid_limit(clusters: _Clusters, slot: int, link: float) -> float:
    """The reduced distance between centroids from which on no cluster can beat `link`."""
    if clusters.linkage == _WARD:
        return link * (clusters.sizes[slot] + 1) / (2 * clusters.sizes[slot])
    if clusters.linkage == _CENTROID:
        return link
    return (link * link, link, 2 * link)[clusters.kind]  # as `Vectors.to_reduced`


@kernel(inline=True)
def _weigh_for_ward(sizes: Indices, slot: int, first: int, last: int, reduced: Floats) -> None:
    size = float(sizes[slot])
    for index in range(last - first):
        other_size = float(sizes[unsigned(first + index)])
        reduced[index] *= 2 * size * other_size / (size + other_size)  # NaN if merged away


@kernel(inline=True)
def _link_by_pairs(tree: KDTree, clusters: _Clusters, slot: int, other: int, best: float) -> float:
    """The average or complete linkage of two clusters; or anything above `best` once it is."""
    rows, total, pairs = clusters.rows, 0.0, clusters.sizes[slot] * clusters.sizes[other]
    one = clusters.heads[slot]
    while one >= 0 and total <= (best * pairs if clusters.linkage == _AVERAGE else best):
        two, longest = clusters.heads[other], 0.0
        while two >= 0:
            reduced = 0.0
            for axis in range(len(tree.axes)):
                reduced += term(rows[unsigned(one), axis] - rows[unsigned(two), axis], tree.manhattan)
            if clusters.linkage == _AVERAGE:
                total += from_reduced(reduced, clusters.kind)
            longest = max(longest, reduced)
            two = clusters.following[unsigned(two)]
        if clusters.linkage == _COMPLETE:
            total = max(total, from_reduced(longest, clusters.kind))
        one = clusters.following[unsigned(one)]
    if one >= 0:
        return np.inf
    return total / pairs if clusters.linkage == _AVERAGE else total
