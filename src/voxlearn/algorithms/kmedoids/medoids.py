"""k-medoids: the k samples with the least sum of distances from every sample to its nearest.

Up to a few thousand samples are solved on their whole matrix, by `relaxation` and swap search.

More samples are first solved on a few subsets, each member weighted by the samples nearest to it. From the
best result, swaps finish the job in passes through all pairs that keep only some candidates' distances.
"""

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.kmedoids.relaxation import relax
from voxlearn.algorithms.kmedoids.swaps import TOLERANCE, Assignment, Medoids, descend, price_swaps
from voxlearn.algorithms.pairwise.distances import Matrix, Space, Vectors
from voxlearn.algorithms.pairwise.neighbours import nearest_in_tiles
from voxlearn.algorithms.pairwise.tiles import all_distances, distances_to_read
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.threads import serial_blas

_WHOLE, _WHOLE_IF_WIDE = 2000, 5500  # wide rows are slow to compare again, so 250 MB of distances are kept
_SUBSET, _LARGE_SUBSET = 1000, 2500
_FEW_SAMPLES = 100  # on so few, a thorough search takes about a millisecond
_LEAST_PATIENCE = 2
_HELD_DISTANCES = 2**21
_NO_CANDIDATES = np.empty(0, np.intp)
_FEWER = "Ask for fewer clusters."


def find_medoids(
    space: Space, count: int, random: np.random.Generator, *, thorough: bool, max_iter: int = 300
) -> Medoids:
    """Search for `count` medoids: about as long as FasterPAM would, or if `thorough` for the optimum.

    A descent swaps at most `max_iter` times per medoid.
    """
    samples, max_swaps = len(space), max_iter * count
    wide = isinstance(space, Vectors) and not space.suits_tree
    if samples <= max(_WHOLE_IF_WIDE if wide or isinstance(space, Matrix) else _WHOLE, 3 * count):
        affordable = min((_WHOLE if thorough else _FEW_SAMPLES) / samples, 1) ** 2  # a round costs n²
        patience = max(int(affordable * (30 + min(count, 100))), _LEAST_PATIENCE)
        costs = distances_to_read(space, instead=_FEWER)
        seeds = _spread_seeds(Matrix(costs, range(samples)), count, random)
        rough = relax(costs, seeds, patience, max_swaps, random)
        medoids, _ = descend(costs, rough.indices, max_swaps - rough.swaps)
        return medoids._replace(swaps=rough.swaps + medoids.swaps)
    size = max(_SUBSET, 3 * count, min(40 * count, samples // 2, _LARGE_SUBSET))
    tries = np.clip(samples // size - 1, 1, 2 if wide else 6)  # a small share of the passes that follow
    starts = (_from_subset(space, count, size, random, max_swaps) for _ in range(tries))
    return swap_with_all(space, min(starts, key=lambda medoids: medoids.cost), max_swaps)


def swap_with_all(space: Space, medoids: Medoids, max_swaps: int) -> Medoids:
    """Swap until no sample would lower the cost. Between full passes only a shortlist is priced."""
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
        shortlist = np.sort(ranked[: max(held, len(space) // 10)])
        while medoids.swaps > before:
            ranked, before = _promising(space, space[shortlist], assignment, count), medoids.swaps
            medoids, assignment = _swap_with(space, medoids, shortlist[ranked[:held]], max_swaps)


def _from_subset(space: Space, count: int, size: int, random: np.random.Generator, max_swaps: int) -> Medoids:
    """Solve a weighted subset, then swap the medoids with the samples near them."""
    seeds = _spread_seeds(space, count, random)
    subset = np.union1d(seeds, random.choice(len(space), size - count, replace=False))
    followers = np.bincount(nearest_in_tiles(space[subset], 1, space)[1][:, 0], minlength=len(subset))
    costs = all_distances(space[subset], instead=_FEWER)
    costs *= np.maximum(followers, 1)
    rough = relax(costs, np.searchsorted(subset, seeds), _LEAST_PATIENCE, max_swaps, random)
    medoids, assignment = _swap_with(space, Medoids(subset[rough.indices]), _NO_CANDIDATES, 0)
    while True:
        near = _interleaved(assignment.first, assignment.slots)[: max(8 * count, len(space) // 50)]
        ranked, before = _promising(space, space[near], assignment, count), medoids.swaps
        medoids, assignment = _swap_with(space, medoids, near[ranked[: _held(space, count)]], max_swaps)
        if medoids.swaps == before:
            return medoids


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
    changes, slots = price_swaps(space, candidates, assignment, count)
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
