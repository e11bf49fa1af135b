"""Average, complete and Ward linkage on a square table, by chains of nearest neighbours, in O(n²).

The chain goes from cluster to nearest cluster until two are each other's, and merges those (Murtagh, 1983).
Ties and rounding fall as in SciPy. Columns are slow to write, so a merge writes only its own row, and
another row catches up when the chain visits it.
"""

from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.pairwise.kdtree import Floats, Indices
from voxlearn.algorithms.pairwise.spanning import Edges
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks

CHAINED = ("average", "complete", "ward")
_AVERAGE, _COMPLETE, _WARD = range(3)
_ALL_BUT_SIGN = 2**63 - 1


class _Clusters(NamedTuple):
    """One row for each cluster. A merged pair lives on in the later of its rows."""

    table: Floats
    sizes: Floats  # 0 once merged away
    known: Indices  # how many merges each row has caught up with
    made_by: Indices  # the merge that made each living cluster, else -1


def follow_chains(table: Floats, sizes: Floats, linkage: str) -> Edges:
    """All merges, unsorted, of clusters with these linkages and sizes. Uses up both arrays."""
    count = len(sizes)
    np.fill_diagonal(table, np.inf)
    clusters = _Clusters(table, sizes, np.zeros(count, np.intp), np.full(count, -1))
    merges, chain, length = Edges.blank(count - 1), np.zeros(count, np.intp), 0
    for start, stop in track(blocks(count - 1, 1024), "Merging clusters"):
        length = _merge_pairs(clusters, CHAINED.index(linkage), merges, start, stop, chain, length)
    return merges


@kernel
def _merge_pairs(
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
        gone, kept = min(chain[length], chain[length + 1]), max(chain[length], chain[length + 1])
        height = _current_row(clusters, chain[length], merges, merge)[chain[length + 1]]
        _combine_rows(clusters, linkage, gone, kept, height)
        merges.ones[merge], merges.others[merge], merges.lengths[merge] = gone, kept, height
        clusters.known[kept], clusters.made_by[kept], clusters.made_by[gone] = merge + 1, merge, -1
    return length


@kernel(inline=True)
def _current_row(clusters: _Clusters, cluster: int, merges: Edges, done: int) -> Floats:
    row = clusters.table[cluster]
    for merge in range(clusters.known[cluster], done):
        kept = merges.others[merge]
        row[merges.ones[merge]] = np.inf
        if clusters.made_by[kept] == merge:
            row[kept] = clusters.table[kept, cluster]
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
def _combine_rows(clusters: _Clusters, linkage: int, gone: int, kept: int, height: float) -> None:
    """Lance and Williams's update."""
    sizes, gone_row, row = clusters.sizes, clusters.table[gone], clusters.table[kept]
    gone_size, kept_size = sizes[gone], sizes[kept]
    if linkage == _AVERAGE:
        for other in range(len(row)):
            row[other] = (gone_size * gone_row[other] + kept_size * row[other]) / (gone_size + kept_size)
    elif linkage == _COMPLETE:
        for other in range(len(row)):
            row[other] = max(gone_row[other], row[other])
    else:
        for other in range(len(row)):
            size, share = sizes[other], 1 / (gone_size + kept_size + sizes[other])
            square = (size + gone_size) * share * gone_row[other] * gone_row[other]
            square += (size + kept_size) * share * row[other] * row[other]
            row[other] = np.sqrt(square - size * share * height * height)
    sizes[gone], sizes[kept] = 0, gone_size + kept_size
