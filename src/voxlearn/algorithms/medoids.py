"""k-medoids: the k samples with the least sum of distances from every sample to its nearest.

Swap search alone stops in local optima. The way out is the Lagrangian relaxation of the p-median problem:
each sample offers a price for being served, the k candidates that would earn most are opened, and prices
move by how often each sample was served. Swap search starts again from those candidates, and the
relaxation's lower bound ends the search early when it proves a solution optimal.

Many samples are solved on a subset first. Swaps on all of them then finish the job, in passes through
all pairs that keep only the most promising candidates' distances.
"""

from dataclasses import dataclass

import numpy as np

from voxlearn.algorithms.distances import Matrix, Space, Vectors, all_distances
from voxlearn.algorithms.kdtree import Floats, Indices
from voxlearn.algorithms.swaps import TOLERANCE, descend, price_swaps
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import serial_blas

_SUBSET = 1000
_WHOLE_MATRIX = 2000
_REMEMBERED = 5500  # wide rows are dear to compare again, so up to 250 MB of their distances are kept
_STEPS, _STEPS_ON_SUBSET = 1500, 60
_HELD_DISTANCES = 2**22
_FEWER = "Ask for fewer clusters."


@dataclass(frozen=True)
class Medoids:
    """The chosen samples, and the swaps of the descent that reached them."""

    indices: Indices
    cost: float
    swaps: int


def find_medoids(
    space: Space, count: int, random: np.random.Generator, *, max_iter: int, start: Indices | None = None
) -> Medoids:
    """Search for `count` medoids; from an explicit `start`, by swaps alone.

    A descent swaps at most `max_iter` times per medoid.
    """
    size = max(_SUBSET, 3 * count)
    whole = len(space) <= max(size, _WHOLE_MATRIX if isinstance(space, Matrix) else 0)
    if isinstance(space, Vectors) and not space.suits_tree and len(space) <= _REMEMBERED:
        space = Matrix(all_distances(space, instead="Use fewer features."), range(len(space)))
    seeds, max_swaps = _spread_seeds(space, count, random), max_iter * count
    if start is not None:
        return _polish(space, start, max_swaps)
    if whole:
        return _relax(all_distances(space, instead=_FEWER), seeds, _STEPS, max_swaps)
    subset = np.union1d(seeds, random.choice(len(space), size - count, replace=False))
    costs = all_distances(space[subset], instead=_FEWER)
    rough = _relax(costs, np.searchsorted(subset, seeds), _STEPS_ON_SUBSET, max_swaps)
    return _polish(space, subset[rough.indices], max_swaps)


def _spread_seeds(space: Space, count: int, random: np.random.Generator) -> Indices:
    """Draw each seed with a chance that grows with its distance from the earlier ones."""
    seeds, nearest = [int(random.integers(len(space)))], np.full(len(space), np.inf)
    with serial_blas:
        while len(seeds) < count:
            nearest = np.minimum(nearest, space.to(space[seeds[-1] : seeds[-1] + 1])[:, 0])
            nearest[seeds[-1]] = 0
            if not nearest.any():
                raise InputError(
                    f"{len(seeds)} distinct sample{'s' * (len(seeds) > 1)} cannot make {count} clusters. "
                    f"Ask for {len(seeds)} or fewer."
                )
            seeds.append(int(random.choice(len(space), p=nearest / nearest.sum())))
    return np.array(seeds)


def _relax(costs: Floats, seeds: Indices, steps: int, max_swaps: int) -> Medoids:
    """Raise the lower bound by subgradient steps, descending now and then from what it opens."""
    medoids, assignment, swaps = descend(costs, seeds, max_swaps)
    best, count = Medoids(medoids, assignment.first.sum(), swaps), len(seeds)
    if count == 1:
        return best
    offers, earnings, served = assignment.first.copy(), np.empty(len(costs)), np.empty(len(costs))
    bound, stride, stalled, tried = 0.0, 2.0, 0, set()
    for step in range(1, steps + 1):
        _earn(costs, offers, earnings)
        opened = np.sort(np.argpartition(-earnings, count - 1)[:count])
        value = offers.sum() - earnings[opened].sum()
        bound, stalled = (value, 0) if value > bound + TOLERANCE * best.cost else (bound, stalled + 1)
        _count_serving(costs, offers, opened, served)
        slope = 1 - served
        if (step % 10 == 0 or not slope.any()) and opened.tobytes() not in tried:
            tried.add(opened.tobytes())
            medoids, assignment, swaps = descend(costs, opened, max_swaps)
            if assignment.first.sum() < best.cost * (1 - TOLERANCE):
                best = Medoids(medoids, assignment.first.sum(), swaps)
        if stalled > steps // 50 + 2:
            stride, stalled = stride / 2, 0
        if bound >= best.cost * (1 - 1e-6) or stride < 1e-3 or not slope.any():
            break
        offers = np.maximum(offers + stride * (best.cost - value) / (slope @ slope) * slope, 0)
    return best


def _polish(space: Space, medoids: Indices, max_swaps: int) -> Medoids:
    """Swap until no sample would improve the cost. Between full passes only a shortlist is priced."""
    everyone, count, swaps = np.arange(len(space)), len(medoids), 0
    held = max(2 * count, min(_HELD_DISTANCES // len(space), 16 * count))
    _, assignment, _ = descend(all_distances(space, space[medoids], instead=_FEWER), everyone[:count], 0)
    pool = np.flatnonzero(assignment.first <= np.quantile(assignment.first, 0.03))
    while swaps < max_swaps:
        changes, slots = price_swaps(
            space, space[pool] if len(pool) < len(space) else space, assignment, count
        )
        made = 0
        if changes.min() < -TOLERANCE * assignment.first.sum():
            columns = np.concatenate([medoids, pool[_best_of_each(changes, slots)[:held]]])
            costs = all_distances(space, space[columns], instead=_FEWER)
            chosen, assignment, made = descend(costs, everyone[:count], max_swaps - swaps)
            medoids, swaps = columns[chosen], swaps + made
        if len(pool) < len(space):
            pool = pool if made else everyone
        elif made:
            pool = np.sort(_best_of_each(changes, slots)[: max(held, len(space) // 10)])
        else:
            break
    return Medoids(medoids, assignment.first.sum(), swaps)


def _best_of_each(changes: Floats, slots: Indices) -> Indices:
    """Order candidates so that every medoid's best replacement comes before any second best."""
    order = np.lexsort((changes, slots))
    ranks = np.arange(len(order)) - np.searchsorted(slots[order], slots[order])
    return order[np.lexsort((changes[order], ranks))]


@kernel(fastmath=True)
def _earn(costs: Floats, offers: Floats, earnings: Floats) -> None:
    """What each candidate would earn from the samples that offer more than it costs to serve them."""
    for candidate in range(len(costs)):
        total = 0.0
        for sample in range(len(costs)):
            total += max(offers[sample] - costs[candidate, sample], 0.0)
        earnings[candidate] = total


@kernel
def _count_serving(costs: Floats, offers: Floats, opened: Indices, served: Floats) -> None:
    for sample in range(len(costs)):
        served[sample] = 0
    for candidate in opened:
        for sample in range(len(costs)):
            served[sample] += costs[candidate, sample] < offers[sample]
