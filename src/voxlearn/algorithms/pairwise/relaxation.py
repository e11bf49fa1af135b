"""A way out of k-medoids' local optima: the Lagrangian relaxation of the p-median problem.

Each sample offers a price for being served, the k candidates that would earn most are opened, and offers
move by how often each sample was served. Swap search starts again from those candidates, and the
relaxation's lower bound ends the search early when it proves a solution optimal. A step costs O(n²).
"""

import numpy as np

from voxlearn.algorithms.pairwise.kdtree import Floats, Indices
from voxlearn.algorithms.pairwise.swaps import TOLERANCE, Medoids, descend
from voxlearn.runtime.jit import kernel

_STEPS_PER_DESCENT = 10
_IDLE_DESCENTS = 15  # the search ends after so many without a gain, and one more for each medoid


def relax(costs: Floats, seeds: Indices, steps: int, max_swaps: int) -> Medoids:
    """The best medoids of a descent from `seeds`, and of those from what the relaxation opens."""
    medoids, assignment, swaps = descend(costs, seeds, max_swaps)
    best = Medoids(medoids, assignment.first.sum(), swaps)
    offers, opened, tried = assignment.first, seeds.copy(), set()
    progress, patience, last_gain = (0.0, 2.0, 0), steps // 50 + 2, 0
    for descent in range(steps // _STEPS_PER_DESCENT if len(seeds) > 1 else 0):
        progress = bound, stride, _ = _raise_bound(costs, offers, opened, best.cost, patience, progress)
        opened.sort()
        if opened.tobytes() not in tried:
            tried.add(opened.tobytes())
            medoids, assignment, swaps = descend(costs, opened, max_swaps)
            if assignment.first.sum() < best.cost * (1 - TOLERANCE):
                best, last_gain = Medoids(medoids, assignment.first.sum(), swaps), descent
        idle = descent - last_gain > _IDLE_DESCENTS + len(seeds)
        if bound >= best.cost * (1 - 1e-6) or stride < 1e-3 or idle:
            break
    return best


@kernel
def _raise_bound(
    costs: Floats,
    offers: Floats,
    opened: Indices,
    target: float,
    patience: int,
    progress: tuple[float, float, int],
) -> tuple[float, float, int]:
    """Take subgradient steps. `progress` is the bound, the stride, and the steps since the bound rose."""
    bound, stride, stalled = progress
    earnings, slope = np.empty(len(costs)), np.empty(len(costs))
    for _ in range(_STEPS_PER_DESCENT):
        _earn(costs, offers, earnings)
        value, steepness = -_open_best(earnings, opened), 0.0
        for sample in range(len(costs)):
            served = 0
            for candidate in opened:
                served += costs[sample, candidate] < offers[sample]
            slope[sample] = 1 - served
            value, steepness = value + offers[sample], steepness + (1 - served) ** 2
        bound, stalled = (value, 0) if value > bound + TOLERANCE * target else (bound, stalled + 1)
        if stalled > patience:
            stride, stalled = stride / 2, 0
        if not steepness or value >= target:
            break
        for sample in range(len(costs)):
            offers[sample] = max(offers[sample] + stride * (target - value) / steepness * slope[sample], 0.0)
    return bound, stride, stalled


@kernel(fastmath=True)
def _earn(costs: Floats, offers: Floats, earnings: Floats) -> None:
    """What each candidate would earn from the samples that offer more than it costs to serve them."""
    for candidate in range(len(costs)):
        earnings[candidate] = 0
    for sample in range(len(costs)):
        offer = offers[sample]
        for candidate in range(len(costs)):
            earnings[candidate] += max(offer - costs[sample, candidate], 0.0)


@kernel(inline=True)
def _open_best(earnings: Floats, opened: Indices) -> float:
    """Fill `opened` with the candidates that earn most, and return their earnings."""
    for candidate in range(len(earnings)):
        rank = min(candidate, len(opened))
        while rank and earnings[opened[rank - 1]] < earnings[candidate]:
            if rank < len(opened):
                opened[rank] = opened[rank - 1]
            rank -= 1
        if rank < len(opened):
            opened[rank] = candidate
    total = 0.0
    for candidate in opened:
        total += earnings[candidate]
    return total
