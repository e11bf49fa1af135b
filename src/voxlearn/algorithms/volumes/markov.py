"""Labelling under a Markov random field, by mean-field sweeps.

A voxel is in one of several states, each a mix of the classes. Face neighbours pay for the squared
difference of their mixes, less so along a long voxel edge; where every state is one class that is the
Potts model. A sweep replaces each voxel's expected mix by its posterior, given its own evidence and its
neighbours' last mixes (Zhang, IEEE Trans. Signal Processing 40(10), 1992). All voxels move at once, so
the result depends on no order. Cost per sweep: voxels x states x (features + classes).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.simd import exp32, f32
from voxlearn.algorithms.volumes.lattice import Lattice
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import map_blocks

_RUN = 512
_WHOLE = 65535  # mixes are stored as uint16, which halves the memory traffic


@dataclass(frozen=True)
class States:
    """A state's log-likelihood is `slopes @ features + intercepts`, up to a term that all states share."""

    slopes: NDArray[np.float64]
    intercepts: NDArray[np.float64]
    mixes: NDArray[np.float64]
    """States by classes; each row sums to 1."""

    @classmethod
    def of_log_probabilities(cls, classes: int) -> "States":
        """For features that are each class's log-probability already."""
        return cls(np.eye(classes), np.zeros(classes), np.eye(classes))


@dataclass(frozen=True)
class Labelling:
    """Flat arrays on the lattice."""

    labels: NDArray[np.uint8]
    """1..K inside the mask and 0 outside."""
    shares: NDArray[np.uint16]

    def probabilities(self) -> NDArray[np.float32]:
        """For each class, the probability that it makes up most of the voxel."""
        return self.shares / np.maximum(self.shares.sum(0, dtype=np.float32), 1)


def label_sites(
    lattice: Lattice, features: NDArray[np.float32], states: States, *, strength: float, sweeps: int = 5
) -> Labelling:
    """Label each site from `features` (one flat row each). `strength` is what six unlike neighbours cost."""
    mixes = states.mixes
    classes = mixes.shape[1]
    nearness = lattice.rim / lattice.spacing**2
    nearness = (nearness * strength / 6 / _WHOLE).astype(np.float32)
    agreement = mixes - (mixes**2).sum(1, keepdims=True) / 2
    slopes = np.hstack([states.slopes, agreement]).astype(np.float32)
    intercepts = states.intercepts.astype(np.float32)
    majorities = np.eye(classes)[mixes.argmax(1)]

    runs = _occupied_runs(lattice)
    old, new = lattice.zeros(np.uint16, classes), lattice.zeros(np.uint16, classes)
    labels = lattice.zeros(np.uint8)
    runs_per_block = max(1, 2**13 // slopes.size)

    def sweep(outputs: NDArray[np.float32], old: NDArray[np.uint16], new: NDArray[np.uint16]) -> None:
        def update(start: int, stop: int) -> None:
            scratch = np.empty((sum(slopes.shape) + 3, _RUN), np.float32)
            site_data = (features, lattice.inside.view(np.uint8), old, new, labels)
            _sweep(
                runs[start:stop], site_data, lattice.strides, nearness, (slopes, intercepts, outputs), scratch
            )

        map_blocks(update, len(runs), runs_per_block)

    for outputs in track([mixes] * (sweeps if strength else 0) + [majorities], "Labelling"):
        sweep(np.ascontiguousarray(outputs.T * _WHOLE, np.float32), old, new)
        old, new = new, old
    return Labelling(labels, old)


def _occupied_runs(lattice: Lattice) -> NDArray[np.int64]:
    """The (start, stop) of each stretch of sites that holds part of the mask."""
    margin = int(lattice.strides.max())
    stop = len(lattice.inside) - margin
    starts = np.arange(margin, stop, _RUN)
    starts = starts[np.logical_or.reduceat(lattice.inside, starts)]
    return np.column_stack([starts, np.minimum(starts + _RUN, stop)])


@kernel(fastmath=True)
def _sweep(
    runs: NDArray[np.int64],
    site_data: tuple[
        NDArray[np.float32], NDArray[np.uint8], NDArray[np.uint16], NDArray[np.uint16], NDArray[np.uint8]
    ],
    strides: NDArray[np.int64],
    nearness: NDArray[np.float32],
    model: tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.float32]],
    scratch: NDArray[np.float32],
) -> None:
    features, inside, old, new, labels = site_data
    slopes, intercepts, outputs = model
    state_count, input_count = slopes.shape
    inputs, odds = scratch[:input_count], scratch[input_count:-3]
    best, scale, share = scratch[-3], scratch[-2], scratch[-1]
    for run in range(len(runs)):
        start, stop = runs[run, 0], runs[run, 1]
        length = stop - start
        for row in range(len(features)):
            own = features[row][start:stop]
            for i in range(length):
                inputs[row, i] = own[i]
        for row in range(len(old)):
            _sum_neighbours(old[row], start, length, strides, nearness, inputs[len(features) + row])

        for i in range(length):
            best[i], scale[i] = f32(-1e30), f32(0)
        for state in range(state_count):
            _combine(slopes[state], intercepts[state], inputs, length, odds[state])
            for i in range(length):
                best[i] = max(best[i], odds[state, i])
        for state in range(state_count):
            for i in range(length):
                odds[state, i] = exp32(odds[state, i] - best[i])
                scale[i] += odds[state, i]

        used, winner = inside[start:stop], labels[start:stop]
        for i in range(length):
            best[i], scale[i] = f32(0), f32(used[i]) / scale[i]
        for row in range(len(new)):
            _combine(outputs[row], f32(0), odds, length, share)
            stored = new[row][start:stop]
            for i in range(length):
                value = share[i] * scale[i]
                stored[i] = np.int32(value + f32(0.5))
                winner[i] = row + 1 if value > best[i] else winner[i]
                best[i] = max(best[i], value)


@kernel(inline=True, fastmath=True)
def _sum_neighbours(
    field: NDArray[np.uint16],
    start: int,
    length: int,
    strides: NDArray[np.int64],
    nearness: NDArray[np.float32],
    total: NDArray[np.float32],
) -> None:
    for i in range(length):
        total[i] = 0
    for axis in range(3):
        before, after, weight = field[start - strides[axis] :], field[start + strides[axis] :], nearness[axis]
        for i in range(length):
            total[i] += weight * (f32(before[i]) + f32(after[i]))


@kernel(inline=True, fastmath=True)
def _combine(
    weights: NDArray[np.float32],
    constant: np.float32,
    rows: NDArray[np.float32],
    length: int,
    total: NDArray[np.float32],
) -> None:
    for i in range(length):
        total[i] = constant
    for row in range(len(weights)):
        weight = weights[row]
        if weight != 0:
            for i in range(length):
                total[i] += weight * rows[row, i]
