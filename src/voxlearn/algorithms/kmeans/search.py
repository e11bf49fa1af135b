"""Good centres for k-means: greedy k-means++ seeds, then moves out of local optima.

Lloyd's iterations cannot carry a spare centre across a gap to where one is missing. A move can: it drops a
centre by merging two clusters and spends it on splitting a third, as ISODATA does. Moves that gain more than
they cost are made together; a few that fall short are tried too, since the neighbours then settle better.
"""

from collections.abc import Iterator

import numpy as np

from voxlearn.algorithms.arrays import Floats, Reals
from voxlearn.algorithms.kmeans.lloyd import Centres, lloyd
from voxlearn.algorithms.kmeans.splits import Splits, best_splits
from voxlearn.algorithms.sampling.nearest import distances_in_block, squared_distances
from voxlearn.algorithms.sampling.samples import Block, Samples
from voxlearn.runtime.jit import kernel

Move = tuple[int, int, int]  # the centre that takes over, the one that is dropped, and the one to split

_MOST_LONG_SHOTS = 2  # moves that are tried although they cost more than they gain
_LONG_SHOT_BUDGET = 2e7  # samples x channels x centres, summed over them
_MOST_COST_PER_GAIN = 6  # a costlier move never pays once the neighbours have settled
_TRIAL_ITERATIONS = 4  # one that pays has done so by then
_LEAST_GAIN = 1e-4  # of the sum of squared errors
_GAIN_PAST_BUDGET = 3e-3  # past the budget, a round of moves must gain this much to earn another


def spread_seeds(samples: Samples, count: int, rng: np.random.Generator) -> Floats:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): of a few draws by squared distance, the best."""
    draws = 2 + int(np.log(count))
    errors, chances = np.full(samples.count, np.inf), samples.weights
    seeds = np.empty((count, samples.channels))
    for index in range(count):
        running = chances.cumsum()
        marks = (1 - rng.random(draws if index else 1)) * running[-1]
        candidates = samples.take(running.searchsorted(marks))
        outcomes = samples.sum_blocks(_try_candidates, candidates, errors)
        best = np.add.reduce([totals for _, _, totals in outcomes]).argmin()
        for span, distances, _ in outcomes:
            errors[span] = distances[best]
        seeds[index], chances = candidates[best], samples.weights * errors
    return seeds


def random_seeds(samples: Samples, count: int, rng: np.random.Generator) -> Floats:
    """Samples drawn by weight, none twice if there are enough."""
    weights = samples.weights
    too_few = int(np.count_nonzero(weights)) < count
    return samples.take(rng.choice(len(weights), count, replace=too_few, p=weights / weights.sum()))


def split_and_drop(samples: Samples, fit: Centres, *, max_iter: int = 300, tol: float = 1e-4) -> Centres:
    """Make moves, each followed by Lloyd's iterations, for as long as they lower the squared error."""
    long_shots = min(_MOST_LONG_SHOTS, int(_LONG_SHOT_BUDGET / (samples.count * fit.centres.size)))
    while len(fit.centres) > 1:
        error = fit.history[-1]
        starts = _moves(fit, best_splits(samples, fit.centres), long_shots)
        trials = (
            lloyd(samples, start, max_iter=min(max_iter, _TRIAL_ITERATIONS), tol=tol) for start in starts
        )
        better = next((trial for trial in trials if trial.history[-1] < (1 - _LEAST_GAIN) * error), None)
        if better is None:
            break
        fit = better if better.converged else lloyd(samples, better.centres, max_iter=max_iter, tol=tol)
        if not long_shots and fit.history[-1] > (1 - _GAIN_PAST_BUDGET) * error:
            break
    return fit


def with_one_more(samples: Samples, fit: Centres) -> Floats:
    """The centres after splitting the cluster that gains most."""
    splits = best_splits(samples, fit.centres)
    target = int(np.argmax(fit.weights * splits.savings))
    return np.vstack([np.delete(fit.centres, target, axis=0), splits.halves[target]])


def _moves(fit: Centres, splits: Splits, long_shots: int) -> Iterator[Floats]:
    """Starts to try: all sure moves at once, then single moves from the most promising down."""
    gains = (fit.weights * splits.savings).tolist()
    targets = sorted((target for target, gain in enumerate(gains) if gain), key=lambda target: -gains[target])
    merges = _cheapest_merges(fit)
    sure: list[Move] = []
    busy: set[int] = set()
    for pair, cost in merges:
        target = next((target for target in targets if target not in busy and target not in pair), None)
        if target is not None and busy.isdisjoint(pair) and gains[target] > cost:
            sure.append((*pair, target))
            busy.update(sure[-1])
    if sure:
        yield _moved(fit, splits, sure)
    singles = sorted(
        (target in pair, cost - gains[target], pair[::-1] if target == pair[1] else pair, target)
        for pair, cost in merges[:3]
        for target in targets[:3]
        if cost < _MOST_COST_PER_GAIN * gains[target]
    )
    for _, _, (kept, dropped), target in singles[:long_shots]:
        yield _moved(fit, splits, [(kept, dropped, target)])


def _cheapest_merges(fit: Centres) -> list[tuple[tuple[int, int], float]]:
    """Each cluster with the one that it would join most cheaply, by rising cost in squared error (Ward's)."""
    costs = squared_distances(fit.centres.T, fit.centres) / (1 / fit.weights + 1 / fit.weights[:, None])
    np.fill_diagonal(costs, np.inf)
    pairs = sorted({(min(pair), max(pair)) for pair in enumerate(costs.argmin(axis=1).tolist())})
    return sorted(((pair, costs.item(pair)) for pair in pairs), key=lambda merge: merge[1])


def _moved(fit: Centres, splits: Splits, moves: list[Move]) -> Floats:
    centres = fit.centres.copy()
    for kept, dropped, target in moves:
        share = fit.weights[dropped] / (fit.weights[kept] + fit.weights[dropped])
        centres[kept] += share * (centres[dropped] - centres[kept])
        centres[target], centres[dropped] = splits.halves[target]
    return centres


def _try_candidates(block: Block, candidates: Floats, errors: Floats) -> list[tuple[slice, Reals, Floats]]:
    """Where a block lies, its samples' errors if each candidate joined the seeds, and their weighted sums."""
    distances, totals = distances_in_block(block, candidates), np.empty(len(candidates))
    _cap_and_sum(distances, errors[block.span], block.weights, totals)
    return [(block.span, distances, totals)]


@kernel(fastmath={"reassoc", "contract", "nnan", "nsz"})
def _cap_and_sum(distances: Reals, caps: Floats, weights: Floats, totals: Floats) -> None:
    for candidate in range(len(distances)):
        total = 0.0
        for sample in range(len(caps)):
            distance = min(np.float64(distances[candidate, sample]), caps[sample])
            distances[candidate, sample] = distance
            total += weights[sample] * distance
        totals[candidate] = total
