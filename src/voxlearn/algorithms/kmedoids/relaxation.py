"""A way out of k-medoids' local optima: the Lagrangian relaxation of the p-median problem.

Each sample offers a price for being served. The k candidates that would earn most are opened, and the
offers less their earnings are a lower bound on the cost. Barahona and Anbil's volume algorithm raises that
bound: offers rise for samples that recent steps left unserved, and fall for those served twice.

A round makes one pass through the whole matrix, to find the bound and a shortlist of about 2k candidates.
Its steps, and a swap search from the best medoids that they opened, read only the shortlist.

Settled offers keep opening the same medoids. So once rounds stop gaining, the offers roam: they take plain
subgradient steps, good or bad, and the swap search from what they open goes on among all candidates.
"""

from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats, Indices
from voxlearn.algorithms.kmedoids.swaps import TOLERANCE, Assignment, Medoids, descend
from voxlearn.runtime.jit import kernel

_STEPS, _ROAMING_STEPS = 20, 10
_FIRST_STRIDE = 0.2  # of every round
_SPARE = 40  # so many further high earners join the shortlist, and as many candidates at random
_CLOSE_ENOUGH = 1e-6
_NEWEST_SHARE = 0.15  # of the running mean of the shortfalls


class _Market(NamedTuple):
    """What one round of steps leaves to the next."""

    offers: Floats
    shortfalls: Floats  # for each sample, the running mean of 1 - the open candidates that serve it
    was_open: Flags  # for each candidate, during the last round


def relax(
    costs: Floats, seeds: Indices, patience: int, max_swaps: int, random: np.random.Generator
) -> Medoids:
    """Improve on `seeds` until the bound is met, or `patience` rounds in a row gain nothing.

    `costs[i, j]` is the cost of serving sample j from candidate i.
    """
    count, size = len(seeds), len(costs)
    shortlist = np.concatenate([seeds, random.permutation(size)[: 2 * count + _SPARE]])
    rows = costs[shortlist]
    best, nearest = _descend_among(rows, shortlist, np.arange(count), max_swaps)
    if count == 1:
        return best
    offers = nearest.first + 0.2 * (nearest.second - nearest.first)
    market = _Market(offers, np.zeros(size), np.zeros(size, bool))
    whole_numbers = np.array_equal(rows, np.rint(rows))  # then a gap under 1 leaves no better cost
    earnings, opened, bound, idle = np.empty(size), seeds.copy(), 0.0, 0
    while idle < patience:
        _earn(costs, offers, earnings)
        ranking = np.argsort(-earnings, kind="stable")
        bound = max(bound, offers.sum() - earnings[ranking[:count]].sum())
        if best.cost - bound <= max(_CLOSE_ENOUGH * best.cost, 0.99 * whole_numbers):
            break
        listed = market.was_open.copy()
        listed[np.r_[ranking[: 2 * count + _SPARE], random.integers(size, size=_SPARE), best.indices]] = True
        shortlist = ranking[listed[ranking]]
        rows = costs[shortlist]
        market.was_open.fill(False)
        roam = idle > 1
        _raise_bound(rows, shortlist, market, best.cost, roam, opened)
        found, _ = _descend_among(rows, shortlist, opened, max_swaps)
        if roam:
            found, _ = descend(costs, found.indices, max_swaps)
        best, idle = (found, 0) if found.cost < best.cost * (1 - TOLERANCE) else (best, idle + 1)
    return best


def _descend_among(
    rows: Floats, shortlist: Indices, start: Indices, max_swaps: int
) -> tuple[Medoids, Assignment]:
    medoids, nearest = descend(np.ascontiguousarray(rows.T), start, max_swaps)
    return medoids._replace(indices=shortlist[medoids.indices]), nearest


@kernel
def _raise_bound(
    costs: Floats, shortlist: Indices, market: _Market, target: float, roam: bool, opened: Indices
) -> None:
    """Step the offers towards a bound of `target`, with a stride that grows while they succeed.

    `opened` becomes the cheapest set of medoids that a step opened, or the last if they `roam`, as places
    in the shortlist.
    """
    count, offers, shortfalls = len(opened), market.offers, market.shortfalls
    trial, earnings, ranking = offers.copy(), np.empty(len(costs)), np.arange(len(costs))
    unserved, nearest = np.empty(len(offers)), np.empty(len(offers))
    highest, cheapest, stride = -np.inf, np.inf, _FIRST_STRIDE
    for step in range(_ROAMING_STEPS if roam else _STEPS):
        _earn(costs, trial, earnings)
        _sort_falling(ranking, earnings)
        bound, cost = _serve(costs, ranking[:count], trial, unserved, nearest)
        for slot in range(count):
            bound -= earnings[ranking[slot]]
            market.was_open[shortlist[ranking[slot]]] = True
            opened[slot] = ranking[slot] if roam or cost < cheapest else opened[slot]
        cheapest = min(cheapest, cost)
        on_course, steepness = _blend(shortfalls, unserved, 1.0 if roam else _NEWEST_SHARE)
        if roam or bound > highest:
            highest, stride = bound, 1.0 if roam else 1.1 * stride if step and on_course else stride
            for sample in range(len(offers)):
                offers[sample] = trial[sample]
        else:
            stride *= 0.95
        if bound >= target or not steepness:
            break
        length = stride * (target - highest) / steepness
        for sample in range(len(offers)):
            trial[sample] = max(offers[sample] + length * shortfalls[sample], 0.0)


@kernel(fastmath=True)
def _earn(costs: Floats, offers: Floats, earnings: Floats) -> None:
    """What each candidate would earn from the samples that offer more than it costs to serve them."""
    for candidate in range(len(costs)):
        total = 0.0
        for sample in range(len(offers)):
            total += max(offers[sample] - costs[candidate, sample], 0.0)
        earnings[candidate] = total


@kernel(inline=True)
def _sort_falling(ranking: Indices, earnings: Floats) -> None:
    """An insertion sort, since the order of the step before is nearly right."""
    for last in range(1, len(ranking)):
        candidate, place = ranking[last], last
        while place and earnings[ranking[place - 1]] < earnings[candidate]:
            ranking[place] = ranking[place - 1]
            place -= 1
        ranking[place] = candidate


@kernel(fastmath=True)
def _serve(
    costs: Floats, medoids: Indices, offers: Floats, unserved: Floats, nearest: Floats
) -> tuple[float, float]:
    """Fill `unserved` with 1 - the medoids that take each offer. Returns the offers' sum and the cost."""
    for sample in range(len(offers)):
        unserved[sample], nearest[sample] = 1, costs[medoids[0], sample]
    for medoid in medoids:
        for sample in range(len(offers)):
            unserved[sample] -= costs[medoid, sample] < offers[sample]
            nearest[sample] = min(nearest[sample], costs[medoid, sample])
    offered, cost = 0.0, 0.0
    for sample in range(len(offers)):
        offered, cost = offered + offers[sample], cost + nearest[sample]
    return offered, cost


@kernel(fastmath=True)
def _blend(shortfalls: Floats, unserved: Floats, share: float) -> tuple[bool, float]:
    """Update the running mean. Returns whether the step agreed with it, and its new squared length."""
    agreement, before, after = 0.0, 0.0, 0.0
    for sample in range(len(shortfalls)):
        agreement += shortfalls[sample] * unserved[sample]
        before += shortfalls[sample] ** 2
    share = share if before else 1.0
    for sample in range(len(shortfalls)):
        shortfalls[sample] += share * (unserved[sample] - shortfalls[sample])
        after += shortfalls[sample] ** 2
    return agreement >= 0, after
