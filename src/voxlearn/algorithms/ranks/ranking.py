"""How well scores rank positives above negatives. Ties count half.

`SortedScores` sorts each class's values without tracking where they came from, which is several times
faster than an argsort and suits millions of voxels. `Ranking` keeps the rows, for weights, DeLong's
placements and resampling. Both take O(n log n) time and O(n) memory.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks, map_threads

_BLOCK = 2**18
_RESAMPLES_AT_ONCE = 256


class Tally(NamedTuple):
    """The positives and negatives at or above each threshold, from infinity down to the lowest score."""

    thresholds: Floats
    true_positives: Floats
    false_positives: Floats

    @property
    def sensitivity(self) -> Floats:
        return _share(self.true_positives, self.true_positives[-1])

    @property
    def false_positive_rate(self) -> Floats:
        return _share(self.false_positives, self.false_positives[-1])

    @property
    def precision(self) -> Floats:
        """1 where nothing is called positive, as the curve is drawn."""
        called = self.true_positives + self.false_positives
        return np.where(called > 0, _share(self.true_positives, called), 1)

    def roc_area(self) -> float:
        return float(np.trapezoid(self.sensitivity, self.false_positive_rate))

    def average_precision(self) -> float:
        return float(np.sum(np.diff(self.sensitivity) * self.precision[1:]))


@dataclass(frozen=True, eq=False)
class SortedScores:
    """Each class's scores, rising."""

    positives: NDArray[Any]
    negatives: NDArray[Any]

    @classmethod
    def of(cls, positive: NDArray[np.bool_], scores: NDArray[np.floating[Any]]) -> "SortedScores":
        counts = map_blocks(lambda a, b: np.count_nonzero(positive[a:b]), len(scores), _BLOCK)
        before = np.cumsum([0, *counts])
        parted = np.empty_like(scores)

        def partition(start: int, stop: int) -> None:
            seen = before[start // _BLOCK]
            _partition(positive[start:stop], scores[start:stop], parted, seen, before[-1] + start - seen)

        map_blocks(partition, len(scores), _BLOCK)
        classes = np.split(parted, before[-1:])
        map_threads(np.ndarray.sort, classes)
        return cls(*classes)

    def roc_area(self) -> float:
        """The share of positive-negative pairs that are in the right order. NaN if there is no pair."""
        pairs = len(self.positives) * len(self.negatives)

        def count(start: int, stop: int) -> int:
            below = np.searchsorted(self.negatives, self.positives[start])
            return int(_count_half_wins(self.positives[start:stop], self.negatives, below))

        return sum(map_blocks(count, len(self.positives), _BLOCK)) / (2 * pairs) if pairs else np.nan

    def outline(self, points: int = 500) -> Tally:
        """The tally at evenly spread ranks of each class: enough to draw."""
        sides = (self.positives, self.negatives)
        picks = [side[np.linspace(0, len(side) - 1, min(points, len(side))).astype(int)] for side in sides]
        thresholds = np.unique(np.concatenate(picks))[::-1]
        above = (np.r_[0.0, len(side) - np.searchsorted(side, thresholds)] for side in sides)
        return Tally(np.r_[np.inf, thresholds], *above)


class Ranking:
    """Rows by falling score, in runs of equal scores."""

    def __init__(self, positive: NDArray[np.bool_], scores: NDArray[Any]) -> None:
        self.order = np.argsort(scores)[::-1]
        self.positive = positive[self.order]
        ranked = scores[self.order]
        self.ends = np.r_[np.flatnonzero(ranked[1:] != ranked[:-1]) + 1, len(ranked)]
        self.thresholds = ranked[self.ends - 1]

    def tally(self, weights: Floats | None = None) -> Tally:
        ranked = 1.0 if weights is None else weights[self.order]
        sums = (np.r_[0, np.cumsum(ranked * side)[self.ends - 1]] for side in (self.positive, ~self.positive))
        return Tally(np.r_[np.inf, self.thresholds], *sums)

    def placements(self, weights: Floats | None = None) -> Floats:
        """For each row, the share of the other class that it is rightly ranked against."""
        tally = self.tally(weights)
        positives_above, negatives_above = (
            np.repeat((rate[1:] + rate[:-1]) / 2, np.diff(self.ends, prepend=0))
            for rate in (tally.sensitivity, tally.false_positive_rate)
        )
        placements = np.empty(len(self.order))
        placements[self.order] = np.where(self.positive, 1 - negatives_above, positives_above)
        return placements

    def resampled_areas(self, units: NDArray[np.intp], counts: NDArray[np.uint8]) -> Floats:
        """The ROC area and the average precision, as two rows, in each resample.

        Row i occurs `counts[units[i], r]` times in resample r.
        """
        ranked_units = units[self.order]
        # Neither area changes if successive runs without a positive are taken as one.
        has_positives = np.diff(np.cumsum(self.positive)[self.ends - 1], prepend=0) > 0
        ends = self.ends[has_positives | np.r_[has_positives[1:], True]]

        def sweep(start: int, stop: int) -> Floats:
            sums = np.zeros((6, stop - start))
            _sweep(self.positive, ranked_units, ends, counts[:, start:stop].copy(), *sums)
            positives, negatives, _, _, wins, precisions = sums
            return np.stack([_share(wins, 2 * positives * negatives), _share(precisions, positives)])

        return np.hstack(map_blocks(sweep, counts.shape[1], _RESAMPLES_AT_ONCE))


def _share(part: Floats, whole: Any) -> Floats:
    with np.errstate(invalid="ignore"):
        return part / whole


@kernel
def _partition(
    positive: NDArray[np.bool_], scores: NDArray[Any], parted: NDArray[Any], front: int, back: int
) -> None:
    """Copy positives to `parted` from `front` on and negatives from `back` on, without a branch."""
    for index in range(len(scores)):
        step = int(positive[index])
        parted[np.uint64(back + step * (front - back))] = scores[index]
        front += step
        back += 1 - step


@kernel
def _count_half_wins(positives: NDArray[Any], negatives: NDArray[Any], below: int) -> int:
    """Two for each negative below a positive and one for each tie. `below` counts for the first positive."""
    total = 0
    level = below
    for score in positives:
        while below + 8 <= len(negatives):  # eight at a time: a branch per value would be a coin toss
            passed = 0
            for ahead in range(8):
                passed += negatives[np.uint64(below + ahead)] < score
            below += passed
            if passed < 8:
                break
        while below < len(negatives) and negatives[np.uint64(below)] < score:
            below += 1
        level = below if below > level else level
        while level < len(negatives) and negatives[np.uint64(level)] <= score:
            level += 1
        total += below + level
    return total


@kernel
def _sweep(
    positive: NDArray[np.bool_],
    units: NDArray[np.intp],
    ends: NDArray[np.intp],
    counts: NDArray[np.uint8],
    positives: Floats,
    negatives: Floats,
    new_positives: Floats,
    new_negatives: Floats,
    wins: Floats,
    precisions: Floats,
) -> None:
    """Lower the threshold run by run, in many resamples side by side so that the loops vectorise."""
    start = 0
    for end in ends:
        for row in range(start, end):
            new = new_positives if positive[row] else new_negatives
            drawn = counts[units[row]]
            for lane in range(len(new)):
                new[lane] += drawn[lane]
        start = end
        for lane in range(len(wins)):
            wins[lane] += new_negatives[lane] * (2 * positives[lane] + new_positives[lane])
            negatives[lane] += new_negatives[lane]
            new_negatives[lane] = 0
        for lane in range(len(wins)):
            positives[lane] += new_positives[lane]
            called = positives[lane] + negatives[lane]
            precisions[lane] += new_positives[lane] * positives[lane] / (called if called > 0 else 1.0)
            new_positives[lane] = 0
