"""For each cluster of k-means, the two centres that would best replace it.

A cluster is cut across its longest axis, which a few power iterations find, at the best of some even steps.
"""

from dataclasses import dataclass

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.sampling.nearest import nearest_centres
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.runtime.jit import kernel

_JUDGED_VALUES = 2**14  # a cluster with more is judged by a part of its samples,
_JUDGED_SAMPLES = 256  # but by about this many at least
_POWER_ITERATIONS = 4
_STEPS = 64


@dataclass(frozen=True, eq=False)
class Splits:
    """Clusters by halves by channels, and the squared error that each split saves for a unit of weight."""

    halves: Floats
    savings: Floats


def best_splits(samples: Samples, centres: Floats) -> Splits:
    """A cluster whose samples are all equal saves nothing, and both of its halves are its centre."""
    count, channels = centres.shape
    labels = np.where(samples.weights > 0, nearest_centres(samples, centres), count)
    by_cluster = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
    ends = np.bincount(labels, minlength=count).cumsum()[:count].tolist()
    most = max(_JUDGED_VALUES // channels, _JUDGED_SAMPLES)
    splits = Splits(np.repeat(centres[:, None], 2, axis=1), np.zeros(count))
    for label, (start, stop) in enumerate(zip([0, *ends], ends, strict=False)):
        members = by_cluster[start : stop : 1 + (stop - start) // most]
        if len(members) > 1:
            rows, weights = samples.take(members), samples.weights[members]
            shares, along, scratch = weights / weights.sum(), np.zeros(len(rows)), np.zeros((2, channels))
            if _project_on_longest_axis(rows, shares, scratch, along):
                bins = np.zeros((_STEPS, 2))
                splits.savings[label] = _cut(rows, shares, scratch[0], along, bins, splits.halves[label])
    return splits


@kernel(fastmath={"reassoc", "contract"})
def _project_on_longest_axis(rows: Floats, shares: Floats, scratch: Floats, along: Floats) -> bool:
    """Centre the rows, leave their mean in `scratch[0]`, and fill `along`. False if they are all equal."""
    count, channels = rows.shape
    mean, axis = scratch[0], scratch[1]
    for row in range(count):
        for channel in range(channels):
            mean[channel] += shares[row] * (rows[row, channel] - rows[0, channel])
    for channel in range(channels):
        mean[channel] += rows[0, channel]
    furthest, reach = 0, 0.0
    for row in range(count):
        square = 0.0
        for channel in range(channels):
            rows[row, channel] -= mean[channel]
            square += rows[row, channel] * rows[row, channel]
        if square > reach:
            furthest, reach = row, square
    if reach == 0:
        return False
    along[furthest] = reach
    for _ in range(1 + _POWER_ITERATIONS):
        for channel in range(channels):
            axis[channel] = 0
        for row in range(count):
            pull = shares[row] * along[row] / reach
            for channel in range(channels):
                axis[channel] += pull * rows[row, channel]
        for row in range(count):
            place = 0.0
            for channel in range(channels):
                place += rows[row, channel] * axis[channel]
            along[row] = place
    return True


@kernel
def _cut(rows: Floats, shares: Floats, mean: Floats, along: Floats, bins: Floats, halves: Floats) -> float:
    """Write the means on both sides of the best cut into `halves`, and return what the cut saves."""
    low = high = 0.0
    for row in range(len(rows)):
        low, high = min(low, along[row]), max(high, along[row])
    if not low < 0 < high:
        return 0.0
    for row in range(len(rows)):
        place = along[row] / (high - low)
        along[row] = step = min(int((place - low / (high - low)) * _STEPS), _STEPS - 1)
        bins[step, 0] += shares[row]
        bins[step, 1] += shares[row] * place
    below = moment = best = lower_share = 0.0
    last_step = 0
    for step in range(_STEPS - 1):
        below, moment = below + bins[step, 0], moment + bins[step, 1]
        between = moment * moment / (below * (1 - below))
        if 0 < below < 1 and between > best:
            best, last_step, lower_share = between, step, below
    if best == 0:
        return 0.0
    for channel in range(len(mean)):
        halves[0, channel] = halves[1, channel] = 0
    for row in range(len(rows)):
        upper = int(along[row] > last_step)
        share = shares[row] / (1 - lower_share if upper else lower_share)
        for channel in range(len(mean)):
            halves[upper, channel] += share * rows[row, channel]
    gap = 0.0
    for channel in range(len(mean)):
        gap += (halves[1, channel] - halves[0, channel]) ** 2
        halves[0, channel] += mean[channel]
        halves[1, channel] += mean[channel]
    return lower_share * (1 - lower_share) * gap
