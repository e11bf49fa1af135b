"""Lloyd's iterations: give each sample to its nearest centre, and move each centre to its samples' mean.

Most samples keep their centre, and cost one comparison. A block remembers by what margin each sample's
centre won, and looks again only once the centres have drifted that far (Hamerly, "Making k-means even
faster", 2010). Only samples that change centre touch the sums. The result is that of plain iterations.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.nearest import Indices, errors_in_block, label_block, two_nearest
from voxlearn.algorithms.samples import Block, Doubles, Floats, Labels, Samples
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track

_WEIGHT, _MEMBERS = -2, -1  # the columns of a tally that follow the channels' sums


@dataclass(frozen=True, eq=False)
class Centres:
    """Fitted centres, one a row. `nearest.nearest_centres` labels any samples with them."""

    centres: Doubles
    weights: Doubles
    """The total weight of each centre's samples."""
    history: tuple[float, ...]
    """The sum of squared errors after each iteration."""
    converged: bool = True


def lloyd(samples: Samples, start: Floats, *, max_iter: int = 300, tol: float = 1e-4) -> Centres:
    """Iterate until the centres' squared moves sum to at most `tol` times the channels' mean variance."""
    summary = samples.summary
    samples = samples.remembering()
    centres, drift = np.array(start, np.float64), np.zeros(len(start))
    history = []
    for _ in track(range(max_iter), "k-means"):
        tally = samples.sum_blocks(tally_block, centres, drift)
        if refilled := not tally[:, _MEMBERS].all():
            tally = _refill_empty(samples, centres, tally)
        weights = tally[:, _WEIGHT]
        previous, centres = centres, tally[:, :_WEIGHT] / weights[:, None]
        history.append(inertia_of_means(samples, centres, weights))
        moves = ((centres - previous) ** 2).sum(axis=1)
        if converged := not refilled and bool(moves.sum() <= tol * summary.variance.mean()):
            break
        drift = drift + _worst_loss_of_margin(np.sqrt(moves))
    return Centres(centres, weights, tuple(history), converged)


def inertia_of_means(samples: Samples, means: Doubles, weights: Doubles) -> float:
    """The sum of squared errors of clusters with these means and weights: all variation less theirs."""
    summary = samples.summary
    between = (weights * ((means - summary.mean) ** 2).sum(axis=1)).sum()
    return max(0.0, float(summary.weight * summary.variance.sum() - between))


def _worst_loss_of_margin(moves: Doubles) -> Doubles:
    """A sample's own centre may have moved straight away from it, and any other straight towards it."""
    runner_up, longest = np.sort(np.append(moves, 0))[-2:]
    return moves + np.where(moves == longest, runner_up, longest)


def tally_block(block: Block, centres: Doubles, drift: Doubles) -> Doubles:
    """For each centre, the weighted sum of its samples, their weight, and how many have any weight."""
    chosen: Indices
    if block.memory:
        labels, due, tally = block.memory["lloyd"]
        chosen = np.empty(len(block), np.uint32)
        chosen = chosen[: _find_overdue(labels, due, drift.astype(due.dtype), chosen)]
    else:
        labels, due = np.full(len(block), -1, np.int32), np.empty(len(block), block.values.dtype)
        tally = np.zeros((len(centres), len(block.values) + 2))
        block.memory["lloyd"] = labels, due, tally
        chosen = np.arange(len(block), dtype=np.uint32)
    winners, margins = two_nearest(block, centres, chosen)
    _transfer(block.values, block.weights, chosen, winners, margins, drift, labels, due, tally)
    return tally.copy()


def _refill_empty(samples: Samples, centres: Doubles, tally: Doubles) -> Doubles:
    """Give each empty cluster one of the samples furthest from their centres, as scikit-learn does."""
    empty = np.flatnonzero(tally[:, _MEMBERS] == 0).tolist()
    for _, label, entry in sorted(samples.sum_blocks(_furthest, centres), key=lambda found: -found[0]):
        if empty and tally[label, _MEMBERS] > 1:
            tally[label] -= entry
            tally[empty.pop(0)] = entry
    return tally


def _furthest(block: Block, centres: Doubles) -> list[tuple[float, int, Doubles]]:
    """The error, label and entry in a tally of as many outlying samples as there are centres."""
    labels = label_block(block, centres)
    errors = errors_in_block(block, centres, labels)
    weighty = np.flatnonzero(block.weights)
    return [
        (errors[i], labels[i], np.append(block.weights[i] * block.values[:, i], [block.weights[i], 1]))
        for i in weighty[np.argsort(-errors[weighty], kind="stable")[: len(centres)]]
    ]


@kernel
def _find_overdue(labels: Labels, due: Floats, drift: Floats, chosen: Indices) -> int:
    count = np.uint64(0)
    for sample in range(len(labels)):
        chosen[count] = sample
        count += np.uint64(due[sample] <= drift[np.uint32(labels[sample])])
    return count  # type: ignore[return-value]


@kernel
def _transfer(
    values: Floats,
    weights: Doubles,
    chosen: NDArray[np.uint32],
    winners: Labels,
    margins: Floats,
    drift: Doubles,
    labels: Labels,
    due: Floats,
    tally: Doubles,
) -> None:
    """Note when the chosen samples are next due, and move those with a new centre between the sums."""
    for slot in range(len(chosen)):
        sample, new = chosen[slot], np.uint32(winners[slot])
        due[sample] = 0.9999 * (drift[new] + margins[slot])  # early enough to cover rounding
        old = labels[sample]
        if old != new:
            labels[sample] = new
            _enter(values, sample, weights[sample], tally, new)
            if old >= 0:
                _enter(values, sample, -weights[sample], tally, np.uint32(old))


@kernel(inline=True)
def _enter(values: Floats, sample: int, weight: float, tally: Doubles, label: np.uint32) -> None:
    channels = len(values)
    for channel in range(channels):
        tally[label, channel] += weight * values[channel, sample]
    tally[label, channels] += weight
    tally[label, channels + 1] += (weight > 0) - (weight < 0)
