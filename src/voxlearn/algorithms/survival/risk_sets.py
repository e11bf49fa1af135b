"""Who is still at risk at each event, and what follows from counting them: curves, tests and concordance.

A follow-up is a structured array with the fields `event` and `time`. Whoever is censored at the time of an
event was still at risk of it. Everything here takes n log n steps.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.arrays import Flags, Floats, Indices
from voxlearn.runtime.jit import kernel

FollowUp = NDArray[np.void]


def follow_up(event: ArrayLike, time: ArrayLike) -> FollowUp:
    y = np.empty(np.shape(time), [("event", np.bool_), ("time", np.float64)])
    y["event"], y["time"] = event, time
    return y


def at_risk(y: FollowUp, times: ArrayLike) -> Indices:
    """How many rows were followed up to each of the times, or beyond."""
    return len(y) - np.searchsorted(np.sort(y["time"]), np.asarray(times))


def step_values(times: Floats, values: Floats, at: ArrayLike, start: float) -> Floats:
    """A curve that begins at `start` and steps to each of `values` at its time."""
    return np.r_[start, values][np.searchsorted(times, np.asarray(at), "right")]


class KaplanMeier(NamedTuple):
    """The product-limit curve (JASA 53, 1958), with an entry for each time of an event."""

    times: Floats
    survival: Floats
    log_variance: Floats
    """Greenwood's variance of the logarithm of `survival`."""

    @classmethod
    def of(cls, y: FollowUp) -> "KaplanMeier":
        times, events = np.unique(y["time"][y["event"]], return_counts=True)
        alive = at_risk(y, times)
        survival = np.cumprod(1 - events / alive, dtype=np.float64)
        with np.errstate(divide="ignore"):
            return cls(times, survival, np.cumsum(events / (alive * (alive - events))))

    def at(self, times: ArrayLike) -> Floats:
        return step_values(self.times, self.survival, times, 1)

    def limits(self, quantile: float) -> tuple[Floats, Floats]:
        """The lower and upper limit at each step, from the log-log scale. NaN once nobody is left."""
        with np.errstate(divide="ignore", invalid="ignore"):
            power = np.exp(-quantile * np.sqrt(self.log_variance) / np.log(self.survival))
        return self.survival**power, self.survival ** (1 / power)

    def median(self) -> float:
        """NaN if it is not reached. Where the curve stays at one half, the middle of that stretch."""
        reached = self.times[self.survival < 0.5 + 1e-9]
        passed = self.times[self.survival < 0.5 - 1e-9]
        if not len(reached):
            return np.nan
        return float(reached[0] + (passed if len(passed) else reached)[0]) / 2


def chance_uncensored(y: FollowUp, before: ArrayLike) -> Floats:
    """The chance of still being followed just before each time, by Kaplan-Meier's curve of the censoring."""
    times, lost = np.unique(y["time"][~y["event"]], return_counts=True)
    later = len(y) - np.searchsorted(np.sort(y["time"]), times, "right")
    return np.r_[1, np.cumprod(later / (later + lost))][np.searchsorted(times, np.asarray(before))]


def log_rank_statistic(y: FollowUp, groups: Indices) -> tuple[float, int]:
    """Mantel's chi-squared for groups numbered from 0, and its degrees of freedom."""
    times, events = np.unique(y["time"][y["event"]], return_counts=True)
    alive = np.array([at_risk(y[groups == group], times) for group in range(groups.max() + 1)])
    total = alive.sum(0)
    shares, spread = alive / total, events * (total - events) / np.maximum(total - 1, 1)
    excess = np.bincount(groups, y["event"]) - shares @ events
    variance = np.diag(shares @ spread) - (shares * spread) @ shares.T
    solved, _, freedom, _ = np.linalg.lstsq(variance, excess, rcond=1e-10)
    return float(excess @ solved), int(freedom)


def concordant_pairs(y: FollowUp, risk: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For each row, the weight of its pairs that `risk` orders rightly, and that of all its pairs.

    A pair is an event and a row that outlasted it, and weighs as much as the event. Equal risks count half.
    """
    stages = 2 * np.unique(y["time"], return_inverse=True)[1] + ~y["event"]
    ranks = np.unique(risk, return_inverse=True)[1]
    order, of_events = np.argsort(stages, kind="stable"), weights * y["event"]
    earlier = _sums_of_those_before(order, stages, ranks.max() - ranks, of_events)
    later = _sums_of_those_before(order[::-1].copy(), stages, ranks, np.ones(len(y)))
    right, pairs = earlier + of_events * later
    return right, pairs


@kernel
def _sums_of_those_before(order: Indices, stages: Indices, ranks: Indices, weights: Floats) -> NDArray[Any]:
    """Over the rows of earlier stages: the weight of those that rank lower, and of all. By Fenwick's tree."""
    sums, tree, level = np.zeros((2, len(order))), np.zeros(len(order) + 1), np.zeros(len(order))
    entered, total = 0, 0.0
    for row in order:
        while stages[order[entered]] != stages[row]:
            other = order[entered]
            total += weights[other]
            level[ranks[other]] += weights[other]
            node = ranks[other] + 1
            while node < len(tree):
                tree[node] += weights[other]
                node += node & -node
            entered += 1
        node = ranks[row]
        sums[0, row], sums[1, row] = level[node] / 2, total
        while node:
            sums[0, row] += tree[node]
            node -= node & -node
    return sums


def status_at(y: FollowUp, horizon: float) -> tuple[Flags, Floats]:
    """Who had the event by the horizon, and weights that make up for those who were censored before it."""
    had_event = y["event"] & (y["time"] <= horizon)
    is_known = had_event | (y["time"] >= horizon)
    weights = np.zeros(len(y))
    weights[is_known] = 1 / chance_uncensored(y, np.minimum(y["time"][is_known], horizon))
    return had_event, weights
