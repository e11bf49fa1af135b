"""Linkages on a square table of all distances, in O(n²).

Single linkage is Prim's spanning tree. Average, complete and Ward linkage follow a chain from cluster to
nearest cluster until two are each other's, and merge those (Murtagh, 1983). In all four, ties and rounding
fall as in SciPy. A centroid can come nearer by merging, which breaks chains, so that linkage remembers each
cluster's nearest neighbour instead (Müllner's generic algorithm, arXiv:1109.2378).

Columns are slow to write, so a merge writes only its own row. Another row catches up when it is next read.
"""

from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices, unsigned
from voxlearn.algorithms.linkage.spanning_tree import Edges
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks

_LINKAGES = ("average", "complete", "ward", "centroid")
_AVERAGE, _COMPLETE, _WARD, _CENTROID = range(4)
_ALL_BUT_SIGN = 2**63 - 1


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
        chain, length = np.zeros(count, np.intp), 0
        for start, stop in batches:
            length = _follow_chain(clusters, _LINKAGES.index(linkage), merges, start, stop, chain, length)
    return merges


def link_singly(table: Floats) -> Edges:
    """Single linkage's merges, unsorted. The table is only read."""
    merges = Edges.blank(len(table) - 1)
    _grow_tree(table, np.full(len(table), np.inf), np.zeros(len(table)), merges)
    return merges


@kernel
def _grow_tree(table: Floats, gaps: Floats, floors: Floats, merges: Edges) -> None:
    """Add the sample nearest to the tree, again and again. One that is in it has an infinite floor."""
    latest = 0
    for merge in range(len(table) - 1):
        floors[latest] = np.inf
        for other in range(len(table)):
            gaps[other] = max(min(gaps[other], table[latest, other]), floors[other])
        nearest = place_of_least(gaps, len(gaps))
        merges.ones[merge], merges.others[merge], merges.lengths[merge] = latest, nearest, gaps[nearest]
        latest = nearest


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
def place_of_least(values: Floats, count: int) -> int:
    """Where the first `count` values, none negative, are least. NaN counts as more than any number."""
    bits = values.view(np.int64)  # they rank as the values do, and a minimum of integers vectorises
    least, place = _ALL_BUT_SIGN, count
    for index in range(count):
        least = min(least, bits[index] & _ALL_BUT_SIGN)
    for index in range(count):
        place = min(place, index if bits[index] & _ALL_BUT_SIGN == least else count)
    return place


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
