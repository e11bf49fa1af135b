"""Good centres for k-means: greedy k-means++ seeds, then moves out of local optima.

Lloyd's iterations cannot carry a spare centre across a gap to where one is missing. A move can: it drops a
centre by merging two clusters and spends it on splitting a third, as ISODATA does. Moves that gain more than
they cost are made together; some that fall short are tried too, since the neighbours then settle better.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from voxlearn.algorithms.lloyd import Centres, lloyd
from voxlearn.algorithms.nearest import nearest_centres, squared_distances
from voxlearn.algorithms.samples import Doubles, Floats, Samples
from voxlearn.runtime.threads import serial_blas

_MOST_GAMBLES = 6
_GAMBLING_BUDGET = 2e7  # samples x channels x centres, summed over the gambles
_VALUES_PER_SPLIT = 2**17  # a cluster with more is judged by a part of its samples
_WORTHWHILE = 1e-4  # of the sum of squared errors


@dataclass(frozen=True)
class Split:
    """Two centres in place of one, and the share of a unit weight's squared error that they save."""

    halves: Doubles
    saving: float


def spread_seeds(samples: Samples, count: int, rng: np.random.Generator) -> Doubles:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): of a few draws by squared distance, the best."""
    weights = samples.weights
    draws = 2 + int(np.log(count))
    seeds = [samples.take(_draw(weights, 1, rng))[0]]
    errors = squared_distances(samples, seeds[0][None])[0]
    for _ in range(1, count):
        candidates = samples.take(_draw(weights * errors, draws, rng))
        outcomes = np.minimum(squared_distances(samples, candidates), errors)
        best = np.einsum("ij,j->i", outcomes, weights).argmin()
        seeds.append(candidates[best])
        errors = outcomes[best]
    return np.array(seeds)


def random_seeds(samples: Samples, count: int, rng: np.random.Generator) -> Doubles:
    """Samples drawn by weight, none twice if there are enough."""
    weights = samples.weights
    too_few = np.count_nonzero(weights) < count
    return samples.take(rng.choice(len(weights), count, replace=too_few, p=weights / weights.sum()))


def split_and_drop(samples: Samples, fit: Centres, *, max_iter: int = 300, tol: float = 1e-4) -> Centres:
    """Make moves, each followed by Lloyd's iterations, for as long as they lower the squared error."""
    gambles = min(_MOST_GAMBLES, int(_GAMBLING_BUDGET / (samples.count * fit.centres.size)))
    while len(fit.centres) > 1:
        for start in _moves(fit, best_splits(samples, fit.centres), gambles):
            trial = lloyd(samples, start, max_iter=max_iter, tol=tol)
            if trial.history[-1] < (1 - _WORTHWHILE) * fit.history[-1]:
                fit = trial
                break
        else:
            break
    return fit


def with_one_more(samples: Samples, fit: Centres) -> Doubles:
    """The centres after splitting the cluster that gains most."""
    splits = best_splits(samples, fit.centres)
    target = int(np.argmax(fit.weights * [split.saving for split in splits]))
    return np.vstack([np.delete(fit.centres, target, axis=0), splits[target].halves])


def best_splits(samples: Samples, centres: Doubles) -> list[Split]:
    """For each cluster, its best cut across its longest axis."""
    labels = nearest_centres(samples, centres)
    weights = samples.weights
    splits = []
    with serial_blas:
        for label, centre in enumerate(centres):
            members = np.flatnonzero((labels == label) & (weights > 0))
            members = members[:: 1 + len(members) * samples.channels // _VALUES_PER_SPLIT]
            splits.append(_split(samples.take(members), weights[members], centre))
    return splits


def _draw(chances: Doubles, count: int, rng: np.random.Generator) -> np.ndarray:
    running = np.cumsum(chances)
    return np.searchsorted(running, (1 - rng.random(count)) * running[-1])


def _split(rows: Floats, weights: Doubles, centre: Doubles) -> Split:
    if len(rows) < 2 or (rows == rows[0]).all():
        return Split(np.array([centre, centre]), 0.0)
    shares = weights / weights.sum()
    mean = shares @ rows
    rows = rows - mean
    axis = rows[np.einsum("ij,ij->i", rows, rows).argmax()]
    for _ in range(4):  # power iteration
        axis = (shares * (rows @ (axis / np.abs(axis).max()))) @ rows
    along = rows @ (axis / np.abs(axis).max())
    order = np.argsort(along)
    below, above = np.cumsum(shares[order])[:-1], np.cumsum(shares[order][::-1])[-2::-1]
    cut = (np.cumsum((shares * along)[order])[:-1] ** 2 / (below * above)).argmax()
    pull = (shares * (along <= along[order[cut]])) @ rows
    return Split(mean + np.array([pull / below[cut], -pull / above[cut]]), pull @ pull / (below * above)[cut])


def _moves(fit: Centres, splits: list[Split], gambles: int) -> Iterator[Doubles]:
    """Starts to try: all sure moves at once, then single moves from the most promising down."""
    centres, weights = fit.centres, fit.weights
    gains = weights * [split.saving for split in splits]
    costs = squared_distances(centres.T, centres) / (1 / weights + 1 / weights[:, None])  # Ward's
    np.fill_diagonal(costs, np.inf)
    pairs = {(min(pair), max(pair)) for pair in enumerate(costs.argmin(axis=1).tolist())}
    merges = sorted(pairs, key=lambda pair: (costs[pair], pair))
    targets = [target for target in np.argsort(-gains, kind="stable").tolist() if gains[target] > 0]

    def moved(moves: list[tuple[int, int, int]]) -> Doubles:
        start = centres.copy()
        for kept, dropped, target in moves:
            start[kept] = np.average(centres[[kept, dropped]], axis=0, weights=weights[[kept, dropped]])
            start[[target, dropped]] = splits[target].halves
        return start

    sure: list[tuple[int, int, int]] = []
    busy: set[int] = set()
    for pair in merges:
        target = next((target for target in targets if target not in busy and target not in pair), None)
        if target is not None and busy.isdisjoint(pair) and gains[target] > costs[pair]:
            sure.append((*pair, target))
            busy.update(sure[-1])
    if sure:
        yield moved(sure)
    singles = [(*pair, target) for pair in merges[:gambles] for target in targets[:gambles]]
    singles.sort(key=lambda move: (move[2] in move[:2], costs[move[:2]] - gains[move[2]]))
    for kept, dropped, target in singles[:gambles]:
        yield moved([(dropped, kept, target) if target == dropped else (kept, dropped, target)])
