"""Hierarchical clustering as SciPy's linkage matrix, and cuts through it.

Single linkage is a minimum spanning tree. With few features the others merge on a k-d tree; average and
complete linkage finish on a table of their last clusters, since comparing large clusters sample by sample
more than once would cost more. All else goes to SciPy with a matrix of distances.
"""

import numpy as np

from voxlearn.algorithms.agglomeration import agglomerate
from voxlearn.algorithms.disjoint import flatten, root_of, unite, unite_pairs
from voxlearn.algorithms.distances import EUCLIDEAN, Space, Vectors, map_strips, tiles
from voxlearn.algorithms.groups import group_linkages
from voxlearn.algorithms.kdtree import TREE_DIMENSIONS, Floats, Indices
from voxlearn.algorithms.spanning import Edges, spanning_edges
from voxlearn.runtime.errors import check_choice
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.memory import require_memory

LINKAGES = ("single", "complete", "average", "centroid", "ward")
GEOMETRIC = ("centroid", "ward")
"""The linkages that are defined by centroids, and so assume Euclidean distances."""

_TABLE_SIZE = 1024
_MANY_FEATURES = 64
_LARGEST_OPTIONAL_MATRIX = 20_000


def link(space: Space, linkage: str) -> Floats:
    """One row per merge: the two clusters, their linkage, and the size of the result."""
    check_choice("linkage", linkage, LINKAGES)
    if len(space) <= _TABLE_SIZE:
        return _link_matrix(space, linkage)
    if linkage == "single":
        return _number(spanning_edges(space), sort=True)
    if isinstance(space, Vectors):
        matrix_pays = space.rows.shape[1] > _MANY_FEATURES and len(space) <= _LARGEST_OPTIONAL_MATRIX
        if linkage in GEOMETRIC and space.kind == EUCLIDEAN and not matrix_pays:
            return _number(agglomerate(space, linkage), sort=linkage == "ward")
        if linkage not in GEOMETRIC and space.suits_tree:
            return _number(_link_by_pairs(space, linkage), sort=True)
    return _link_matrix(space, linkage)


def cut(merges: Floats, clusters: int) -> Indices:
    """Labels for exactly `clusters` clusters, numbered in order of appearance, whatever ties there are."""
    samples = len(merges) + 1
    done = samples - clusters
    tops = np.arange(samples + done)
    tops[merges[:done, :2].astype(np.intp)] = np.arange(samples, samples + done)[:, None]
    while not np.array_equal(higher := tops[tops], tops):
        tops = higher
    first = np.full(len(tops), samples)
    np.minimum.at(first, tops[:samples], np.arange(samples))
    leaders = first[tops[:samples]]
    return (np.cumsum(leaders == np.arange(samples)) - 1)[leaders]


def clusters_below(merges: Floats, height: float) -> int:
    """How many clusters there are when merging stops at the first linkage of `height` or more."""
    return 1 + int(np.count_nonzero(np.maximum.accumulate(merges[:, 2]) >= height))


def _link_matrix(space: Space, linkage: str) -> Floats:
    from scipy.cluster import hierarchy

    count = len(space)
    if count == 1:
        return np.empty((0, 4))
    require_memory(
        8 * count * count,  # half the matrix, and SciPy's copy of that
        purpose=f"{linkage.capitalize()} linkage of {count:,} samples",
        instead=f"Reduce the samples to {TREE_DIMENSIONS} features or fewer, for instance by PCA, "
        "or use single linkage.",
    )
    condensed = np.empty(count * (count - 1) // 2)

    def fill(start: int, stop: int) -> None:
        for columns, tile in tiles(space[start:stop], space, start):
            _condense(tile, start, columns.start, count, condensed)

    list(map_strips(fill, count))
    return hierarchy.linkage(condensed, linkage)


def _link_by_pairs(space: Vectors, linkage: str) -> Edges:
    early = agglomerate(space, linkage, _TABLE_SIZE)
    roots = np.arange(len(space))
    unite_pairs(roots, early.ones, early.others)
    flatten(roots)
    members, groups, sizes = np.unique(roots, return_inverse=True, return_counts=True)
    longest = linkage == "complete"
    late = _follow_chains(group_linkages(space, groups, longest=longest), sizes, longest=longest)
    return early.plus(Edges(members[late.ones], members[late.others], late.lengths))


def _follow_chains(table: Floats, sizes: Indices, *, longest: bool) -> Edges:
    """Go from cluster to nearest cluster until two are each other's, and merge those. Uses up its input."""
    merges = Edges.blank(len(sizes) - 1)
    chain: list[np.intp] = []
    for merge in range(len(sizes) - 1):
        chain = chain or [sizes.argmax()]
        while True:
            nearest = table[chain[-1]].argmin()
            if len(chain) > 1 and table[chain[-1], chain[-2]] <= table[chain[-1], nearest]:
                break
            chain.append(nearest)
        one, other = chain.pop(), chain.pop()
        merges.ones[merge], merges.others[merge], merges.lengths[merge] = one, other, table[one, other]
        share = sizes[other] / (sizes[one] + sizes[other])
        if longest:
            table[one] = table[:, one] = np.maximum(table[one], table[other])
        else:
            table[one] = table[:, one] = (1 - share) * table[one] + share * table[other]
        table[:, other] = np.inf
        sizes[one], sizes[other] = sizes[one] + sizes[other], 0
    return merges


def _number(edges: Edges, *, sort: bool) -> Floats:
    count = len(edges.lengths) + 1
    order = np.argsort(edges.lengths, kind="stable") if sort else np.arange(count - 1)
    merges = np.empty((count - 1, 4))
    _number_clusters(edges, order, np.arange(count), np.arange(count), merges)
    return merges


@kernel
def _number_clusters(edges: Edges, order: Indices, roots: Indices, names: Indices, merges: Floats) -> None:
    count = len(roots)
    for merge, edge in enumerate(order):
        one, other = root_of(roots, edges.ones[edge]), root_of(roots, edges.others[edge])
        low, high = min(names[one], names[other]), max(names[one], names[other])
        size = (merges[low - count, 3] if low >= count else 1) + (
            merges[high - count, 3] if high >= count else 1
        )
        merges[merge, 0], merges[merge, 1] = low, high
        merges[merge, 2], merges[merge, 3] = edges.lengths[edge], size
        unite(roots, one, other)
        names[min(one, other)] = count + merge


@kernel
def _condense(tile: Floats, first_row: int, first_column: int, count: int, condensed: Floats) -> None:
    for row in range(first_row, first_row + len(tile)):
        before = row * count - (row + 1) * (row + 2) // 2
        for column in range(max(row + 1, first_column), first_column + tile.shape[1]):
            condensed[before + column] = tile[row - first_row, column - first_column]
