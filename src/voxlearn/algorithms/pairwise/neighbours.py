"""Exact nearest neighbours: by k-d tree for few features, else through tiles of distances."""

from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices, unsigned
from voxlearn.algorithms.pairwise.distances import Anchored, Metric, Space, Vectors, map_strips, tiles
from voxlearn.algorithms.pairwise.kdtree import (
    LARGEST_LEAF,
    STACK_SIZE,
    KDTree,
    next_leaf,
    searches_per_task,
)
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

_FEW_SAMPLES = 256  # comparing with all of so few is as quick as a tree, and compiles sooner


@dataclass(frozen=True, eq=False)
class NearestAnchor(Anchored):
    """Gives a new sample the label of the nearest anchor."""

    anchors: NDArray[Any]
    labels: Indices
    metric: Metric

    def place(self, samples: NDArray[Any]) -> Indices:
        queries, anchors = self.spaces(samples)
        return self.labels[nearest_neighbours(anchors, 1, queries)[1][:, 0]]


def wants_tree(space: Space) -> TypeGuard[Vectors]:
    """Whether searching a k-d tree beats comparing with every sample."""
    return isinstance(space, Vectors) and space.suits_tree and len(space) > _FEW_SAMPLES


def nearest_neighbours(space: Space, count: int, queries: Any = None) -> tuple[Floats, Indices]:
    """The distances and numbers of each query's `count` nearest samples, nearest first.

    `count` is at most `len(space)`. Without `queries` the samples are their own, and each finds itself.
    """
    if not wants_tree(space):
        return nearest_in_tiles(space, count, space if queries is None else queries)
    tree = space.tree
    if queries is None:  # in the tree's order, one search leaves the next its nodes in the cache
        reduced, positions = nearest_in_tree(tree, count, space.rows[tree.order])
        reduced[tree.order], positions[tree.order] = reduced.copy(), positions.copy()
    else:
        reduced, positions = nearest_in_tree(tree, count, queries.rows)
    return space.from_reduced(reduced), tree.order[positions]


def nearest_in_tree(tree: KDTree, count: int, points: Floats) -> tuple[Floats, Indices]:
    """The reduced distances and the positions in the tree of each point's nearest samples."""
    reduced, positions = np.full((len(points), count), np.inf), np.zeros((len(points), count), np.intp)

    def search(start: int, stop: int) -> None:
        _search(tree, points[start:stop], reduced[start:stop], positions[start:stop])

    map_blocks(search, len(points), searches_per_task(tree))
    return reduced, positions


def nearest_in_tiles(
    space: Space, count: int, queries: Space, groups: tuple[Indices, Indices] | None = None
) -> tuple[Floats, Indices]:
    """Compare with every sample. Given the queries' and the samples' `groups`, skip each query's own."""
    distances, numbers = np.full((len(queries), count), np.inf), np.zeros((len(queries), count), np.intp)

    def search(start: int, stop: int) -> None:
        for columns, tile in tiles(queries[start:stop], space):
            if groups is not None:
                tile[groups[0][start:stop, None] == groups[1][columns]] = np.inf
            _keep_nearest(tile, columns.start, distances[start:stop], numbers[start:stop])

    list(map_strips(search, len(queries), len(space)))
    return distances, numbers


@kernel(inline=True)
def _insert(distances: Floats, numbers: Indices, query: int, distance: float, number: int) -> float:
    """Put a neighbour into a query's sorted list, and return the distance of the last one left."""
    rank = distances.shape[1] - 1
    while rank > 0 and distances[query, unsigned(rank - 1)] > distance:
        distances[query, unsigned(rank)] = distances[query, unsigned(rank - 1)]
        numbers[query, unsigned(rank)] = numbers[query, unsigned(rank - 1)]
        rank -= 1
    distances[query, unsigned(rank)], numbers[query, unsigned(rank)] = distance, number
    return distances[query, -1]


@kernel
def _keep_nearest(tile: Floats, first: int, distances: Floats, numbers: Indices) -> None:
    for query in range(len(tile)):
        limit = distances[query, -1]
        for column in range(tile.shape[1]):
            if tile[query, column] < limit:
                limit = _insert(distances, numbers, query, tile[query, column], first + column)


@kernel
def _search(tree: KDTree, points: Floats, distances: Floats, positions: Indices) -> None:
    stack, gaps, point = np.empty(STACK_SIZE, np.intp), np.empty(STACK_SIZE), np.empty(len(tree.axes))
    reduced = np.empty(LARGEST_LEAF)
    for query in range(len(points)):
        for axis in range(len(tree.axes)):
            point[axis] = points[query, axis]
        top, last, limit = -1, -1, np.inf
        while last:
            top, first, last = next_leaf(tree, point, limit, stack, gaps, top, reduced)
            for index in range(last - first):
                if reduced[index] < limit:
                    limit = _insert(distances, positions, query, reduced[index], first + index)
