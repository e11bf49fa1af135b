"""One channel as a short list of weighted levels.

A level is an occupied bin that knows the weight, mean, lowest and highest of the values in it. So sums over
whole levels are exact, a level of one value is known to be so, and any other can be opened into finer ones
with one more pass over the samples.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from voxlearn.algorithms.arrays import Flags, Floats, Reals
from voxlearn.algorithms.sampling.samples import Block, Samples, as_samples, extremes
from voxlearn.runtime.jit import kernel

_SORTED_UP_TO = 2**16
_FINER_LEVELS = 2**12
_WEIGHT, _SUM, _LOW, _HIGH = range(4)


@dataclass(frozen=True, eq=False)
class Histogram:
    """Levels in rising order, none of them empty."""

    weights: Floats
    means: Floats
    lows: Floats
    highs: Floats

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def widths(self) -> Floats:
        """0 for a level that holds one value."""
        return self.highs - self.lows

    def as_samples(self) -> Samples:
        """One weighted sample for each level."""
        return Samples(self.means, self.weights)


def histogram(samples: Samples | ArrayLike, bins: int = 2**16) -> Histogram:
    """The occupied ones of `bins` equal bins between the extremes of one channel.

    Each distinct value gets a level of its own if there are at most 65,536 samples, or if they are whole
    numbers that span less than `bins`.
    """
    samples = as_samples(samples)
    if samples.count <= _SORTED_UP_TO:
        return _distinct_levels(*samples.gather())
    ends = np.array(samples.sum_blocks(extremes), np.float64)
    return Histogram(*_levels_within(samples, ends.min(keepdims=True), ends.max(keepdims=True), bins))


def open_levels(samples: Samples, levels: Histogram, chosen: Flags) -> Histogram:
    """Replace the chosen levels, each of more than one value, by finer ones."""
    bins = max(16, _FINER_LEVELS // int(chosen.sum()))
    finer = _levels_within(samples, levels.lows[chosen], levels.highs[chosen], bins)
    kept = np.array([levels.weights, levels.means, levels.lows, levels.highs])[:, ~chosen]
    return Histogram(*np.insert(kept, np.searchsorted(kept[_LOW], finer[_LOW]), finer, axis=1))


@dataclass(frozen=True)
class _Bins:
    table: Floats
    """For each bin: the weight, the weighted sum above its range's start, the lowest and the highest."""

    def __add__(self, other: "_Bins") -> "_Bins":
        for column, merge in enumerate((np.add, np.add, np.minimum, np.maximum)):
            merge(self.table[:, column], other.table[:, column], out=self.table[:, column])
        return self


def _distinct_levels(values: Reals, weights: Floats) -> Histogram:
    levels, level_of = np.unique(values[0, weights > 0].astype(np.float64), return_inverse=True)
    return Histogram(np.bincount(level_of, weights[weights > 0]).astype(np.float64), levels, levels, levels)


def _levels_within(samples: Samples, starts: Floats, ends: Floats, bins: int) -> Floats:
    """The four rows of a histogram with `bins` bins in each of some rising, separate ranges."""
    table = samples.sum_blocks(_fill_bins, starts, ends, bins).table
    occupied = np.flatnonzero(table[:, _WEIGHT])
    weights, sums, lows, highs = table[occupied].T
    return np.array([weights, np.clip(starts[occupied // bins] + sums / weights, lows, highs), lows, highs])


def _fill_bins(block: Block, starts: Floats, ends: Floats, bins: int) -> _Bins:
    table = np.zeros((len(starts) * bins, 4))
    table[:, _LOW], table[:, _HIGH] = np.inf, -np.inf
    scales = (bins - 0.5) / np.where(ends > starts, ends - starts, 1)
    _tally(block.values[0], block.weights, starts, ends, scales, table)
    return _Bins(table)


@kernel(fastmath={"nnan", "nsz"})
def _tally(
    values: Reals, weights: Floats, starts: Floats, ends: Floats, scales: Floats, table: Floats
) -> None:
    bins = len(table) // len(starts)
    for sample in range(len(values)):
        value, weight = np.float64(values[sample]), weights[sample]
        span, remaining = np.uint64(0), np.uint64(len(starts))
        while remaining > 1:  # a binary search with no branch to mispredict
            half = remaining >> np.uint64(1)
            span += half * np.uint64(starts[span + half] <= value)
            remaining -= half
        above = value - starts[span]
        if min(above, ends[span] - value) >= 0 and weight > 0:
            row = np.uint64(np.int64(span) * bins + min(int(above * scales[span]), bins - 1))
            table[row, _WEIGHT] += weight
            table[row, _SUM] += weight * above
            table[row, _LOW] = min(table[row, _LOW], value)
            table[row, _HIGH] = max(table[row, _HIGH], value)
