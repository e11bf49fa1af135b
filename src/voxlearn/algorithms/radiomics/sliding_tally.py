"""First-order features of the ball round every voxel of a mask, by sliding the ball along the rows.

The ball keeps a count of each value and a sorted list of those that it holds. A step costs the ball's
cross-section and its number of distinct values, which for grey levels and most scans is far below its volume.
"""

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.region import strides
from voxlearn.algorithms.radiomics.statistics import STATISTICS, Tally, describe
from voxlearn.algorithms.radiomics.types import Counts, Integers, Numbers
from voxlearn.algorithms.radiomics.windows import Window, span_length
from voxlearn.runtime.jit import kernel

_END = np.uint32(2**32 - 1)  # closes a sorted list


def statistic_map(volume: Floats, spans: Integers, ball: Integers, tag: str) -> Floats:
    """One of STATISTICS at the voxels of `spans`, of the values in `volume` that are not NaN.

    The volume must have a border of the ball's reach and one more voxel.
    """
    # Values are replaced by their ranks among the distinct ones.
    known = ~np.isnan(volume.ravel())
    values, places = np.unique(volume.ravel()[known], return_inverse=True)
    ranks = np.full(volume.size, len(values), np.uint32)
    ranks[known] = places
    counts = np.zeros(len(values) + 1, np.int32)
    counts[-1] = 2**30  # NaN has the last rank, which must never seem new
    window, room = Window.of(ball @ strides(volume.shape)), 2 * len(ball) + 1
    lists, tally = np.empty((3, room), np.uint32), Tally(np.empty(room), np.empty(room, np.int64))
    result = np.empty(span_length(spans))
    _slide(ranks, spans, window, values, STATISTICS.index(tag), counts, lists, tally, result)
    return result


@kernel
def _slide(
    ranks: Numbers,
    spans: Integers,
    window: Window,
    values: Floats,
    statistic: int,
    counts: Counts,
    lists: Numbers,
    tally: Tally,
    result: Floats,
) -> None:
    held, merged, added = lists[0], lists[1], lists[2]
    done = 0
    for span in range(len(spans)):
        start, size = spans[span, 0], np.uint64(0)
        for voxel in range(start, spans[span, 1]):
            gain = _enter(ranks, voxel, window.members if voxel == start else window.entering, counts, added)
            for offset in window.leaving[: len(window.leaving) * (voxel > start)]:
                counts[ranks[np.uint64(voxel + offset)]] -= 1

            # Merge the new ranks into the list, and drop those whose count has fallen to 0.
            held[size], length = _END, np.int64(size) + gain
            old = new = size = np.uint64(0)
            for _ in range(length):
                enters = np.uint64(added[new] < held[old])
                merged[size] = rank = added[new] if enters else held[old]
                tally.values[size], tally.counts[size] = values[rank], counts[rank]
                new, old = new + enters, old + np.uint64(1) - enters
                size += np.uint64(counts[rank] > 0)
            held, merged = merged, held
            result[done] = describe(tally.values[:size], tally.counts[:size])[statistic]
            done += 1
        for rank in held[:size]:
            counts[rank] = 0


@kernel(inline=True)
def _enter(ranks: Numbers, voxel: int, offsets: Integers, counts: Counts, added: Numbers) -> int:
    """Count the voxels at `offsets`, list in order the ranks that are new, and return how many are."""
    gain, added[0] = 0, _END
    for offset in offsets:
        rank = ranks[np.uint64(voxel + offset)]
        counts[rank] += 1
        if counts[rank] == 1:
            gain += 1
            added[gain], below = _END, np.uint32(0)
            for place in range(gain):  # an insertion without branches
                here = added[place]
                added[place], below = max(below, min(here, rank)), here
    return gain
