"""Swap search for k-medoids.

As in FasterPAM (Schubert and Rousseeuw, 2021), each sample's two nearest medoids price the swap of a
candidate with every medoid at once. Here the prices of all candidates form one table, filled with vector
instructions, and after a swap only the samples that it touched are priced again.
"""

from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.pairwise.distances import Space
from voxlearn.algorithms.pairwise.tiles import map_strips, tiles
from voxlearn.runtime.jit import kernel

TOLERANCE = 1e-11
"""A swap must save this share of the cost, so that rounding decides nothing."""

_COSTS_PER_BURST = 2**31  # Ctrl-C is heard between bursts of swaps


class Medoids(NamedTuple):
    """The chosen samples, and the swaps of the descent that reached them."""

    indices: Indices
    cost: float = np.inf
    swaps: int = 0


class Assignment(NamedTuple):
    """Each sample's nearest medoid (its slot, from 0 to k - 1), and its distances to the nearest two."""

    slots: Indices
    first: Floats
    second: Floats


def descend(costs: Floats, medoids: Indices, max_swaps: int) -> tuple[Medoids, Assignment]:
    """Make the best swap until none helps. `costs` has a row per sample, and `medoids` are columns of it."""
    medoids, samples = medoids.copy(), len(costs)
    assignment = Assignment(np.zeros(samples, np.intp), np.zeros(samples), np.zeros(samples))
    prices = np.zeros((len(medoids) + 1, costs.shape[1]))
    _start(costs, medoids, assignment, prices)
    swaps, burst = 0, 1 + _COSTS_PER_BURST // costs.size
    while (made := _descend(costs, medoids, assignment, prices, min(burst, max_swaps - swaps))) == burst:
        swaps += made
    return Medoids(medoids, assignment.first.sum(), swaps + made), assignment


def price_swaps(
    space: Space, candidates: Space, assignment: Assignment, count: int
) -> tuple[Floats, Indices]:
    """For each candidate, the change in cost of its best swap, and which of the `count` medoids would go."""

    def price(start: int, stop: int) -> tuple[Floats, Indices]:
        strip, prices = candidates[start:stop], np.zeros((count + 1, stop - start))
        for rows, tile in tiles(strip, space, transposed=True):
            _price_all(tile, Assignment._make(part[rows] for part in assignment), prices)
        return prices[:-1].min(0) + prices[-1], prices[:-1].argmin(0)

    changes, slots = zip(*map_strips(price, len(candidates)), strict=True)
    return np.concatenate(changes), np.concatenate(slots)


@kernel(inline=True, fastmath={"nnan", "nsz"})
def _price(costs: Floats, sample: int, assignment: Assignment, sign: float, prices: Floats) -> None:
    """Add or take back one sample's share. The last row prices additions, the others removals."""
    slot, first, second = assignment.slots[sample], assignment.first[sample], assignment.second[sample]
    shared = len(prices) - 1
    for candidate in range(costs.shape[1]):
        cost = costs[sample, candidate]
        prices[slot, candidate] += sign * (min(cost, second) - min(cost, first))
    for candidate in range(costs.shape[1]):
        prices[shared, candidate] += sign * (min(costs[sample, candidate], first) - first)


@kernel(fastmath={"nnan", "nsz"})
def _price_all(costs: Floats, assignment: Assignment, prices: Floats) -> None:
    for sample in range(len(costs)):
        _price(costs, sample, assignment, 1.0, prices)


@kernel(inline=True)
def _assign(costs: Floats, sample: int, medoids: Indices, assignment: Assignment) -> None:
    nearest, first, second = 0, np.inf, np.inf
    for slot in range(len(medoids)):
        cost = costs[sample, medoids[slot]]
        nearest = slot if cost < first else nearest
        first, second = min(first, cost), min(second, max(first, cost))
    assignment.slots[sample], assignment.first[sample], assignment.second[sample] = nearest, first, second


@kernel(fastmath={"nnan", "nsz"})
def _cheapest(prices: Floats, least: Floats) -> tuple[int, int]:
    """The slot and the candidate of the best swap."""
    for candidate in range(len(least)):
        least[candidate] = prices[0, candidate]
    for slot in range(1, len(prices) - 1):
        for candidate in range(len(least)):
            least[candidate] = min(least[candidate], prices[slot, candidate])
    best, slot = 0, 0
    for candidate in range(len(least)):
        if least[candidate] + prices[-1, candidate] < least[best] + prices[-1, best]:
            best = candidate
    while prices[slot, best] != least[best]:
        slot += 1
    return slot, best


@kernel
def _start(costs: Floats, medoids: Indices, assignment: Assignment, prices: Floats) -> None:
    for sample in range(len(costs)):
        _assign(costs, sample, medoids, assignment)
    _price_all(costs, assignment, prices)


@kernel
def _descend(costs: Floats, medoids: Indices, assignment: Assignment, prices: Floats, max_swaps: int) -> int:
    least = np.empty(costs.shape[1])
    for swaps in range(max_swaps):
        slot, candidate = _cheapest(prices, least)
        before, after = 0.0, 0.0  # summed afresh, since rounding builds up in the prices
        for sample in range(len(costs)):
            kept = assignment.second[sample] if assignment.slots[sample] == slot else assignment.first[sample]
            before += assignment.first[sample]
            after += min(kept, costs[sample, candidate])
        if after >= before * (1 - TOLERANCE):
            return swaps
        leaving, medoids[slot] = medoids[slot], candidate
        for sample in range(len(costs)):
            if min(costs[sample, leaving], costs[sample, candidate]) <= assignment.second[sample]:
                _price(costs, sample, assignment, -1.0, prices)
                _assign(costs, sample, medoids, assignment)
                _price(costs, sample, assignment, 1.0, prices)
    return max_swaps
