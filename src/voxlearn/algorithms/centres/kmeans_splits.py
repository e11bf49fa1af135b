"""For each cluster of k-means, the two centres that would best replace it.

A cluster is cut across its longest axis, which a few power iterations find, at the best of some even steps.
"""

from dataclasses import dataclass

import numpy as np

from voxlearn.algorithms.centres.nearest import nearest_centres
from voxlearn.algorithms.centres.samples import Doubles, Samples
from voxlearn.runtime.jit import kernel

_JUDGED_VALUES = 2**14  # a cluster with more is judged by a part of its samples,
_JUDGED_SAMPLES = 256  # but by about this many at least
_POWER_ITERATIONS = 4
_STEPS = 64


@dataclass(frozen=True, eq=False)
class Splits:
    """Clusters by halves by channels, and the squared error that each split saves for a unit of weight."""

    halves: Doubles
    savings: Doubles


def best_splits(samples: Samples, centres: Doubles) -> Splits:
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
            along, axes = np.empty(len(rows)), np.zeros((2, channels))
            if _project_on_longest_axis(rows, weights, axes, along):
                sums = np.zeros((_STEPS, 2))
                splits.savings[label] = _cut(rows, weights, along, sums, splits.halves[label])
    return splits


@kernel(fastmath={"reassoc", "contract"})
def _project_on_longest_axis(rows: Doubles, weights: Doubles, axes: Doubles, along: Doubles) -> bool:
    """Fill `along` with each row's place, measured from their mean. False if the rows are all equal."""
    count, channels = rows.shape
    mean, axis = axes[0], axes[1]
    total = 0.0
    for row in range(count):
        total += weights[row]
        for channel in range(channels):
            mean[channel] += weights[row] * (rows[row, channel] - rows[0, channel])
    for channel in range(channels):
        mean[channel] = rows[0, channel] + mean[channel] / total
    furthest, reach = 0, 0.0
    for row in range(count):
        square = 0.0
        for channel in range(channels):
            square += (rows[row, channel] - mean[channel]) ** 2
        if square > reach:
            furthest, reach = row, square
        along[row] = 0
    if reach == 0:
        return False
    along[furthest] = reach
    for _ in range(1 + _POWER_ITERATIONS):
        for channel in range(channels):
            axis[channel] = 0
        for row in range(count):
            pull = weights[row] / total * along[row] / reach
            for channel in range(channels):
                axis[channel] += pull * (rows[row, channel] - mean[channel])
        for row in range(count):
            place = 0.0
            for channel in range(channels):
                place += (rows[row, channel] - mean[channel]) * axis[channel]
            along[row] = place
    return True


@kernel
def _cut(rows: Doubles, weights: Doubles, along: Doubles, sums: Doubles, halves: Doubles) -> float:
    """Write the means on both sides of the best cut into `halves`, and return what the cut saves."""
    low = high = total = 0.0
    for row in range(len(rows)):
        low, high, total = min(low, along[row]), max(high, along[row]), total + weights[row]
    if not low < 0 < high:
        return 0.0
    for row in range(len(rows)):
        place = along[row] / (high - low)
        along[row] = step = min(max(int((place - low / (high - low)) * _STEPS), 0), _STEPS - 1)
        sums[step, 0] += weights[row] / total
        sums[step, 1] += weights[row] / total * place
    below = moment = best = lower = 0.0
    last = 0
    for step in range(_STEPS - 1):
        below, moment = below + sums[step, 0], moment + sums[step, 1]
        if 0 < below < 1 and moment**2 / (below * (1 - below)) > best:
            best, last, lower = moment**2 / (below * (1 - below)), step, below
    if best == 0:
        return 0.0
    for channel in range(rows.shape[1]):
        halves[0, channel] = halves[1, channel] = 0
    for row in range(len(rows)):
        side = int(along[row] > last)
        share = weights[row] / total / (1 - lower if side else lower)
        for channel in range(rows.shape[1]):
            halves[side, channel] += share * (rows[row, channel] - rows[0, channel])
    gap = 0.0
    for channel in range(rows.shape[1]):
        gap += (halves[1, channel] - halves[0, channel]) ** 2
        halves[0, channel] += rows[0, channel]
        halves[1, channel] += rows[0, channel]
    return lower * (1 - lower) * gap
