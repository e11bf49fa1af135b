"""Distances summed by cluster, in linear memory. Clusters are numbered from 0, without gaps."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices, unsigned
from voxlearn.algorithms.pairwise.distances import EUCLIDEAN, Matrix, Space, Vectors, map_strips, tiles
from voxlearn.runtime.jit import kernel


def silhouettes(space: Space, groups: Indices) -> Floats:
    """Each sample's silhouette (Rousseeuw, 1987). All are NaN if there is one cluster, or one for each."""
    sizes = np.bincount(groups)
    if not 1 < len(sizes) < len(groups):
        return np.full(len(groups), np.nan)
    own, nearest = np.empty((2, len(groups)))
    if isinstance(space, Matrix):  # reading both halves in order is quicker than sorting one
        for strip, mine, sums in _sums_by_group(space, groups, squared=False):
            own[strip], sums[mine] = sums[mine], np.inf
            nearest[strip] = (sums / sizes[:, None]).min(axis=0)
    else:
        order = np.argsort(groups, kind="stable")
        own[order], nearest[order] = _own_and_nearest(space[order], groups[order])
    own /= np.maximum(sizes[groups] - 1, 1)
    larger = np.maximum(own, nearest)
    defined = (larger > 0) & (sizes[groups] > 1)
    return np.divide(nearest - own, larger, out=np.zeros(len(groups)), where=defined)


def sums_of_squares(space: Space, groups: Indices) -> tuple[Floats, Floats]:
    """Each cluster's variation about its centroid, and that of its centroid about the overall mean.

    Other metrics have no centroids, so they use the identity that holds for Euclidean distances: a
    cluster's sum of squared errors is the sum of its squared pairwise distances over its size.
    """
    sizes = np.bincount(groups)
    if isinstance(space, Vectors) and space.kind == EUCLIDEAN:
        offsets, centroids = space.rows - space.rows.mean(axis=0), np.zeros((len(sizes), space.rows.shape[1]))
        _fold_rows(offsets, groups, False, 0, centroids)
        centroids /= sizes[:, None]
        offsets -= centroids[groups]
        within: Any = np.bincount(groups, np.einsum("ij,ij->i", offsets, offsets))
        return within, sizes * np.square(centroids).sum(axis=1)
    own, everyone = np.empty((2, len(groups)))
    for strip, mine, sums in _sums_by_group(space, groups, squared=True):
        own[strip], everyone[strip] = sums[mine], sums.sum(axis=0)
    within = np.bincount(groups, own) / (2 * sizes)
    to_mean = (everyone - everyone.mean() / 2) / len(groups)
    return within, np.bincount(groups, to_mean) - within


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
            _fold_rows(tile, groups[start:stop] - first, longest, columns.start - start, down)
        return first, combine.reduceat(down, np.maximum(edges[first:] - start, 0), axis=1)

    table = np.zeros((len(sizes), len(sizes)))
    for first, part in map_strips(fold, len(space)):
        corner = table[first : first + len(part), first:]
        combine(corner, part, out=corner)
    table = np.triu(table if longest else table / np.outer(sizes, sizes), 1)
    return table + table.T


def _sums_by_group(
    space: Space, groups: Indices, *, squared: bool
) -> Iterator[tuple[slice, tuple[Indices, Indices], Floats]]:
    """Yield for each strip: its samples, the index of their own sums, and the sums by cluster and sample."""

    def add(start: int, stop: int) -> tuple[slice, tuple[Indices, Indices], Floats]:
        sums = np.zeros((groups.max() + 1, stop - start))
        for rows, tile in tiles(space[start:stop], space, transposed=True):
            _fold_rows(np.square(tile, out=tile) if squared else tile, groups[rows], False, 0, sums)
        return slice(start, stop), (groups[start:stop], np.arange(stop - start)), sums

    return map_strips(add, len(space))


def _own_and_nearest(space: Space, groups: Indices) -> tuple[Floats, Floats]:
    """Each sample's summed distance to its own cluster, and its mean distance to the nearest other.

    The samples come sorted by cluster, and each pair is measured once. A strip meets only the samples from
    its own start on, and sums each tile both ways: `across` for its own samples, and `down` for later ones.
    """
    sizes = np.bincount(groups)
    ends = np.cumsum(sizes)

    def fold(start: int, stop: int) -> tuple[int, int, Floats, Floats]:
        first = groups[start]
        across = np.zeros((stop - start, len(sizes) - first))
        down = np.zeros((groups[stop - 1] - first + 1, len(space) - start))
        for columns, tile in tiles(space[start:stop], space, start):
            _fold_rows(tile, groups[start:stop] - first, False, columns.start - start, down)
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
    return own, nearest


@kernel(fastmath={"nnan", "nsz"})
def _fold_rows(tile: Floats, groups: Indices, longest: bool, offset: int, down: Floats) -> None:
    """Combine the rows of each group into one row of `down`, from column `offset` on."""
    for row in range(len(tile)):
        group = groups[row]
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
