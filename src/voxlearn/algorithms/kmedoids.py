"""k-medoids: the k samples with the least sum of distances from every sample to its nearest.

Up to a few thousand samples are solved on their whole matrix, by swap search and Lagrangian relaxation.
More samples are first solved on a few subsets, each member weighted by the samples nearest to it. From the
best result, swaps finish the job in passes through all pairs that keep only some candidates' distances.

As in FasterPAM (Schubert and Rousseeuw, 2021), each sample's two nearest medoids price the swap of a
candidate with every medoid at once. Here the prices of all candidates form one table, filled with vector
instructions, and after a swap only the samples that it touched are priced again.
"""

from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats, Indices
from voxlearn.algorithms.pairwise.distances import (
    Matrix,
    Space,
    Vectors,
    all_distances,
    distances_to_read,
    map_strips,
    tiles,
)
from voxlearn.algorithms.pairwise.neighbours import nearest_in_tiles
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import serial_blas

_WHOLE, _WHOLE_IF_WIDE = 2000, 5500  # wide rows are slow to compare again, so 250 MB of distances are kept
_SUBSET, _LARGE_SUBSET = 1000, 2500
_FEW_SAMPLES = 100  # on so few, a thorough search takes about a millisecond
_LEAST_PATIENCE = 2
_HELD_DISTANCES = 2**21
_NO_CANDIDATES = np.empty(0, np.intp)
_FEWER = "Ask for fewer clusters."

TOLERANCE = 1e-11
"""A swap must save this share of the cost, so that rounding decides nothing."""

_STEPS, _ROAMING_STEPS = 20, 10
_FIRST_STRIDE = 0.2  # of every round
_SPARE = 40  # so many further high earners join the shortlist, and as many candidates at random
_CLOSE_ENOUGH = 1e-6
_NEWEST_SHARE = 0.15  # of the running mean of the shortfalls


class Medoids(NamedTuple):
    """The chosen samples, and the swaps of the descent that reached them."""

    indices: Indices
    cost: float = np.inf
    swaps: int = 0


def find_medoids(
    space: Space, count: int, random: np.random.Generator, *, thorough: bool, max_iter: int = 300
) -> Medoids:
    """Search for `count` medoids: about as long as FasterPAM would, or if `thorough` for the optimum.

    A descent swaps at most `max_iter` times per medoid.
    """
    samples, max_swaps = len(space), max_iter * count
    wide = isinstance(space, Vectors) and not space.suits_tree
    solved_whole = _WHOLE_IF_WIDE if wide or isinstance(space, Matrix) else _WHOLE
    if samples <= max(solved_whole, 3 * count):
        affordable = min((_WHOLE if thorough else _FEW_SAMPLES) / samples, 1) ** 2  # a round costs n²
        patience = max(int(affordable * (30 + min(count, 100))), _LEAST_PATIENCE)
        costs = distances_to_read(space, instead=_FEWER)
        seeds = _spread_seeds(Matrix(costs, range(samples)), count, random)
        rough = _relax(costs, seeds, patience, max_swaps, random)
        medoids, _ = descend(costs, rough.indices, max_swaps - rough.swaps)
        return medoids._replace(swaps=rough.swaps + medoids.swaps)
    size = max(_SUBSET, 3 * count, min(40 * count, samples // 2, _LARGE_SUBSET))
    tries = np.clip(samples // size - 1, 1, 2 if wide else 6)  # a small share of the passes that follow
    starts = (_from_subset(space, count, size, random, max_swaps) for _ in range(tries))
    return swap_with_all(space, min(starts, key=lambda medoids: medoids.cost), max_swaps)


def swap_with_all(space: Space, medoids: Medoids, max_swaps: int) -> Medoids:
    """Swap until no sample would lower the cost. Each pass keeps its most promising candidates."""
    count = len(medoids.indices)
    held = _held(space, count)
    medoids, assignment = _swap_with(space, medoids, _NO_CANDIDATES, 0)
    while True:
        ranked, before = _promising(space, space, assignment, count), medoids.swaps
        medoids, assignment = _swap_with(space, medoids, ranked[:held], max_swaps)
        if medoids.swaps == before:
            if not medoids.cost and (distinct := len(np.unique(assignment.slots))) < count:
                raise _too_few(distinct, count)
            return medoids


def _from_subset(space: Space, count: int, size: int, random: np.random.Generator, max_swaps: int) -> Medoids:
    """Solve a weighted subset, then swap the medoids with the samples near them."""
    seeds = _spread_seeds(space, count, random)
    subset = np.union1d(seeds, random.choice(len(space), size - count, replace=False))
    followers = np.bincount(nearest_in_tiles(space[subset], 1, space)[1][:, 0], minlength=len(subset))
    costs = all_distances(space[subset], instead=_FEWER)
    costs *= np.maximum(followers, 1)
    rough = _relax(costs, np.searchsorted(subset, seeds), _LEAST_PATIENCE, max_swaps, random)
    medoids, assignment = _swap_with(space, Medoids(subset[rough.indices]), _NO_CANDIDATES, 0)
    while True:
        near = _interleaved(assignment.first, assignment.slots)[: max(8 * count, len(space) // 50)]
        ranked, before = _promising(space, space[near], assignment, count), medoids.swaps
        medoids, assignment = _swap_with(space, medoids, near[ranked[: _held(space, count)]], max_swaps)
        if medoids.swaps == before:
            return medoids


class Assignment(NamedTuple):
    """Each sample's nearest medoid (its slot, from 0 to k - 1), and its distances to the nearest two."""

    slots: Indices
    first: Floats
    second: Floats


def _swap_with(
    space: Space, medoids: Medoids, candidates: Indices, max_swaps: int
) -> tuple[Medoids, Assignment]:
    """Descend among some candidates, whose distances to all samples are held meanwhile."""
    columns = np.concatenate([medoids.indices, candidates])
    costs = all_distances(space, space[columns], instead=_FEWER)
    found, assignment = descend(costs, np.arange(len(medoids.indices)), max(max_swaps - medoids.swaps, 0))
    return Medoids(columns[found.indices], found.cost, medoids.swaps + found.swaps), assignment


def _held(space: Space, count: int) -> int:
    """How many candidates `_swap_with` should get."""
    return max(2 * count, min(_HELD_DISTANCES // len(space), 12 * count))


def _promising(space: Space, candidates: Space, assignment: Assignment, count: int) -> Indices:
    """The candidates, best first; none if no swap would help."""
    changes, slots = _price_swaps(space, candidates, assignment, count)
    helps = changes.min() < -TOLERANCE * assignment.first.sum()
    return _interleaved(changes, slots) if helps else _NO_CANDIDATES


def _spread_seeds(space: Space, count: int, random: np.random.Generator) -> Indices:
    """Draw each seed with a chance that grows with its distance from the earlier ones."""
    seeds, nearest = [int(random.integers(len(space)))], np.full(len(space), np.inf)
    with serial_blas:
        for draw in random.random(count - 1):
            np.minimum(nearest, space[seeds[-1] : seeds[-1] + 1].to(space)[0], out=nearest)
            nearest[seeds[-1]] = 0
            totals = nearest.cumsum()
            if not totals[-1]:
                raise _too_few(len(seeds), count)
            seeds.append(int(totals.searchsorted(draw * totals[-1], "right")))
    return np.array(seeds)


def _too_few(distinct: int, count: int) -> InputError:
    samples = f"{distinct} distinct sample{'s' * (distinct > 1)}"
    return InputError(f"{samples} cannot make {count} clusters. Ask for {distinct} or fewer.")


def _interleaved(values: Floats, slots: Indices) -> Indices:
    """An order in which every slot's lowest value comes before any slot's second lowest, and so on."""
    order = np.lexsort((values, slots))
    ranks = np.arange(len(order)) - np.searchsorted(slots[order], slots[order])
    return order[np.lexsort((values[order], ranks))]


def descend(costs: Floats, medoids: Indices, max_swaps: int) -> tuple[Medoids, Assignment]:
    """Make the best swap until none helps. `costs` has a row per sample, and `medoids` are columns of it."""
    medoids, samples = medoids.copy(), len(costs)
    assignment = Assignment(np.zeros(samples, np.intp), np.zeros(samples), np.zeros(samples))
    prices = np.zeros((len(medoids) + 1, costs.shape[1]))
    _assign_all(costs, medoids, assignment)
    _price_all(costs, assignment, prices)
    slots, first, second = assignment
    swaps = 0
    while swaps < max_swaps:
        candidate = int((prices[:-1].min(axis=0) + prices[-1]).argmin())
        slot = int(prices[:-1, candidate].argmin())
        # The cost is summed afresh, since rounding builds up in the prices.
        after = np.minimum(np.where(slots == slot, second, first), costs[:, candidate]).sum()
        if after >= first.sum() * (1 - TOLERANCE):
            break
        _swap(costs, medoids, slot, candidate, assignment, prices)
        swaps += 1
    return Medoids(medoids, first.sum(), swaps), assignment


def _price_swaps(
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


def _relax(
    costs: Floats, seeds: Indices, patience: int, max_swaps: int, random: np.random.Generator
) -> Medoids:
    """Improve on `seeds` until the bound is met, or `patience` rounds in a row gain nothing.

    This is the Lagrangian relaxation of the p-median problem. Each sample offers a price (its multiplier) for
    being served. The k candidates that would earn most are opened, and the offers less their earnings are a
    lower bound on the cost. Barahona and Anbil's volume algorithm (Math. Program. 87, 2000) raises that
    bound: offers rise for samples that recent steps left unserved, and fall for those served twice.

    A round makes one pass through the whole matrix, to find the bound and a shortlist of about 2k candidates.
    Its steps, and a swap search from the best medoids that they opened, read only the shortlist. Settled
    offers keep opening the same medoids. So once rounds stop gaining, the offers roam: they take plain
    subgradient steps, good or bad, and the swap search from what they open goes on among all candidates.

    `costs[i, j]` is the cost of serving sample j from candidate i.
    """
    count, size = len(seeds), len(costs)
    shortlist = np.concatenate([seeds, random.permutation(size)[: 2 * count + _SPARE]])
    rows = costs[shortlist]
    best, nearest = _descend_among(rows, shortlist, np.arange(count), max_swaps)
    if count == 1:
        return best
    offers = nearest.first + 0.2 * (nearest.second - nearest.first)
    shortfalls, were_open = np.zeros(size), _NO_CANDIDATES
    whole_numbers = np.array_equal(rows, np.rint(rows))  # then a gap under 1 leaves no better cost
    earnings, bound, idle = np.empty(size), 0.0, 0
    while idle < patience:
        _earn(costs, offers, earnings)
        ranking = np.argsort(-earnings, kind="stable")
        bound = max(bound, offers.sum() - earnings[ranking[:count]].sum())
        if best.cost - bound <= max(_CLOSE_ENOUGH * best.cost, 0.99 * whole_numbers):
            break
        earners, lucky = ranking[: 2 * count + _SPARE], random.integers(size, size=_SPARE)
        shortlist = ranking[np.isin(ranking, np.r_[were_open, earners, lucky, best.indices])]
        rows, roam = costs[shortlist], idle > 1
        tried, opened = _raise_bound(rows, count, offers, shortfalls, best.cost, roam)
        were_open = shortlist[tried]
        found, _ = _descend_among(rows, shortlist, opened, max_swaps)
        if roam:
            found, _ = descend(costs, found.indices, max_swaps)
        idle += 1
        if found.cost < best.cost * (1 - TOLERANCE):
            best, idle = found, 0
    return best


def _raise_bound(
    costs: Floats, count: int, offers: Floats, shortfalls: Floats, target: float, roam: bool
) -> tuple[Flags, Indices]:
    """Step the `offers` in place towards a bound of `target`, with a stride that grows while they succeed.

    `shortfalls` is each sample's running mean of 1 - the open candidates that serve it. Returns which rows
    of `costs` were ever open, and the cheapest set that a step opened, or the last if they `roam`.
    """
    trial, earnings, tried = offers.copy(), np.empty(len(costs)), np.zeros(len(costs), bool)
    highest, cheapest, stride = -np.inf, np.inf, _FIRST_STRIDE
    for step in range(_ROAMING_STEPS if roam else _STEPS):
        _earn(costs, trial, earnings)
        opened = np.argsort(-earnings, kind="stable")[:count]
        tried[opened] = True
        serving, bound = costs[opened], trial.sum() - earnings[opened].sum()
        cost = serving.min(axis=0).sum()
        if roam or cost < cheapest:
            best, cheapest = opened, cost
        unserved = 1 - (serving < trial).sum(axis=0, dtype=np.int32)
        on_course = np.vecdot(shortfalls, unserved) >= 0
        share = _NEWEST_SHARE if shortfalls.any() and not roam else 1.0
        shortfalls += share * (unserved - shortfalls)
        if roam or bound > highest:
            highest, offers[:] = bound, trial
            if roam:
                stride = 1.0
            elif step and on_course:
                stride *= 1.1
        else:
            stride *= 0.95
        if bound >= target or not shortfalls.any():
            break
        length = stride * (target - highest) / np.vecdot(shortfalls, shortfalls)
        trial = np.maximum(offers + length * shortfalls, 0)
    return tried, best


def _descend_among(
    rows: Floats, shortlist: Indices, start: Indices, max_swaps: int
) -> tuple[Medoids, Assignment]:
    medoids, nearest = descend(np.ascontiguousarray(rows.T), start, max_swaps)
    return medoids._replace(indices=shortlist[medoids.indices]), nearest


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


@kernel
def _assign_all(costs: Floats, medoids: Indices, assignment: Assignment) -> None:
    for sample in range(len(costs)):
        _assign(costs, sample, medoids, assignment)


@kernel
def _swap(
    costs: Floats, medoids: Indices, slot: int, candidate: int, assignment: Assignment, prices: Floats
) -> None:
    """Put `candidate` into `slot`, and price again the samples whose two nearest medoids may change."""
    leaving, medoids[slot] = medoids[slot], candidate
    for sample in range(len(costs)):
        if min(costs[sample, leaving], costs[sample, candidate]) <= assignment.second[sample]:
            _price(costs, sample, assignment, -1.0, prices)
            _assign(costs, sample, medoids, assignment)
            _price(costs, sample, assignment, 1.0, prices)


@kernel(fastmath=True)
def _earn(costs: Floats, offers: Floats, earnings: Floats) -> None:
    """What each candidate would earn from the samples that offer more than it costs to serve them."""
    for candidate in range(len(costs)):
        total = 0.0
        for sample in range(len(offers)):
            total += max(offers[sample] - costs[candidate, sample], 0.0)
        earnings[candidate] = total
