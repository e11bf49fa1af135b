"""Lloyd's iterations: give each sample to its nearest centre, and move each centre to its samples' mean.

Most samples keep their centre, and cost one comparison. A block remembers by what margin each sample's
centre won, and looks again only once the centres have drifted that far (Hamerly, "Making k-means even
faster", 2010). Only samples that change centre touch the sums. The result is that of plain iterations.

MacQueen's online variant, which moves the centres after every sample, is here too.
"""

from dataclasses import dataclass

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices, Labels, Reals
from voxlearn.algorithms.sampling.nearest_centre import Positions, nearest_centres, two_nearest
from voxlearn.algorithms.sampling.samples import Block, Samples
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track

_WEIGHT, _MEMBERS = -2, -1  # the columns of a tally that follow the channels' sums


@dataclass(frozen=True, eq=False)
class Centres:
    """Fitted centres, one a row. `nearest_centres` labels any samples with them."""

    centres: Floats
    weights: Floats
    """The total weight of each centre's samples."""
    history: tuple[float, ...]
    """The sum of squared errors after each iteration."""
    converged: bool = True


def lloyd(samples: Samples, start: Reals, *, max_iter: int = 300, tol: float = 1e-4) -> Centres:
    """Iterate until the centres' squared moves sum to at most `tol` times the channels' mean variance."""
    summary = samples.summary
    samples = samples.remembering()
    centres, drift = np.array(start, np.float64), np.zeros(len(start))
    history = []
    settled = tol * float(summary.variance.mean())
    for _ in track(range(max_iter), "k-means"):
        tally = samples.sum_blocks(_tally_block, centres, drift)
        any_empty = not tally[:, _MEMBERS].all()
        if any_empty:
            tally = _refill_empty(samples, centres, tally)
            samples = samples.remembering()  # sum afresh: an outlier may have swamped its cluster's sum
        previous, centres = centres, tally[:, :_WEIGHT] / tally[:, _WEIGHT, None]
        moves = np.linalg.norm(centres - previous, axis=1)
        # A sample's own centre may have moved straight away from it, and any other straight towards it.
        longest = np.sort(moves)[-2:]
        drift = drift + moves + np.where(moves == longest[-1], longest[0], longest[-1])
        history.append(_inertia_of_means(samples, centres, tally[:, _WEIGHT]))
        converged = not any_empty and moves @ moves <= settled
        if converged:
            break
    return Centres(centres, tally[:, _WEIGHT], tuple(history), bool(converged))


def _inertia_of_means(samples: Samples, means: Floats, weights: Floats) -> float:
    """The sum of squared errors of clusters: all variation less that between their means.

    Beside a far outlier that difference is lost to rounding, and the errors are measured instead.
    """
    total = samples.summary.variation
    between = float(weights @ np.square(means - samples.summary.mean).sum(axis=1))
    if total - between > 1e-9 * total:
        return total - between
    return samples.sum_blocks(label_and_measure, means)


def label_and_measure(block: Block, centres: Floats, labels: Labels | None = None) -> float:
    """A block's sum of squared errors. Its samples' nearest centres are written to their part of `labels`."""
    winners, (distances, _) = two_nearest(block, centres)
    if labels is not None:
        labels[block.span] = winners
    return float(np.einsum("i,i->", np.square(distances, dtype=np.float64), block.weights))


def _tally_block(block: Block, centres: Floats, drift: Floats) -> Floats:
    """For each centre, the weighted sum of its samples, their weight, and how many have any weight."""
    chosen: Positions
    if block.memory:
        labels, due, tally = block.memory["lloyd"]
        chosen = np.empty(len(block), np.uint32)
        chosen = chosen[: _find_overdue(labels, due, drift.astype(due.dtype, copy=False), chosen)]
    else:
        labels, due = np.full(len(block), -1, np.int32), np.empty(len(block), block.values.dtype)
        tally = np.zeros((len(centres), len(block.values) + 2))
        block.memory["lloyd"] = labels, due, tally
        chosen = np.arange(len(block), dtype=np.uint32)
    winners, distances = two_nearest(block, centres, chosen)
    _transfer(block.values, block.weights, chosen, winners, distances, drift, labels, due, tally)
    return tally.copy()


def _refill_empty(samples: Samples, centres: Floats, tally: Floats) -> Floats:
    """Give each empty cluster one of the samples furthest from their centres, as scikit-learn does."""
    empty = np.flatnonzero(tally[:, _MEMBERS] == 0).tolist()
    for _, label, entry in sorted(samples.sum_blocks(_furthest, centres), key=lambda found: -found[0]):
        if empty and tally[label, _MEMBERS] > 1:
            tally[label] -= entry
            tally[empty.pop(0)] = entry
    return tally


def _furthest(block: Block, centres: Floats) -> list[tuple[float, int, Floats]]:
    """The distance, label and entry in a tally of as many outlying samples as there are centres."""
    labels, (distances, _) = two_nearest(block, centres)
    weighty = np.flatnonzero(block.weights)
    return [
        (distances[i], labels[i], np.append(block.weights[i] * block.values[:, i], [block.weights[i], 1]))
        for i in weighty[np.argsort(-distances[weighty], kind="stable")[: len(centres)]]
    ]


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
        history.append(_inertia_of_means(samples, centres, weights))
        if converged := bool(((centres - previous) ** 2).sum() <= tol * samples.summary.variance.mean()):
            break
    return Centres(centres, weights, tuple(history), converged)


@kernel
def _find_overdue(labels: Labels, due: Reals, drift: Reals, chosen: Positions) -> int:
    count = np.uint64(0)
    for sample in range(len(labels)):
        chosen[count] = sample
        count += np.uint64(due[sample] <= drift[np.uint32(labels[sample])])
    return count  # type: ignore[return-value]


@kernel
def _transfer(
    values: Reals,
    weights: Floats,
    chosen: Positions,
    winners: Labels,
    distances: Reals,
    drift: Floats,
    labels: Labels,
    due: Reals,
    tally: Floats,
) -> None:
    """Note when the chosen samples are next due, and move those with a new centre between the sums."""
    for slot in range(len(chosen)):
        sample, new = chosen[slot], np.uint32(winners[slot])
        margin = distances[1, slot] - distances[0, slot]
        due[sample] = 0.9999 * (drift[new] + margin)  # early enough to cover rounding
        old = labels[sample]
        if old != new:
            labels[sample] = new
            _enter(values, sample, weights[sample], tally, new)
            if old >= 0:
                _enter(values, sample, -weights[sample], tally, np.uint32(old))


@kernel(inline=True)
def _enter(values: Reals, sample: int, weight: float, tally: Floats, label: np.uint32) -> None:
    channels = len(values)
    for channel in range(channels):
        tally[label, channel] += weight * values[channel, sample]
    tally[label, channels] += weight
    tally[label, channels + 1] += (weight > 0) - (weight < 0)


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
