"""Hierarchical clustering as SciPy's linkage matrix, and cuts through it.

Clusters merge on a k-d tree, or on a table of all distances where that is small or the tree would not help.
Average and complete linkage always finish on a table of their last clusters, since comparing large clusters
sample by sample more than once would cost more.
"""

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.disjoint import flatten, root_of, unite, unite_pairs
from voxlearn.algorithms.linkage.linkage_table import link_singly, link_table
from voxlearn.algorithms.linkage.linkage_tree import agglomerate
from voxlearn.algorithms.linkage.spanning_tree import Edges, spanning_edges
from voxlearn.algorithms.pairwise.cluster_sums import group_linkages
from voxlearn.algorithms.pairwise.distances import (
    EUCLIDEAN,
    Space,
    Vectors,
    all_distances,
    distances_to_read,
    is_at_hand,
)
from voxlearn.algorithms.pairwise.kdtree import TREE_DIMENSIONS
from voxlearn.algorithms.pairwise.neighbours import wants_tree
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.jit import kernel

LINKAGES = ("single", "complete", "average", "centroid", "ward")
GEOMETRIC = ("centroid", "ward")
"""The linkages that are defined by centroids, and so assume Euclidean distances."""

_TIES_AS_IN_SCIPY = 300  # up to so many samples, tied distances give the tree that SciPy gives
_LAST_CLUSTERS = 1024
_SMALL_TABLE = 4096  # 134 MB
_LARGEST_OPTIONAL_TABLE = 20_000
_MANY_FEATURES = 64
_SMALLER = f"Reduce the samples to {TREE_DIMENSIONS} features or fewer, as by PCA, or use single linkage."


def link(space: Space, linkage: str) -> Floats:
    """One row per merge: the two clusters, their linkage, and the size of the result."""
    check_choice("linkage", linkage, LINKAGES)
    if len(space) == 1:
        return np.empty((0, 4))
    if linkage == "centroid" and len(space) <= _TIES_AS_IN_SCIPY:
        from scipy.cluster import hierarchy

        return hierarchy.linkage(all_distances(space)[np.triu_indices(len(space), 1)], linkage)
    if linkage == "single":
        edges = link_singly(distances_to_read(space)) if _spans_on_table(space) else spanning_edges(space)
    elif isinstance(space, Vectors) and _merges_on_tree(space, linkage):
        edges = agglomerate(space, linkage) if linkage in GEOMETRIC else _link_by_pairs(space, linkage)
    else:
        edges = link_table(all_distances(space, instead=_SMALLER), np.ones(len(space)), linkage)
    return _linkage_matrix(edges, sort=linkage != "centroid")


def cut(merges: Floats, clusters: int) -> Indices:
    """Labels for exactly `clusters` clusters, numbered in order of appearance, whatever ties there are."""
    samples = len(merges) + 1
    done = samples - clusters
    tops = np.arange(samples + done)  # each node's parent, and then its highest ancestor below the cut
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


def _spans_on_table(space: Space) -> bool:
    return is_at_hand(space) or len(space) <= (_TIES_AS_IN_SCIPY if wants_tree(space) else _SMALL_TABLE)


def _merges_on_tree(space: Vectors, linkage: str) -> bool:
    """Whether the tree is quicker than a table, as measured, or spares a large one."""
    count, features = space.rows.shape
    if linkage not in GEOMETRIC:
        return space.suits_tree and count > _SMALL_TABLE
    if space.kind != EUCLIDEAN:
        return False
    if features > _MANY_FEATURES:
        return count > _LARGEST_OPTIONAL_TABLE
    return count > (600 if features <= 4 else 1200 if features <= 8 else _SMALL_TABLE)


def _link_by_pairs(space: Vectors, linkage: str) -> Edges:
    """Average or complete linkage: on the tree, then on a table of the last clusters."""
    early = agglomerate(space, linkage, _LAST_CLUSTERS)
    roots = np.arange(len(space))
    unite_pairs(roots, early.ones, early.others)
    flatten(roots)
    members, groups, sizes = np.unique(roots, return_inverse=True, return_counts=True)
    table = group_linkages(space, groups, longest=linkage == "complete")
    late = link_table(table, sizes.astype(np.float64), linkage)
    return early.plus(Edges(members[late.ones], members[late.others], late.lengths))


def _linkage_matrix(edges: Edges, *, sort: bool) -> Floats:
    count = len(edges.lengths) + 1
    order = np.argsort(edges.lengths, kind="stable") if sort else np.arange(count - 1)
    merges = np.empty((count - 1, 4))
    _number_clusters(edges, order, np.arange(count), np.arange(count), merges)
    return merges


@kernel
def _number_clusters(edges: Edges, order: Indices, roots: Indices, names: Indices, merges: Floats) -> None:
    """Name the clusters as SciPy does: a sample by its number, and the result of merge i by n + i."""
    count = len(roots)
    for merge, edge in enumerate(order):
        one, other = root_of(roots, edges.ones[edge]), root_of(roots, edges.others[edge])
        low, high = min(names[one], names[other]), max(names[one], names[other])
        size = merges[low - count, 3] if low >= count else 1
        size += merges[high - count, 3] if high >= count else 1
        merges[merge, 0], merges[merge, 1] = low, high
        merges[merge, 2], merges[merge, 3] = edges.lengths[edge], size
        unite(roots, one, other)
        names[min(one, other)] = count + merge
