"""Distances summed by group, in one pass through each pair of samples and in linear memory.

Samples are sorted by group. A strip of rows meets only the columns from its own start on, and what it
adds to later samples is handed on from strip to strip.
"""

import numpy as np

from voxlearn.algorithms.pairwise.distances import Space, map_strips, tiles
from voxlearn.algorithms.pairwise.kdtree import Floats, Indices, unsigned
from voxlearn.runtime.jit import kernel


def silhouettes(space: Space, groups: Indices) -> Floats:
    """Each sample's silhouette (Rousseeuw, 1987), for two or more groups numbered from 0 without gaps."""
    order = np.argsort(groups, kind="stable")
    own, nearest = _mean_distances(space[order], groups[order])
    larger = np.maximum(own, nearest)
    widths = np.empty(len(groups))
    widths[order] = np.divide(nearest - own, larger, out=np.zeros(len(groups)), where=larger > 0)
    return np.where(np.bincount(groups)[groups] > 1, widths, 0.0)


def group_linkages(space: Space, groups: Indices, *, longest: bool) -> Floats:
    """The mean or the longest distance between every two groups."""
    order = np.argsort(groups, kind="stable")
    space, groups = space[order], groups[order]
    sizes = np.bincount(groups)
    edges, combine = np.cumsum(sizes) - sizes, np.maximum if longest else np.add

    def fold(start: int, stop: int) -> tuple[int, Floats]:
        first = groups[start]
        down = np.zeros((groups[stop - 1] - first + 1, len(space) - start))
        for columns, tile in tiles(space[start:stop], space, start):
            _fold_rows(tile, groups[start:stop], longest, columns.start - start, down)
        return first, combine.reduceat(down, np.maximum(edges[first:] - start, 0), axis=1)

    table = np.zeros((len(sizes), len(sizes)))
    for first, part in map_strips(fold, len(space)):
        corner = table[first : first + len(part), first:]
        combine(corner, part, out=corner)
    table = np.triu(table if longest else table / np.outer(sizes, sizes), 1)
    return table + table.T


def squared_distance_sums(space: Space, groups: Indices) -> tuple[Floats, Floats]:
    """Each sample's sum of squared distances to its own group, and to all samples."""
    own, everyone = np.zeros((2, len(space)))

    def add(start: int, stop: int) -> None:
        for columns, tile in tiles(space[start:stop], space):
            tile *= tile
            own[start:stop] += np.einsum("ij,ij->i", tile, groups[start:stop, None] == groups[columns])
            everyone[start:stop] += tile.sum(1)

    list(map_strips(add, len(space)))
    return own, everyone


def _mean_distances(space: Space, groups: Indices) -> tuple[Floats, Floats]:
    """From each sample to the rest of its own group, and to the nearest other group."""
    sizes = np.bincount(groups)
    ends = np.cumsum(sizes)

    def fold(start: int, stop: int) -> tuple[int, int, Floats, Floats]:
        first = groups[start]
        across = np.zeros((stop - start, len(sizes) - first))
        down = np.zeros((groups[stop - 1] - first + 1, len(space) - start))
        for columns, tile in tiles(space[start:stop], space, start):
            _fold_rows(tile, groups[start:stop], False, columns.start - start, down)
            _sum_columns(tile, columns.start, ends[first:], groups[columns.start] - first, across)
        return start, stop, across, down[:, stop - start :]

    own, nearest = np.empty(len(space)), np.full(len(space), np.inf)
    carried = np.zeros(len(space))  # sums to the group that the last strip left unfinished
    for start, stop, across, down in map_strips(fold, len(space)):
        first, mine = groups[start], (np.arange(stop - start), groups[start:stop] - groups[start])
        across[:, 0] += carried[start:stop]
        own[start:stop], across[mine] = across[mine], np.inf
        nearest[start:stop] = np.minimum(nearest[start:stop], (across / sizes[first:]).min(1))
        down[0] += carried[stop:]
        finished = np.searchsorted(ends, stop, "right") - first
        means = down[:finished] / sizes[first : first + finished, None]
        nearest[stop:] = np.minimum(nearest[stop:], means.min(0, initial=np.inf))
        carried[stop:] = down[-1] if finished < len(down) else 0
    return own / np.maximum(sizes[groups] - 1, 1), nearest


@kernel(fastmath={"nnan", "nsz"})
def _fold_rows(tile: Floats, groups: Indices, longest: bool, offset: int, down: Floats) -> None:
    """Combine the rows of each group into one row of `down`, from column `offset` on."""
    for row in range(len(tile)):
        group = groups[row] - groups[0]
        for column in range(tile.shape[1]):
            held, value = down[group, unsigned(offset + column)], tile[row, column]
            down[group, unsigned(offset + column)] = max(held, value) if longest else held + value


@kernel(fastmath=True)
def _sum_columns(tile: Floats, offset: int, ends: Indices, group: int, across: Floats) -> None:
    """Add the columns of each group, from `group` on, to its column of `across`."""
    start = 0
    while start < tile.shape[1]:
        stop = min(ends[group] - offset, tile.shape[1])
        for row in range(len(tile)):
            total = 0.0
            for column in range(unsigned(start), unsigned(stop)):
                total += tile[row, column]
            across[row, group] += total
        start, group = stop, group + 1
