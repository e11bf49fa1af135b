"""Two classical variants of k-means: centres that move after every sample, and ISODATA's rules."""

from dataclasses import dataclass, replace

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices, Labels, Reals
from voxlearn.algorithms.kmeans.lloyd import Centres, inertia_of_means, lloyd
from voxlearn.algorithms.kmeans.splits import best_splits
from voxlearn.algorithms.sampling.nearest import label_block, nearest_centres
from voxlearn.algorithms.sampling.samples import Block, Samples
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track

_MOST_ROUNDS = 30


@dataclass(frozen=True)
class SizeRules:
    """Limits on a cluster's total weight, and on its standard deviation along any channel."""

    min_size: float = 0.0
    max_size: float = np.inf
    max_spread: float = np.inf


def online_kmeans(samples: Samples, start: Reals, *, max_iter: int = 300, tol: float = 1e-4) -> Centres:
    """MacQueen's k-means (1967): a sample that changes cluster moves both centres at once.

    The samples are in memory and are visited in order, on one thread, until a pass ends as in `lloyd`.
    """
    first = lloyd(samples, start, max_iter=1)
    labels = nearest_centres(samples, start)
    members = np.bincount(labels[samples.weights > 0], minlength=len(start))
    weights = np.bincount(labels, samples.weights, len(start)).astype(np.float64)
    centres, history, converged = first.centres, list(first.history), False
    if not members.all():  # `lloyd` has moved the empty clusters onto samples
        return online_kmeans(samples, centres, max_iter=max_iter, tol=tol)
    for _ in track(range(1, max_iter), "k-means"):
        previous, centres = centres, centres.copy()
        for block in samples.blocks:
            _visit(block.values, block.weights, labels[block.span], centres, weights, members)
        between = float((weights * np.square(centres - samples.summary.mean).sum(axis=1)).sum())
        history.append(inertia_of_means(samples, centres, between))
        if converged := bool(((centres - previous) ** 2).sum() <= tol * samples.summary.variance.mean()):
            break
    return Centres(centres, weights, tuple(history), converged)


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


@kernel(fastmath={"reassoc", "contract"})
def _visit(
    values: Reals, weights: Floats, labels: Labels, centres: Floats, sizes: Floats, members: Indices
) -> None:
    for sample in range(len(weights)):
        old, weight = labels[sample], weights[sample]
        new, least = 0, np.inf
        for label in range(len(centres)):
            distance = 0.0
            for channel in range(len(values)):
                distance += (values[channel, sample] - centres[label, channel]) ** 2
            if distance < least:
                new, least = label, distance
        if new == old or weight == 0 or members[old] == 1:
            continue
        labels[sample] = new
        for label, sign in ((np.int64(old), -1), (new, 1)):  # type: ignore[assignment]
            members[label] += sign
            sizes[label] += sign * weight
            step = sign * weight / sizes[label]
            for channel in range(len(values)):
                centres[label, channel] += step * (values[channel, sample] - centres[label, channel])
