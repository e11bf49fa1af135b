"""The best cuts of one channel into classes: k-means in one dimension, and Otsu's thresholds.

Both minimise the sum of squares within classes. Dynamic programming over a histogram finds the optimum;
as the best last cut never moves left when the range grows, each class costs L log L for L levels by divide
and conquer (Grønlund et al., "Fast exact k-means, k-medians and Bregman divergence clustering in 1D", 2017).
Levels that hold several values are then opened wherever that could matter, and the search is repeated.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.arrays import Flags, Floats, Indices
from voxlearn.algorithms.sampling.histogram import Histogram, histogram, open_levels
from voxlearn.algorithms.sampling.samples import Samples, as_samples
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.memory import require_memory

_NEGLIGIBLE = 1e-6  # of the sum of squares

_SMALLEST_CLASS = 1e-4
_HALF_GAUSSIAN = (2 / (np.pi - 2)) ** 0.5  # its mean, in its standard deviations


@dataclass(frozen=True, eq=False)
class Partition:
    """Classes of neighbouring levels. Class c has the levels from `bounds[c]` up to `bounds[c + 1]`."""

    levels: Histogram
    bounds: Indices

    @property
    def weights(self) -> Floats:
        return np.add.reduceat(self.levels.weights, self.bounds[:-1])

    @property
    def means(self) -> Floats:
        firsts = self.levels.means[self.bounds[:-1]]
        above = self.levels.means - np.repeat(firsts, np.diff(self.bounds))
        return firsts + np.add.reduceat(self.levels.weights * above, self.bounds[:-1]) / self.weights

    @property
    def thresholds(self) -> Floats:
        """The highest value of each class but the last: a class holds the values up to its threshold."""
        return self.levels.highs[self.bounds[1:-1] - 1]

    @property
    def inertia(self) -> float:
        """The sum of squares within classes, without what lies within levels."""
        gaps = self.levels.means - np.repeat(self.means, np.diff(self.bounds))
        return float((self.levels.weights * gaps**2).sum())


def optimal_partition(samples: Samples | ArrayLike, classes: int, *, bins: int = 2**16) -> Partition:
    """Cut one channel into the classes with the least sum of squares.

    Exact where `histogram` gives each value a level. Otherwise it is the best of all cuts between levels,
    with the levels next to each cut opened down to single values or until nothing more is gained.
    """
    samples = as_samples(samples)
    samples.require_distinct(classes)
    levels = histogram(samples, bins)
    while len(levels) < classes:
        levels = open_levels(samples, levels, levels.widths > 0)
    best = partition_levels(levels, classes)
    while (chosen := _too_coarse(best) | _beside_cuts(best)).any():
        previous, best = best, partition_levels(open_levels(samples, best.levels, chosen), classes)
        moved = np.abs(best.means - previous.means)
        if (best.weights * moved**2).sum() <= _NEGLIGIBLE**2 * best.inertia and not _too_coarse(best).any():
            break
    return best


def partition_levels(levels: Histogram, classes: int) -> Partition:
    """The best classes of whole levels, of which there must be at least `classes`."""
    count = len(levels)
    require_memory(4 * classes * count, purpose=f"Cutting into {classes:,} classes", instead="Ask for fewer.")
    sums = _running_sums(levels)
    costs = np.full(count + 1, np.inf)
    costs[0] = 0
    last_cuts = np.zeros((classes + 1, count + 1), np.int32)
    for done in range(classes):
        first_end = count if done == classes - 1 else done + 1
        previous, costs = costs, np.full(count + 1, np.inf)
        limits = done, count - 1 if done else 0, first_end
        _add_class(sums, previous, last_cuts[done], *limits, costs, last_cuts[done + 1])
    bounds = [count]
    for cuts in last_cuts[:0:-1]:
        bounds.append(cuts[bounds[-1]])
    return Partition(levels, np.array(bounds[::-1], np.intp))


def _too_coarse(partition: Partition) -> Flags:
    """Levels that could hide a noticeable sum of squares, as when an outlier has stretched the bins."""
    return partition.levels.weights * partition.levels.widths**2 / 4 > _NEGLIGIBLE * partition.inertia


def _beside_cuts(partition: Partition) -> Flags:
    near = np.zeros(len(partition.levels), bool)
    near[np.clip(partition.bounds[1:-1, None] + np.arange(-2, 2), 0, len(near) - 1)] = True
    return near & (partition.levels.widths > 0)


def _running_sums(levels: Histogram) -> Floats:
    """Weight, sum and sum of squares up to each level, run outwards from the median.

    That way a far outlier never enters, and so never rounds off, the sums of the other levels.
    """
    middle = np.searchsorted(np.cumsum(levels.weights), levels.weights.sum() / 2)
    gaps = levels.means - levels.means[middle]
    sums, term = np.zeros((3, len(levels) + 1)), levels.weights
    for row in sums:
        np.cumsum(term[middle:], out=row[middle + 1 :])
        np.cumsum(-term[:middle][::-1], out=row[:middle][::-1])
        term = term * gaps
    return sums


def minimum_error_threshold(levels: Histogram) -> float | None:
    """The highest value of the lower class, or None if the histogram shows no two classes.

    Kittler and Illingworth (Pattern Recognition 19(1), 1986) score each cut by how well two Gaussians, each
    with its own weight and variance, explain its two sides. Unlike Otsu's, the cut is not drawn towards the
    larger or wider class.
    """
    weights = levels.weights / levels.weights.sum()
    values = levels.means - levels.means[np.searchsorted(np.cumsum(weights), 0.5)]
    # A level stands for the values round it, which also keeps a spike's variance above 0.
    rounding = np.median(np.diff(values)) ** 2 / 12
    below, below_cost = _side(weights, values, rounding)
    above, above_cost = _side(weights[::-1], values[::-1], rounding)
    costs = below_cost[:-1] + above_cost[-2::-1]
    allowed = np.flatnonzero(np.minimum(below[:-1], above[-2::-1]) >= _SMALLEST_CLASS)
    if not len(allowed):
        return None
    best = allowed[costs[allowed].argmin()]
    at_an_end = best in allowed[[0, -1]] and min(below[best], 1 - below[best]) < 0.01
    if at_an_end or costs[best] >= below_cost[-1]:
        return None
    return float(levels.highs[best])


def without_glow(levels: Histogram, cut: float) -> float:
    """A minimum-error `cut`, raised if it has taken the glow round bright objects for the objects.

    Values then crowd against the cut more than even half a Gaussian would. The edge of a blurred object lies
    at half its height, so the cut moves midway between the classes' means.
    """
    above = levels.highs > cut
    low, high = (np.average(levels.means[side], weights=levels.weights[side]) for side in (~above, above))
    deviation = np.sqrt(np.average((levels.means[above] - high) ** 2, weights=levels.weights[above]))
    if high - cut >= _HALF_GAUSSIAN * deviation:
        return cut
    return max(cut, float(low + high) / 2)


def _side(weights: Floats, values: Floats, rounding: float) -> tuple[Floats, Floats]:
    """For the levels up to each one: their share, and their part of the criterion."""
    share, total, squares = np.cumsum([weights, weights * values, weights * values**2], axis=1)
    variance = np.maximum(squares / share - (total / share) ** 2, 0) + rounding
    return share, share * (np.log(variance) - 2 * np.log(share))


@kernel
def _add_class(
    sums: Floats,
    previous: Floats,
    previous_cuts: NDArray[np.int32],
    first_cut: int,
    last_cut: int,
    first_end: int,
    costs: Floats,
    cuts: NDArray[np.int32],
) -> None:
    """For each end from `first_end` on, the best start of one more class, and the cost with it.

    Ends are visited in ever finer strides, so the two that bracket each one's search are already solved.
    Nor does one more class ever move the last cut to the left.
    """
    ends = len(costs) - first_end
    stride = 1
    while 2 * stride <= ends:
        stride *= 2
    while stride:
        for end in range(first_end + stride - 1, len(costs), 2 * stride):
            low = cuts[end - stride] if end - stride >= first_end else first_cut
            high = cuts[end + stride] if end + stride < len(costs) else last_cut
            high = min(high, end - 1)
            low = min(max(low, previous_cuts[end]), high)
            least, best = np.inf, low
            for cut in range(np.uint64(low), np.uint64(high + 1)):
                weight, total = sums[0, end] - sums[0, cut], sums[1, end] - sums[1, cut]
                within = sums[2, end] - sums[2, cut] - total * total / weight
                cost = previous[cut] + (within if np.int64(cut) + 1 < end and within > 0 else 0.0)
                if cost < least:
                    least, best = cost, np.int64(cut)
            costs[end], cuts[end] = least, best
        stride //= 2
