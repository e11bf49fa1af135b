"""Squared distances from samples to centres, and the nearest centre of each sample.

Distances are sums of squared differences, in the samples' own precision. Unlike the usual expansion into
dot products, that loses nothing far from the origin, and gives a sample the same label in any block.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.arrays import Floats, Labels, Reals
from voxlearn.algorithms.sampling.samples import Block, Samples, as_samples
from voxlearn.runtime.jit import kernel

Positions = NDArray[np.uint32]
"""Samples of a block, in rising order."""
Four = tuple[Any, Any, Any, Any]

_TILE = 256  # samples whose distances to all centres stay in the fastest caches
_GROUP = 4  # channels, or in wide blocks centres, that one loop handles together


def nearest_centres(samples: Samples | ArrayLike, centres: Reals) -> Labels:
    """For each sample, the row of `centres` that is nearest; the first of equals."""
    return as_samples(samples).per_sample(label_block, centres, dtype=np.int32)


def squared_distances(samples: Samples | ArrayLike, centres: Reals) -> Floats:
    """Centres by samples."""
    return as_samples(samples).per_sample(distances_in_block, centres, rows=len(centres), dtype=np.float64)


def distances_to(samples: Samples, centres: Reals) -> Reals:
    """Euclidean distances, samples by centres, in the samples' precision."""

    def measure(block: Block) -> Reals:
        squares = distances_in_block(block, centres)
        return np.sqrt(squares, out=squares)

    return samples.per_sample(measure, rows=len(centres), dtype=samples.blocks[0].values.dtype).T


def label_block(block: Block, centres: Reals) -> Labels:
    """The nearest centre of each of a block's samples."""
    return two_nearest(block, centres)[0]


def two_nearest(block: Block, centres: Reals, chosen: Positions | None = None) -> tuple[Labels, Reals]:
    """The labels of all or the chosen samples, and two rows: their nearest and second distance."""
    chosen = np.arange(len(block), dtype=np.uint32) if chosen is None else chosen
    labels, distances = np.empty(len(chosen), np.int32), np.empty((2, len(chosen)), block.values.dtype)
    padded, tile, table = _workspace(block, centres)
    # Passing None for one layout means that only the code for the other is compiled.
    narrow, wide = (None, block.values.T) if block.wide else (block.values, None)
    _rank(narrow, wide, chosen, padded, len(centres), tile, table, labels, distances)
    return labels, distances


def distances_in_block(block: Block, centres: Reals) -> Reals:
    """Squared distances, centres by the block's samples."""
    padded, tile, _ = _workspace(block, centres)
    table, every = np.empty((len(padded), len(block)), padded.dtype), np.arange(len(block), dtype=np.uint32)
    if block.wide:
        _fill_wide(block.values.T, every, padded, table)
    else:
        _fill_narrow(block.values, every, padded, tile, table)
    return table[: len(centres)]


def _workspace(block: Block, centres: Reals) -> tuple[Reals, Reals, Reals]:
    """The centres padded with zeros to whole groups, a tile of narrow samples, and a table of distances."""
    count, channels = centres.shape
    dtype = block.values.dtype
    if block.wide:
        padded = np.zeros((count + -count % _GROUP, channels), dtype)
    else:
        padded = np.zeros((count, channels + -channels % _GROUP), dtype)
    padded[:count, :channels] = centres
    tile = np.zeros((0 if block.wide else padded.shape[1], _TILE), dtype)
    return padded, tile, np.empty((len(padded) + 2, _TILE), dtype)


@kernel(fastmath={"nnan", "nsz"})
def _rank(
    narrow: Reals | None,
    wide: Reals | None,
    chosen: Positions,
    centres: Reals,
    count: int,
    tile: Reals,
    table: Reals,
    labels: Labels,
    distances: Reals,
) -> None:
    nearest, second = table[-2], table[-1]
    for start in range(0, len(chosen), _TILE):
        some, winners = chosen[start : start + _TILE], labels[start:]
        firsts, seconds = distances[0, start:], distances[1, start:]
        if narrow is not None:
            _fill_narrow(narrow, some, centres, tile, table)
        if wide is not None:
            _fill_wide(wide, some, centres, table)
        for slot in range(len(some)):
            nearest[slot], second[slot], winners[slot] = table[0, slot], np.inf, 0
        for centre in range(1, count):
            squares, label = table[centre], np.int32(centre)
            for slot in range(len(some)):
                square, least = squares[slot], nearest[slot]
                winners[slot] = max(winners[slot], label if square < least else np.int32(0))
                second[slot] = min(second[slot], max(least, square))
                nearest[slot] = min(least, square)
        for slot in range(len(some)):
            firsts[slot], seconds[slot] = np.sqrt(nearest[slot]), np.sqrt(second[slot])


@kernel(fastmath={"contract"})
def _fill_narrow(values: Reals, chosen: Positions, centres: Reals, tile: Reals, table: Reals) -> None:
    """A tile of samples against one centre and four channels at a time."""
    for start in range(0, len(chosen), _TILE):
        some = chosen[start : start + _TILE]
        for channel in range(len(values)):
            if some[-1] - some[0] == len(some) - 1:
                run = values[channel, some[0] :]
                for slot in range(len(some)):
                    tile[channel, slot] = run[slot]
            else:
                for slot in range(len(some)):
                    tile[channel, slot] = values[channel, some[slot]]
        for first in range(0, len(tile), _GROUP):
            xs, ys, zs, ts = tile[first], tile[first + 1], tile[first + 2], tile[first + 3]
            for centre in range(len(centres)):
                x, y = centres[centre, first], centres[centre, first + 1]
                z, t = centres[centre, first + 2], centres[centre, first + 3]
                row = table[centre, start:]
                for slot in range(len(some)):
                    dx, dy, dz, dt = xs[slot] - x, ys[slot] - y, zs[slot] - z, ts[slot] - t
                    distance = dx * dx + dy * dy + dz * dz + dt * dt
                    row[slot] = row[slot] + distance if first else distance


@kernel(fastmath=True)
def _fill_wide(rows: Reals, chosen: Positions, centres: Reals, table: Reals) -> None:
    """Four samples against four centres at a time, so that each value loaded serves several sums."""
    zero, last, channels = table.dtype.type(0), len(chosen) - 1, rows.shape[1]
    for slot in range(0, len(chosen), 4):
        at_b, at_c, at_d = min(slot + 1, last), min(slot + 2, last), min(slot + 3, last)
        a, b, c, d = chosen[slot], chosen[at_b], chosen[at_c], chosen[at_d]
        for first in range(0, len(centres), _GROUP):
            zeros: Four = (zero, zero, zero, zero)
            from_a = from_b = from_c = from_d = zeros
            group = centres[first:]
            for channel in range(channels):
                four = (group[0, channel], group[1, channel], group[2, channel], group[3, channel])
                from_a = _add_squares(from_a, rows[a, channel], four)
                from_b = _add_squares(from_b, rows[b, channel], four)
                from_c = _add_squares(from_c, rows[c, channel], four)
                from_d = _add_squares(from_d, rows[d, channel], four)
            for index in range(_GROUP):
                row = table[first + index]
                row[slot], row[at_b] = from_a[index], from_b[index]
                row[at_c], row[at_d] = from_c[index], from_d[index]


@kernel(inline=True, fastmath=True)
def _add_squares(sums: Four, value: float, centres: Four) -> Four:
    a, b, c, d = value - centres[0], value - centres[1], value - centres[2], value - centres[3]
    return sums[0] + a * a, sums[1] + b * b, sums[2] + c * c, sums[3] + d * d
