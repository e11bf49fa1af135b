"""Hierarchical clustering as SciPy's linkage matrix, and cuts through it.

Few samples go to SciPy. More merge on a k-d tree, or on a table of all distances where that is small or the
tree would not help. Average and complete linkage always finish on a table of their last clusters, since
comparing large clusters sample by sample more than once would cost more.

On a table, in O(n²), average, complete and Ward linkage follow a chain from cluster to nearest cluster until
two are each other's, and merge those (Murtagh, 1983); ties and rounding fall as in SciPy. A centroid can come
nearer by merging, which breaks chains, so that linkage remembers each cluster's nearest neighbour instead
(Müllner's generic algorithm, arXiv:1109.2378). Columns are slow to write, so a merge writes only its own row,
and another row catches up when it is next read. That makes the table two to five times as fast as SciPy's.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from voxlearn.algorithms.arrays import Floats, Indices, unsigned
from voxlearn.algorithms.disjoint import flatten, root_of, unite, unite_pairs
from voxlearn.algorithms.linkage.linkage_tree import agglomerate
from voxlearn.algorithms.linkage.spanning_tree import Edges, spanning_edges
from voxlearn.algorithms.pairwise.cluster_sums import group_linkages
from voxlearn.algorithms.pairwise.distances import EUCLIDEAN, Space, Vectors, all_distances, distances_to_read
from voxlearn.algorithms.pairwise.kdtree import TREE_DIMENSIONS
from voxlearn.algorithms.pairwise.neighbours import wants_tree
from voxlearn.algorithms.simd import place_of_least
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks

LINKAGES = ("single", "complete", "average", "centroid", "ward")
GEOMETRIC = ("centroid", "ward")
"""The linkages that are defined by centroids, and so assume Euclidean distances."""

_TIES_AS_IN_SCIPY = 300  # up to so many samples, tied distances give the tree that SciPy gives
_LAST_CLUSTERS = 1024
_SMALL_TABLE = 4096  # 134 MB
_LARGEST_OPTIONAL_TABLE = 20_000
_MANY_FEATURES = 64
_SMALLER = f"Reduce the samples to {TREE_DIMENSIONS} features or fewer, as by PCA, or use single linkage."

_TABLE_LINKAGES = ("average", "complete", "ward", "centroid")
_AVERAGE, _COMPLETE, _WARD, _CENTROID = range(4)


def link(space: Space, linkage: str) -> Floats:
    """One row per merge: the two clusters, their linkage, and the size of the result."""
    check_choice("linkage", linkage, LINKAGES)
    if len(space) == 1:
        return np.empty((0, 4))
    on_matrix = linkage == "single" and not wants_tree(space) and len(space) <= _SMALL_TABLE
    if on_matrix or len(space) <= _TIES_AS_IN_SCIPY:
        return hierarchy.linkage(squareform(distances_to_read(space), checks=False), linkage)
    if linkage == "single":
        edges = spanning_edges(space)
    elif isinstance(space, Vectors) and _merges_on_tree(space, linkage):
        link_on_tree = agglomerate if linkage in GEOMETRIC else _link_by_pairs
        edges = link_on_tree(space, linkage)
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


def _merges_on_tree(space: Vectors, linkage: str) -> bool:
    """Whether the tree is quicker than a table, as measured, or spares a large one."""
    count, features = space.rows.shape
    if linkage not in GEOMETRIC:
        return space.suits_tree and count > _SMALL_TABLE
    if space.kind != EUCLIDEAN:
        return False
    if features > _MANY_FEATURES:
        return count > _LARGEST_OPTIONAL_TABLE
    return features <= 4 or count > _SMALL_TABLE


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


class _Clusters(NamedTuple):
    """One row for each cluster. A merged pair lives on in the later of its rows."""

    table: Floats
    sizes: Floats  # 0 once merged away
    known: Indices  # how many merges each row has caught up with
    made_by: Indices  # the merge that made each living cluster, else -1


def link_table(table: Floats, sizes: Floats, linkage: str) -> Edges:
    """All merges of clusters with these linkages and sizes. Both arrays are overwritten.

    Only centroid linkage gives the merges in order.
    """
    count = len(sizes)
    np.fill_diagonal(table, np.inf)
    clusters = _Clusters(table, sizes, np.zeros(count, np.intp), np.full(count, -1))
    merges, batches = Edges.blank(count - 1), track(blocks(count - 1, 1024), "Merging clusters")
    if linkage == "centroid":
        partners, partner_sizes, links = np.zeros(count, np.intp), np.full(count, -1.0), np.zeros(count)
        for start, stop in batches:
            _merge_closest(clusters, merges, start, stop, partners, partner_sizes, links)
    else:
        code = _TABLE_LINKAGES.index(linkage)
        chain, length = np.zeros(count, np.intp), 0
        for start, stop in batches:
            length = _follow_chain(clusters, code, merges, start, stop, chain, length)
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


@kernel
def _merge_closest(
    clusters: _Clusters,
    merges: Edges,
    start: int,
    stop: int,
    partners: Indices,
    partner_sizes: Floats,
    links: Floats,
) -> None:
    """Make the merges start:stop. A cluster looks for a partner again if that has changed its size."""
    merge = start
    while merge < stop:
        one = place_of_least(links, len(links))
        other = partners[one]
        if clusters.sizes[other] == partner_sizes[one]:
            _current_row(clusters, one, merges, merge)
            _current_row(clusters, other, merges, merge)
            height, links[min(one, other)] = links[one], np.inf
            _merge(clusters, _CENTROID, merges, merge, one, other, height)
            one, merge = max(one, other), merge + 1
        row = _current_row(clusters, one, merges, merge)
        nearest = place_of_least(row, len(row))
        partners[one], partner_sizes[one], links[one] = nearest, clusters.sizes[nearest], row[nearest]


@kernel
def _follow_chain(
    clusters: _Clusters, linkage: int, merges: Edges, start: int, stop: int, chain: Indices, length: int
) -> int:
    """Make the merges start:stop, and return the length of the chain that is left."""
    for merge in range(start, stop):
        if not length:
            chain[0], length = 0, 1
            while not clusters.sizes[chain[0]]:
                chain[0] += 1
        while True:
            row = _current_row(clusters, chain[length - 1], merges, merge)
            nearest = place_of_least(row, len(row))
            if length > 1 and row[chain[length - 2]] <= row[nearest]:
                break
            chain[length] = nearest
            length += 1
        length -= 2
        one, other = chain[length], chain[length + 1]
        height = _current_row(clusters, one, merges, merge)[other]
        _merge(clusters, linkage, merges, merge, one, other, height)
    return length


@kernel(inline=True)
def _current_row(clusters: _Clusters, cluster: int, merges: Edges, done: int) -> Floats:
    """A cluster's row, brought up to date with the first `done` merges."""
    row = clusters.table[cluster]
    for merge in range(clusters.known[cluster], done):
        kept = unsigned(merges.others[merge])
        row[unsigned(merges.ones[merge])] = np.inf
        if clusters.made_by[kept] == merge:
            row[kept] = clusters.table[kept, unsigned(cluster)]
    clusters.known[cluster] = done
    return row


@kernel(inline=True)
def _merge(
    clusters: _Clusters, linkage: int, merges: Edges, merge: int, one: int, other: int, height: float
) -> None:
    """Record a merge, and combine its two current rows by Lance and Williams's formula."""
    gone, kept = min(one, other), max(one, other)
    merges.ones[merge], merges.others[merge], merges.lengths[merge] = gone, kept, height
    clusters.known[kept], clusters.made_by[kept], clusters.made_by[gone] = merge + 1, merge, -1
    sizes, gone_row, row = clusters.sizes, clusters.table[gone], clusters.table[kept]
    gone_size, kept_size = sizes[gone], sizes[kept]
    both = gone_size + kept_size
    if linkage == _AVERAGE:
        for third in range(len(row)):
            row[third] = (gone_size * gone_row[third] + kept_size * row[third]) / both
    elif linkage == _COMPLETE:
        for third in range(len(row)):
            row[third] = max(gone_row[third], row[third])
    elif linkage == _CENTROID:
        inner = gone_size * kept_size * height * height / both
        for third in range(len(row)):
            square = gone_size * gone_row[third] * gone_row[third] + kept_size * row[third] * row[third]
            row[third] = np.sqrt((square - inner) / both)
    else:
        for third in range(len(row)):
            size, share = sizes[third], 1 / (both + sizes[third])
            square = (size + gone_size) * share * gone_row[third] * gone_row[third]
            square += (size + kept_size) * share * row[third] * row[third]
            row[third] = np.sqrt(square - size * share * height * height)
    sizes[gone], sizes[kept] = 0, both
