"""Squared distances from samples to centres, and the nearest centre of each sample.

Distances are sums of squared differences, in the samples' own precision. Unlike the usual expansion into
dot products, that loses nothing far from the origin, and gives a sample the same label in any block.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.samples import Block, Doubles, Floats, Labels, Samples, as_samples
from voxlearn.runtime.jit import kernel

Indices = NDArray[np.uint32]

_TILE = 256  # samples whose distances to all centres stay in the fastest caches
_GROUP = 4  # channels, or in wide blocks centres, that one loop handles together


def nearest_centres(samples: Samples | ArrayLike, centres: Floats) -> Labels:
    """For each sample, the row of `centres` that is nearest; the first of equals."""
    return as_samples(samples).per_sample(label_block, centres, dtype=np.int32)


def squared_distances(samples: Samples | ArrayLike, centres: Floats) -> Doubles:
    """Centres by samples."""
    return as_samples(samples).per_sample(distances_in_block, centres, rows=len(centres), dtype=np.float64)


def label_block(block: Block, centres: Floats) -> Labels:
    """The nearest centre of each of a block's samples."""
    return two_nearest(block, centres)[0]


def two_nearest(block: Block, centres: Floats, chosen: Indices | None = None) -> tuple[Labels, Floats]:
    """The labels of all or the chosen (rising) samples, and how much further their second centre is."""
    chosen = np.arange(len(block), dtype=np.uint32) if chosen is None else chosen
    labels, margins = np.empty(len(chosen), np.int32), np.empty(len(chosen), block.values.dtype)
    padded, tile, table = _workspace(block, centres)
    _rank(*_by_layout(block), chosen, padded, len(centres), tile, table, labels, margins)
    return labels, margins


def distances_in_block(block: Block, centres: Floats) -> Floats:
    """Squared distances, centres by the block's samples."""
    distances = np.empty((len(centres), len(block)), block.values.dtype)
    _tabulate(
        *_by_layout(block), np.arange(len(block), dtype=np.uint32), *_workspace(block, centres), distances
    )
    return distances


def errors_in_block(block: Block, centres: Doubles, labels: Labels) -> Doubles:
    """Each sample's squared distance to the centre that its label names, in double precision."""
    errors = np.zeros(len(block))
    (_errors_wide if block.wide else _errors)(block.values, np.ascontiguousarray(centres), labels, errors)
    return errors


def _by_layout(block: Block) -> tuple[Floats | None, Floats | None]:
    """Narrow values and wide values, one of them None, so that only the code for the other is compiled."""
    return (None, block.values.T) if block.wide else (block.values, None)


def _workspace(block: Block, centres: Floats) -> tuple[Floats, Floats, Floats]:
    """The centres padded with zeros to whole groups, a tile of samples, and a table of distances."""
    count, channels = centres.shape
    shape = (count + -count % _GROUP, channels) if block.wide else (count, channels + -channels % _GROUP)
    padded = np.zeros(shape, block.values.dtype)
    padded[:count, :channels] = centres
    tile = np.zeros((0 if block.wide else shape[1], _TILE), padded.dtype)
    return padded, tile, np.zeros((len(padded) + 2, _TILE), padded.dtype)


@kernel(fastmath={"nnan", "nsz"})
def _rank(
    narrow: Floats | None,
    wide: Floats | None,
    chosen: Indices,
    centres: Floats,
    count: int,
    tile: Floats,
    table: Floats,
    labels: Labels,
    margins: Floats,
) -> None:
    nearest, second = table[-2], table[-1]
    for start in range(0, len(chosen), _TILE):
        some, winners, leads = chosen[start : start + _TILE], labels[start:], margins[start:]
        if narrow is not None:
            _fill_narrow(narrow, some, centres, tile, table)
        if wide is not None:
            _fill_wide(wide, some, centres, table)
        for slot in range(len(some)):
            nearest[slot], second[slot], winners[slot] = table[0, slot], np.inf, 0
        for centre in range(1, count):
            distances, label = table[centre], np.int32(centre)
            for slot in range(len(some)):
                distance, least = distances[slot], nearest[slot]
                winners[slot] = max(winners[slot], label if distance < least else np.int32(0))
                second[slot] = min(second[slot], max(least, distance))
                nearest[slot] = min(least, distance)
        for slot in range(len(some)):
            leads[slot] = np.sqrt(second[slot]) - np.sqrt(nearest[slot])


@kernel
def _tabulate(
    narrow: Floats | None,
    wide: Floats | None,
    chosen: Indices,
    centres: Floats,
    tile: Floats,
    table: Floats,
    distances: Floats,
) -> None:
    for start in range(0, len(chosen), _TILE):
        some = chosen[start : start + _TILE]
        if narrow is not None:
            _fill_narrow(narrow, some, centres, tile, table)
        if wide is not None:
            _fill_wide(wide, some, centres, table)
        for centre in range(len(distances)):
            row = distances[centre, start:]
            for slot in range(len(some)):
                row[slot] = table[centre, slot]


@kernel(fastmath={"contract"})
def _fill_narrow(values: Floats, chosen: Indices, centres: Floats, tile: Floats, table: Floats) -> None:
    for channel in range(len(values)):
        if chosen[-1] - chosen[0] == len(chosen) - 1:
            run = values[channel, chosen[0] :]
            for slot in range(len(chosen)):
                tile[channel, slot] = run[slot]
        else:
            for slot in range(len(chosen)):
                tile[channel, slot] = values[channel, chosen[slot]]
    for first in range(0, len(tile), _GROUP):
        xs, ys, zs, ts = tile[first], tile[first + 1], tile[first + 2], tile[first + 3]
        for centre in range(len(centres)):
            x, y = centres[centre, first], centres[centre, first + 1]
            z, t = centres[centre, first + 2], centres[centre, first + 3]
            for slot in range(_TILE):
                dx, dy, dz, dt = xs[slot] - x, ys[slot] - y, zs[slot] - z, ts[slot] - t
                distance = dx * dx + dy * dy + dz * dz + dt * dt
                table[centre, slot] = table[centre, slot] + distance if first else distance


@kernel(fastmath=True)
def _fill_wide(rows: Floats, chosen: Indices, centres: Floats, table: Floats) -> None:
    zero = table.dtype.type(0)
    for slot in range(len(chosen)):
        row = rows[chosen[slot]]
        for first in range(0, len(centres), _GROUP):
            group = centres[first:]
            a = b = c = d = zero
            for channel in range(len(row)):
                da, db = row[channel] - group[0, channel], row[channel] - group[1, channel]
                dc, dd = row[channel] - group[2, channel], row[channel] - group[3, channel]
                a, b, c, d = a + da * da, b + db * db, c + dc * dc, d + dd * dd
            table[first, slot], table[first + 1, slot] = a, b
            table[first + 2, slot], table[first + 3, slot] = c, d


@kernel
def _errors(values: Floats, centres: Doubles, labels: Labels, errors: Doubles) -> None:
    for channel in range(len(values)):
        for sample in range(len(labels)):
            errors[sample] += (values[channel, sample] - centres[np.uint32(labels[sample]), channel]) ** 2


@kernel(fastmath=True)
def _errors_wide(values: Floats, centres: Doubles, labels: Labels, errors: Doubles) -> None:
    for sample in range(len(labels)):
        centre, error = centres[labels[sample]], 0.0
        for channel in range(len(values)):
            error += (values[channel, sample] - centre[channel]) ** 2
        errors[sample] = error
