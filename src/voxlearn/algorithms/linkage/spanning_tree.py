"""The minimum spanning tree, by Borůvka's rounds: each part joins the part nearest to it.

Every sample lists a few neighbours once. Those lists settle most joins; a sample searches again only
if its whole list lies inside its part and it could still beat that part's best edge. Memory is linear.
Time is about n log n with a k-d tree, and a little over one pass through all pairs without.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices, unsigned
from voxlearn.algorithms.disjoint import flatten, unite
from voxlearn.algorithms.pairwise.distances import Space
from voxlearn.algorithms.pairwise.kdtree import (
    LARGEST_LEAF,
    STACK_SIZE,
    KDTree,
    copy_sample,
    measure_run,
    push_children,
    searches_per_task,
)
from voxlearn.algorithms.pairwise.neighbours import nearest_in_tiles, nearest_in_tree, wants_tree
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import blocks

_LISTED_IN_TREE = 5
_LISTED_IN_TILES = 24


class Edges(NamedTuple):
    """Pairs of samples and the distance of each pair."""

    ones: Indices
    others: Indices
    lengths: Floats

    @classmethod
    def blank(cls, count: int) -> "Edges":
        return cls(np.zeros(count, np.intp), np.zeros(count, np.intp), np.full(count, np.inf))

    def part(self, start: int, stop: int) -> "Edges":
        return Edges(self.ones[start:stop], self.others[start:stop], self.lengths[start:stop])

    def plus(self, more: "Edges") -> "Edges":
        return Edges._make(map(np.concatenate, zip(self, more, strict=True)))


def spanning_edges(space: Space, parts: Indices | None = None) -> Edges:
    """The shortest edges that connect all samples, or all `parts` (a number from 0 for each sample)."""
    listed_in_tiles = 1  # within a given part, a longer list would hold nothing of use
    if parts is None:
        parts, listed_in_tiles = np.arange(len(space)), min(_LISTED_IN_TILES, len(space))
    if not wants_tree(space):
        listed = nearest_in_tiles(space, listed_in_tiles, space)
        return _join_parts(*listed, parts, partial(_search_tiles, space))
    tree = space.tree
    listed = nearest_in_tree(tree, _LISTED_IN_TREE, space.rows[tree.order])
    edges = _join_parts(*listed, parts[tree.order], partial(_search_tree, tree))
    return Edges(tree.order[edges.ones], tree.order[edges.others], space.from_reduced(edges.lengths))


def _join_parts(
    distances: Floats,
    neighbours: Indices,
    parts: Indices,
    search: Callable[[Indices, Indices, Floats, Edges], None],
) -> Edges:
    """Run the rounds. `search` finds the edges out of their parts for samples whose lists have run out."""
    roots = np.unique(parts, return_index=True)[1][parts]
    edges, found = Edges.blank(parts.max()), 0
    floors = distances[:, -1].copy()  # no unlisted sample of another part is nearer than this
    ranks = np.zeros(len(roots), np.intp)  # how much of each sample's list lies inside its part
    best = Edges.blank(len(roots))  # each part's shortest way out, at the place of its root
    while found < len(edges.lengths):
        best.lengths.fill(np.inf)
        _offer_listed(distances, neighbours, ranks, roots, best)
        largest = np.bincount(roots).argmax()
        best.lengths[largest] = -1  # that part has most to search, so it is skipped
        search(np.flatnonzero(floors < best.lengths[roots]), roots, floors, best)
        found = _accept(best, roots, edges, found)
        flatten(roots)
    return edges


def _search_tiles(space: Space, doubtful: Indices, roots: Indices, floors: Floats, best: Edges) -> None:
    distances, others = nearest_in_tiles(space, 1, space[doubtful], (roots[doubtful], roots))
    floors[doubtful] = distances[:, 0]
    _offer_all(Edges(doubtful, others.ravel(), distances.ravel()), roots, best)


def _search_tree(tree: KDTree, doubtful: Indices, roots: Indices, floors: Floats, best: Edges) -> None:
    owners = np.empty(len(tree.child), np.intp)
    _find_owners(tree, roots, owners)
    for start, stop in blocks(len(doubtful), searches_per_task(tree)):
        _search_outside(tree, owners, doubtful[start:stop], roots, floors, best)


@kernel(inline=True)
def _offer(best: Edges, part: int, one: int, other: int, length: float) -> None:
    if length < best.lengths[part]:
        best.ones[part], best.others[part], best.lengths[part] = one, other, length


@kernel
def _offer_all(edges: Edges, roots: Indices, best: Edges) -> None:
    for edge in range(len(edges.ones)):
        _offer(best, roots[edges.ones[edge]], edges.ones[edge], edges.others[edge], edges.lengths[edge])


@kernel
def _offer_listed(
    distances: Floats, neighbours: Indices, ranks: Indices, roots: Indices, best: Edges
) -> None:
    """Move each sample's rank on to its first neighbour in another part, and offer that edge."""
    for sample in range(len(roots)):
        rank, part = ranks[sample], roots[sample]
        while rank < neighbours.shape[1] and roots[neighbours[sample, rank]] == part:
            rank += 1
        ranks[sample] = rank
        if rank < neighbours.shape[1]:
            _offer(best, part, sample, neighbours[sample, rank], distances[sample, rank])


@kernel
def _accept(best: Edges, roots: Indices, edges: Edges, found: int) -> int:
    """Add each part's best edge to the `found` ones, unless it closes a cycle. Returns their new count."""
    for part in range(len(roots)):
        if 0 <= best.lengths[part] < np.inf and unite(roots, best.ones[part], best.others[part]):
            edges.ones[found], edges.others[found] = best.ones[part], best.others[part]
            edges.lengths[found] = best.lengths[part]
            found += 1
    return found


@kernel
def _find_owners(tree: KDTree, roots: Indices, owners: Indices) -> None:
    """The part that holds all of a node's samples, or -1."""
    for node in range(len(owners) - 1, -1, -1):
        child = tree.child[node]
        if child:
            owners[node] = owners[child] if owners[child] == owners[child + 1] else -1
        else:
            owners[node] = roots[tree.start[node]]
            for position in range(tree.start[node], tree.stop[node]):
                if roots[position] != owners[node]:
                    owners[node] = -1
                    break


@kernel
def _search_outside(
    tree: KDTree, owners: Indices, doubtful: Indices, roots: Indices, floors: Floats, best: Edges
) -> None:
    """Offer each doubtful sample's nearest neighbour in another part, and raise the sample's floor."""
    stack, gaps, point = np.empty(STACK_SIZE, np.intp), np.empty(STACK_SIZE), np.empty(len(tree.axes))
    reduced = np.empty(LARGEST_LEAF)
    for sample in doubtful:
        part = roots[sample]
        limit = best.lengths[part]
        if floors[sample] >= limit:
            continue
        copy_sample(tree, sample, point)
        stack[0], gaps[0], top, floor = 0, 0.0, 1, np.inf
        while top:
            top -= 1
            node = stack[top]
            if owners[node] == part:
                continue
            if gaps[top] >= limit:
                floor = min(floor, gaps[top])
            elif tree.child[node]:
                top = push_children(tree, node, point, stack, gaps, top)
            else:
                first, last = tree.start[node], tree.stop[node]
                measure_run(tree, first, last, point, reduced)
                for position in range(first, last):
                    distance = reduced[unsigned(position - first)]
                    if distance >= floor or roots[position] == part:
                        continue
                    floor = distance
                    if distance < limit:
                        limit = distance
                        _offer(best, part, sample, position, distance)
        floors[sample] = floor
