"""Labelling under a Markov random field, by mean-field sweeps.

A voxel is in one of several states, each a mix of the classes. Face neighbours pay for the squared
difference of their mixes, less so along a long voxel edge; where every state is one class that is the
Potts model. A sweep replaces each voxel's expected mix by its posterior, given its own evidence and its
neighbours' last mixes (Zhang, IEEE Trans. Signal Processing 40(10), 1992). All voxels move at once, so
the result depends on no order. Cost per sweep: voxels x states x (features + classes).
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import aligned_zeros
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


@dataclass(frozen=True)
class Labelling:
    """Flat arrays on the lattice."""

    labels: NDArray[np.uint8]
    """1..K inside the mask and 0 outside."""
    shares: NDArray[np.uint16]

    def probabilities(self) -> NDArray[np.float32]:
        """For each class, the probability that it makes up most of the voxel."""
        return self.shares / np.maximum(self.shares.sum(0, dtype=np.float32), 1)


class _Sites(NamedTuple):
    """Flat arrays on the lattice. A sweep reads the mixes `old`, and writes `new` and `labels`."""

    features: NDArray[np.float32]
    inside: NDArray[np.uint8]
    strides: NDArray[np.int64]
    old: NDArray[np.uint16]
    new: NDArray[np.uint16]
    labels: NDArray[np.uint8]


class _Weights(NamedTuple):
    nearness: NDArray[np.float32]
    """What a neighbour counts for, along each axis."""
    slopes: NDArray[np.float32]
    """States by inputs: the features, then the neighbours' sum of each class."""
    intercepts: NDArray[np.float32]
    outputs: NDArray[np.float32]
    """Classes by states: what a state adds to the stored mix."""


def label_sites(
    lattice: Lattice, features: NDArray[np.float32], states: States, *, strength: float, sweeps: int
) -> Labelling:
    """Label each site from `features` (one flat row each). `strength` is what six unlike neighbours cost."""
    mixes, classes = states.mixes, states.mixes.shape[1]
    nearness = (lattice.rim / lattice.spacing**2 * strength / 6 / _WHOLE).astype(np.float32)
    # A term that all states share changes nothing, and without it pure states cost one product each.
    own_cost = (mixes**2).sum(1, keepdims=True) / 2
    agreement = mixes - own_cost if np.ptp(own_cost) else mixes
    slopes = np.hstack([states.slopes, agreement]).astype(np.float32)
    intercepts = states.intercepts.astype(np.float32)

    runs, inside = _occupied_runs(lattice), lattice.inside.view(np.uint8)
    old, new = lattice.zeros(np.uint16, classes), lattice.zeros(np.uint16, classes)
    labels = lattice.zeros(np.uint8)

    def update(sites: _Sites, weights: _Weights, start: int, stop: int) -> None:
        _sweep(runs[start:stop], sites, weights, aligned_zeros((sum(slopes.shape) + 4, _RUN), np.float32))

    majorities = np.eye(classes)[mixes.argmax(1)]
    for stored in track([mixes] * (sweeps if strength else 0) + [majorities], "Labelling"):
        sites = _Sites(features, inside, lattice.strides, old, new, labels)
        weights = _Weights(nearness, slopes, intercepts, np.ascontiguousarray(stored.T * _WHOLE, np.float32))
        map_blocks(partial(update, sites, weights), len(runs), max(1, 2**11 // len(slopes)))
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
def _sweep(runs: NDArray[np.int64], sites: _Sites, weights: _Weights, scratch: NDArray[np.float32]) -> None:
    features, inside, strides, old, new, labels = sites
    nearness, slopes, intercepts, outputs = weights
    state_count, input_count = slopes.shape
    inputs, odds = scratch[:input_count], scratch[input_count:-4]
    best, scale, share, winner = scratch[-4], scratch[-3], scratch[-2], scratch[-1]
    for run in range(len(runs)):
        start, length = runs[run, 0], runs[run, 1] - runs[run, 0]
        for row in range(len(features)):
            own = features[row][start:]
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

        used, found = inside[start:], labels[start:]
        for i in range(length):
            best[i], winner[i], scale[i] = f32(0), f32(0), f32(used[i]) / scale[i]
        for row in range(len(new)):
            _combine(outputs[row], f32(0), odds, length, share)
            stored = new[row][start:]
            for i in range(length):
                value = share[i] * scale[i]
                stored[i] = np.int32(value + f32(0.5))
                # As a maximum of floats, since a conditional store of bytes takes longer than all the rest.
                winner[i] = max(winner[i], f32(row + 1) * f32(value > best[i]))
                best[i] = max(best[i], value)
        for i in range(length):
            found[i] = np.int32(winner[i])


@kernel(inline=True, fastmath={"contract"})
def _sum_neighbours(
    field: NDArray[np.uint16],
    start: int,
    length: int,
    strides: NDArray[np.int64],
    nearness: NDArray[np.float32],
    total: NDArray[np.float32],
) -> None:
    below, above, z = field[start - strides[0] :], field[start + strides[0] :], nearness[0]
    behind, ahead, y = field[start - strides[1] :], field[start + strides[1] :], nearness[1]
    left, right, x = field[start - strides[2] :], field[start + strides[2] :], nearness[2]
    for i in range(length):
        pull = f32(0)
        pull += z * (f32(below[i]) + f32(above[i]))
        pull += y * (f32(behind[i]) + f32(ahead[i]))
        total[i] = pull + x * (f32(left[i]) + f32(right[i]))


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
