"""k-means: the centres with the least sum of squared distances to their samples.

One channel is solved exactly by `optimal_partition`. For more, greedy k-means++ seeds are improved by moves
out of local optima, on a coreset if the samples are many, and `lloyd` settles them on all samples.

Lloyd's iterations cannot carry a spare centre across a gap to where one is missing. A move can: it drops a
centre by merging two clusters and spends it on splitting a third, as ISODATA does. Moves that gain more than
they cost are made together; a few that fall short are tried too, since the neighbours then settle better.

A cluster is cut across its longest axis, which a few power iterations find.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from voxlearn.algorithms.arrays import Floats, Labels, Reals
from voxlearn.algorithms.kmeans.lloyd import Centres, label_and_measure, lloyd
from voxlearn.algorithms.sampling.coreset import stand_in
from voxlearn.algorithms.sampling.nearest_centre import (
    distances_in_block,
    label_block,
    nearest_centres,
    squared_distances,
)
from voxlearn.algorithms.sampling.samples import Block, Samples, as_samples
from voxlearn.algorithms.thresholding import optimal_partition
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import map_blocks, serial_blas

Move = tuple[int, int, int]  # the centre that takes over, the one that is dropped, and the one to split

_MOST_LONG_SHOTS = 2  # moves that are tried although they cost more than they gain
_LONG_SHOT_BUDGET = 2e7  # samples x channels x centres, summed over them
_MOST_COST_PER_GAIN = 6  # a costlier move never pays once the neighbours have settled
_TRIAL_ITERATIONS = 4  # one that pays has done so by then
_LEAST_GAIN = 1e-4  # of the sum of squared errors
_GAIN_PAST_BUDGET = 3e-3  # past the budget, a round of moves must gain this much to earn another

_JUDGED_VALUES = 2**14  # a cluster with more is judged by a part of its samples,
_JUDGED_SAMPLES = 256  # but by about this many at least
_POWER_ITERATIONS = 4
_VALUES_AT_ONCE = 2**17  # they stay in the cache through the power iterations

_MOST_ROUNDS = 30


def fit_kmeans(
    samples: Samples | ArrayLike,
    clusters: int,
    *,
    seed: int = 0,
    starts: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
) -> Centres:
    """The best centres that can be found quickly, in rising order of the first channel."""
    samples = as_samples(samples)
    if samples.channels == 1:
        best = optimal_partition(samples, clusters, bins=int(np.clip(64 * clusters, 2**12, 2**16)))
        return Centres(best.means[:, None], best.weights, (best.inertia,))
    samples.require_distinct(clusters)
    few = stand_in(samples, clusters, seed)
    rng = np.random.default_rng(seed)
    fits = []
    for _ in range(starts):
        fit = lloyd(few, spread_seeds(few, clusters, rng), max_iter=max_iter, tol=tol)
        fits.append(_split_and_drop(few, fit, max_iter=max_iter, tol=tol))
    fit = min(fits, key=lambda fit: fit.history[-1])
    if few is not samples:
        fit = lloyd(samples, fit.centres, max_iter=max_iter, tol=tol)
    order = np.lexsort(fit.centres.T[:8][::-1])
    return Centres(fit.centres[order], fit.weights[order], fit.history, fit.converged)


def sweep_kmeans(samples: Samples | ArrayLike, most: int, *, seed: int = 0) -> list[Centres]:
    """Fits with 1 to `most` clusters, or as many as there are distinct samples. Each grows from the last."""
    samples = as_samples(samples)
    most = len(samples.distinct(most))
    few = stand_in(samples, most, seed)
    fits = [lloyd(few, few.summary.mean[None])]
    for count in track(range(2, most + 1), "Trying numbers of clusters"):
        if samples.channels == 1:
            fits.append(fit_kmeans(few, count))
        else:
            fits.append(_split_and_drop(few, lloyd(few, _with_one_more(few, fits[-1]))))
    if few is samples:
        return fits
    return [lloyd(samples, fit.centres, max_iter=2) for fit in fits]


def assign(samples: Samples, centres: Reals) -> tuple[Labels, float]:
    """The nearest centre of each sample in memory, and the weighted sum of squared distances to those."""
    labels = np.empty(samples.count, np.int32)
    return labels, samples.sum_blocks(label_and_measure, np.asarray(centres, np.float64), labels)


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


def _split_and_drop(samples: Samples, fit: Centres, *, max_iter: int = 300, tol: float = 1e-4) -> Centres:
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
        fit = better
        if not fit.converged:
            fit = lloyd(samples, fit.centres, max_iter=max_iter, tol=tol)
        if not long_shots and fit.history[-1] > (1 - _GAIN_PAST_BUDGET) * error:
            break
    return fit


def _with_one_more(samples: Samples, fit: Centres) -> Floats:
    """The centres after splitting the cluster that gains most."""
    splits = best_splits(samples, fit.centres)
    target = int(np.argmax(fit.weights * splits.savings))
    return np.vstack([np.delete(fit.centres, target, axis=0), splits.halves[target]])


@dataclass(frozen=True, eq=False)
class Splits:
    """Clusters by halves by channels, and the squared error that each split saves for a unit of weight."""

    halves: Floats
    savings: Floats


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
    distances = np.minimum(distances_in_block(block, candidates), errors[block.span])
    return [(block.span, distances, np.einsum("ij,j->i", distances, block.weights))]


def best_splits(samples: Samples, centres: Floats) -> Splits:
    """A cluster whose samples are all equal saves nothing, and both of its halves are its centre."""
    count, channels = centres.shape
    labels = np.where(samples.weights > 0, nearest_centres(samples, centres), count)
    by_cluster = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")
    sizes = np.bincount(labels, minlength=count)[:count]
    firsts = sizes.cumsum() - sizes
    strides = 1 + sizes // max(_JUDGED_VALUES // channels, _JUDGED_SAMPLES)
    judged = np.arange(np.ceil(sizes / strides).max(), dtype=np.intp)
    splits = Splits(np.repeat(centres[:, None], 2, axis=1), np.zeros(count))
    divisible = np.flatnonzero(sizes > 1)

    def split(start: int, stop: int) -> None:
        clusters = divisible[start:stop]
        places = strides[clusters, None] * judged
        inside = places < sizes[clusters, None]  # a small cluster is padded with its first sample, weightless
        members = by_cluster[firsts[clusters, None] + places * inside]
        found = _cut_across_longest_axis(samples.take(members), samples.weights[members] * inside)
        splits.savings[clusters] = found.savings
        splits.halves[clusters[found.savings > 0]] = found.halves[found.savings > 0]

    with serial_blas:
        map_blocks(split, len(divisible), 1 + _VALUES_AT_ONCE // (len(judged) * channels))
    return splits


def _cut_across_longest_axis(rows: Floats, weights: Floats) -> Splits:
    """`rows` are clusters by samples by channels, and are overwritten."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    origins = rows[:, :1].copy()
    rows -= origins  # equal samples become exactly 0
    means = shares[:, None] @ rows
    rows -= means
    squares = np.vecdot(rows, rows)
    reach = squares.max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    along = np.arange(rows.shape[1]) == squares.argmax(axis=1, keepdims=True)
    for _ in range(1 + _POWER_ITERATIONS):
        axes = (shares * along)[:, None] @ rows
        along = (rows @ axes.mT)[..., 0] / reach
        along /= np.abs(along).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    clusters, order = np.arange(len(rows))[:, None], along.argsort(axis=1)
    below = shares[clusters, order].cumsum(axis=1)
    moments = (shares * along)[clusters, order].cumsum(axis=1)
    between = moments**2 / np.maximum(below * (1 - below), 1e-15)
    last = order[clusters, between.argmax(axis=1, keepdims=True)]
    upper = along > along[clusters, last]
    sides = np.stack([shares * ~upper, shares * upper], axis=1)
    totals = sides.sum(axis=2, keepdims=True)
    halves = sides @ rows / totals.clip(np.finfo(float).tiny)
    gaps = halves[:, 1] - halves[:, 0]
    return Splits(origins + means + halves, totals.prod(axis=(1, 2)) * np.vecdot(gaps, gaps))


@dataclass(frozen=True)
class SizeRules:
    """Limits on a cluster's total weight, and on its standard deviation along any channel."""

    min_size: float = 0.0
    max_size: float = np.inf
    max_spread: float = np.inf


def isodata(
    samples: Samples, fit: Centres, rules: SizeRules, *, max_iter: int = 300, tol: float = 1e-4
) -> Centres:
    """Drop clusters that are too small and split those too large (Ball and Hall, 1965).

    The least size always holds in the end. Where the rules contradict it, the result is not `converged`.
    """

    def settled(centres: Floats) -> Centres:
        while True:
            fit = lloyd(samples, centres, max_iter=max_iter, tol=tol)
            sizes = _sizes_and_spreads(samples, fit.centres)[0]
            small = np.count_nonzero(sizes < rules.min_size)
            if not small or len(sizes) == 1:
                return fit
            # The smaller half only: their samples may lift the others over the limit.
            centres = np.delete(fit.centres, np.argsort(sizes, kind="stable")[: (small + 1) // 2], axis=0)

    fit = settled(fit.centres)
    for _ in range(_MOST_ROUNDS):
        sizes, spreads = _sizes_and_spreads(samples, fit.centres)
        large = (sizes > rules.max_size) | (spreads > rules.max_spread)
        if not large.any():
            return fit
        splits = best_splits(samples, fit.centres)
        large &= (sizes >= 2 * rules.min_size) & (splits.savings > 0)
        grown = settled(np.vstack([fit.centres[~large], *splits.halves[large]]))
        if len(grown.centres) <= len(fit.centres):
            break
        fit = grown
    return replace(fit, converged=False)


def _sizes_and_spreads(samples: Samples, centres: Floats) -> tuple[Floats, Floats]:
    sums = samples.sum_blocks(_sum_squares, centres)
    return sums[0], np.sqrt(sums[1:].max(axis=0) / np.where(sums[0] > 0, sums[0], 1))


def _sum_squares(block: Block, centres: Floats) -> Floats:
    """Each cluster's weight, then a row for each channel's weighted squared deviations."""
    labels = label_block(block, centres)
    terms = [block.weights, *(block.weights * (block.values - centres[labels].T) ** 2)]
    return np.array([np.bincount(labels, term, len(centres)) for term in terms])
