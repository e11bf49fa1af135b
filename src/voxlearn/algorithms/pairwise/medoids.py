"""k-medoids: the k samples with the least sum of distances from every sample to its nearest.

A few thousand samples are solved on their whole matrix, by swap search and `relaxation`. A given matrix
gets a long search, since such problems are posed for their optimum; rows get as long as FasterPAM takes.

More samples are first solved on a few subsets, each member weighted by the samples nearest to it. From the
best result, swaps finish the job in passes through all pairs that keep only some candidates' distances.
"""

import numpy as np

from voxlearn.algorithms.pairwise.distances import Matrix, Space, Vectors, all_distances
from voxlearn.algorithms.pairwise.kdtree import Floats, Indices
from voxlearn.algorithms.pairwise.neighbours import nearest_in_tiles
from voxlearn.algorithms.pairwise.relaxation import relax
from voxlearn.algorithms.pairwise.swaps import TOLERANCE, Assignment, Medoids, descend, price_swaps
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.threads import serial_blas

_WHOLE, _WHOLE_IF_WIDE = 2000, 5500  # wide rows are dear to compare again, so 250 MB of distances are kept
_SUBSET, _LARGE_SUBSET = 1000, 2500
_STEPS_ON_MATRIX, _STEPS_ON_SUBSET = 1500, 60
_HELD_DISTANCES = 2**21
_NOBODY = np.empty(0, np.intp)
_FEWER = "Ask for fewer clusters."


def find_medoids(
    space: Space, count: int, random: np.random.Generator, *, max_iter: int, start: Indices | None = None
) -> Medoids:
    """Search for `count` medoids; from an explicit `start`, by swaps alone.

    A descent swaps at most `max_iter` times per medoid.
    """
    samples, max_swaps = len(space), max_iter * count
    if start is not None:
        return _swap_with_all(space, Medoids(start, np.inf, 0), max_swaps)
    wide = isinstance(space, Vectors) and not space.suits_tree
    if samples <= max(_WHOLE_IF_WIDE if wide else _WHOLE, 3 * count):
        # Steps on few samples are almost free.
        steps = (10 if wide else 20) + min(2**20 // samples**2, 200)
        steps = _STEPS_ON_MATRIX if isinstance(space, Matrix) else steps
        costs = all_distances(space, instead=_FEWER)
        seeds = _spread_seeds(Matrix(costs, range(samples)), count, random)
        return relax(costs, seeds, steps, max_swaps)
    size = max(_SUBSET, 3 * count, min(40 * count, samples // 2, _LARGE_SUBSET))
    tries = np.clip(samples // size - 1, 1, 2 if wide else 6)  # a small share of the passes that follow
    rough = (_from_subset(space, count, size, random, max_swaps) for _ in range(tries))
    return _swap_with_all(space, min(rough, key=lambda medoids: medoids.cost), max_swaps)


def _from_subset(space: Space, count: int, size: int, random: np.random.Generator, max_swaps: int) -> Medoids:
    """Solve a weighted subset, then swap the medoids with the samples near them."""
    seeds = _spread_seeds(space, count, random)
    subset = np.union1d(seeds, random.choice(len(space), size - count, replace=False))
    followers = np.bincount(nearest_in_tiles(space[subset], 1, space)[1][:, 0], minlength=len(subset))
    costs = all_distances(space[subset], instead=_FEWER)
    costs *= np.maximum(followers, 1)[:, None]
    rough = relax(costs, np.searchsorted(subset, seeds), _STEPS_ON_SUBSET, max_swaps)
    medoids, assignment = _swap_with(space, Medoids(subset[rough.indices], np.inf, 0), _NOBODY, 0)
    while True:
        near = _best_of_each(assignment.first, assignment.slots)[: max(8 * count, len(space) // 50)]
        candidates = near[_promising(space, space[near], assignment, count)[: _held(space, count)]]
        before = medoids.swaps
        medoids, assignment = _swap_with(space, medoids, candidates, max_swaps)
        if medoids.swaps == before:
            return medoids


def _swap_with_all(space: Space, medoids: Medoids, max_swaps: int) -> Medoids:
    """Swap until no sample would lower the cost. Between full passes only a shortlist is priced."""
    count, shortlist = len(medoids.indices), None
    held = _held(space, count)
    medoids, assignment = _swap_with(space, medoids, _NOBODY, 0)
    while True:
        ranked = _promising(space, space if shortlist is None else space[shortlist], assignment, count)
        before, candidates = medoids.swaps, ranked if shortlist is None else shortlist[ranked]
        medoids, assignment = _swap_with(space, medoids, candidates[:held], max_swaps)
        if shortlist is None and medoids.swaps == before:
            return medoids
        if shortlist is None:
            shortlist = np.sort(ranked[: max(held, len(space) // 10)])
        elif medoids.swaps == before:
            shortlist = None


def _swap_with(
    space: Space, medoids: Medoids, candidates: Indices, max_swaps: int
) -> tuple[Medoids, Assignment]:
    """Descend among some candidates, whose distances to all samples are held meanwhile."""
    columns, slots = np.concatenate([medoids.indices, candidates]), np.arange(len(medoids.indices))
    costs = all_distances(space, space[columns], instead=_FEWER)
    chosen, assignment, swaps = descend(costs, slots, max(max_swaps - medoids.swaps, 0))
    return Medoids(columns[chosen], assignment.first.sum(), medoids.swaps + swaps), assignment


def _held(space: Space, count: int) -> int:
    return max(2 * count, min(_HELD_DISTANCES // len(space), 12 * count))


def _promising(space: Space, candidates: Space, assignment: Assignment, count: int) -> Indices:
    """The candidates, best first; none if no swap would help."""
    changes, slots = price_swaps(space, candidates, assignment, count)
    return _best_of_each(changes, slots) if changes.min() < -TOLERANCE * assignment.first.sum() else _NOBODY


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


def _best_of_each(values: Floats, slots: Indices) -> Indices:
    """An order in which every slot's lowest value comes before any slot's second lowest, and so on."""
    order = np.lexsort((values, slots))
    ranks = np.arange(len(order)) - np.searchsorted(slots[order], slots[order])
    return order[np.lexsort((values[order], ranks))]
