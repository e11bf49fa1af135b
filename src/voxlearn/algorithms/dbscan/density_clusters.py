"""Exact DBSCAN (Ester et al., 1996) in memory linear in the samples.

With few features, a k-d tree is cut until its leaves are small or no wider than eps. A full leaf that
narrow is all core and all one cluster without any distance being measured, and one close pair joins two
leaves: the grid method of Wang, Gu and Shun, on cells that adapt to the data. Otherwise each pair of samples
is measured once, and an edge is kept only while one of its ends is not yet known to be core.

Clusters are numbered by their first core sample, and a border sample joins the lowest cluster that
reaches it, which gives scikit-learn's labels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Flags, Floats, Indices
from voxlearn.algorithms.dbscan.tree_passes import UNREACHED, connect_cores, find_cores, lowest_labels
from voxlearn.algorithms.disjoint import flatten, unite_pairs
from voxlearn.algorithms.pairwise.anchors import Anchored
from voxlearn.algorithms.pairwise.checks import check_values
from voxlearn.algorithms.pairwise.distances import MANHATTAN, Space, Vectors
from voxlearn.algorithms.pairwise.kdtree import KDTree, build_tree
from voxlearn.algorithms.pairwise.neighbours import nearest_neighbours, wants_tree
from voxlearn.algorithms.pairwise.tiles import map_strips, stack_strips, tiles

_CURVE_SAMPLES = 10_000
_FEW_SPECKS = 10
_WIDENING = 1.4


@dataclass(frozen=True, eq=False)
class CoreReach(Anchored):
    """Gives a new sample the lowest label among the core samples within `eps`, or -1."""

    anchors: NDArray[Any]
    labels: Indices
    metric: str
    eps: float

    def place(self, samples: NDArray[Any]) -> Indices:
        if not len(self.anchors):
            check_values(samples, may_be_tiny=True)
            return np.full(len(samples), -1)
        queries, cores = self.spaces(samples)
        if wants_tree(cores) and isinstance(queries, Vectors):
            tree, radius = self._cells
            return lowest_labels(tree, radius, self.labels[tree.order], queries.rows)

        def lowest(start: int, stop: int) -> Indices:
            found = np.full(stop - start, UNREACHED)
            for columns, tile in tiles(queries[start:stop], cores):
                found = np.minimum(found, np.where(tile <= self.eps, self.labels[columns], UNREACHED).min(1))
            return np.where(found == UNREACHED, -1, found)

        return stack_strips(lowest, len(samples), len(cores))

    @cached_property
    def _cells(self) -> tuple[KDTree, float]:
        return _cells_of(self._vectors, self.eps)


def dbscan(space: Space, eps: float, min_samples: int, weights: Floats) -> tuple[Indices, Flags]:
    """Each sample's cluster, or -1 for noise, and whether it is core. One of weight 0 never is."""
    if wants_tree(space):
        return _in_tree(space, eps, min_samples, weights)
    return _in_tiles(space, eps, min_samples, weights)


def k_distances(space: Space, min_samples: int, weights: Floats) -> tuple[Floats, Floats]:
    """The least eps that makes each sample core, rising, and the share that is core by then.

    Of many samples, an evenly spread 10,000 at most are measured.
    """
    if not weights.all():
        space, weights = space[np.flatnonzero(weights)], weights[weights > 0]
    some = slice(None, None, 1 + (len(space) - 1) // _CURVE_SAMPLES)
    queries, count = space[np.arange(len(space))[some]], min(min_samples, len(space))
    while True:
        distances, numbers = nearest_neighbours(space, count, queries)
        short = (np.cumsum(weights[numbers], axis=1) < min_samples).sum(1)
        if short.max() < count or count == len(space):
            break
        count = min(2 * count, len(space))
    curve = distances[np.arange(len(queries)), np.minimum(short, count - 1)]
    order = np.argsort(curve, kind="stable")
    return curve[order], np.cumsum(weights[some][order]) / weights[some].sum()


def suggest_eps(space: Space, min_samples: int, weights: Floats) -> tuple[float, Floats]:
    """An eps, and the k-distance curve that it was read from.

    It is the curve's knee, the point furthest below the line between its ends. Where the density is even,
    that would break clusters at chance gaps. So eps also gives the median sample four times `min_samples`
    neighbours, unless that takes more than twice its k-distance, as when clusters are smaller than that.
    """
    curve, shares = k_distances(space, min_samples, weights)
    wider, wider_shares = k_distances(space, 4 * min_samples, weights)
    top = curve[np.searchsorted(shares, 0.99)]  # one far outlier must not flatten the rest
    heights = (curve - curve[0]) / (top - curve[0]) if top > curve[0] else curve > top
    knee = curve[np.argmax(shares - heights)]
    floor = min(wider[np.searchsorted(wider_shares, 0.5)], 2 * curve[np.searchsorted(shares, 0.5)])
    return float(max(knee, floor)) * 1.0001, curve  # rounding must not decide the sample that it came from


def absorb_specks(
    space: Space, eps: float, min_samples: int, weights: Floats
) -> tuple[float, tuple[Indices, Flags]]:
    """`dbscan` at `eps`, or at a wider one if the thin tails of large clusters break into many specks.

    A speck has under a hundredth of the weight of a typical sample's cluster. Widening stops before it
    would join two other clusters, or make more specks.
    """
    found = dbscan(space, eps, min_samples, weights)
    while np.count_nonzero(specks := _specks(found[0], weights)) > _FEW_SPECKS:
        wider = dbscan(space, eps * _WIDENING, min_samples, weights)
        fates = np.empty(len(specks), np.intp)
        fates[found[0][found[1]]] = wider[0][found[1]]  # cores stay core, and together
        joined = len(np.unique(fates[~specks])) < np.count_nonzero(~specks)
        if joined or np.count_nonzero(_specks(wider[0], weights)) >= np.count_nonzero(specks):
            break
        eps, found = eps * _WIDENING, wider
    return eps, found


def _specks(labels: Indices, weights: Floats) -> Flags:
    sizes = np.bincount(labels + 1, weights)[1:]
    return 100 * sizes * sizes.sum() < np.square(sizes).sum()


def _cells_of(space: Vectors, eps: float) -> tuple[KDTree, float]:
    """A tree whose leaves are small or no wider than eps, and eps as a reduced distance."""
    radius = space.to_reduced(eps)
    return build_tree(space.rows, manhattan=space.kind == MANHATTAN, cell=radius), radius


def _in_tree(space: Vectors, eps: float, min_samples: int, weights: Floats) -> tuple[Indices, Flags]:
    tree, radius = _cells_of(space, eps)
    core = find_cores(tree, radius, min_samples, weights[tree.order])
    found = _label_cores(connect_cores(tree, radius, core), core, tree.order)
    found[~core] = lowest_labels(tree, radius, found, space.rows[tree.order[~core]])
    labels, is_core = np.empty_like(found), np.ones_like(core)
    labels[tree.order], is_core[tree.order[~core]] = found, False
    return labels, is_core


def _in_tiles(space: Space, eps: float, min_samples: int, weights: Floats) -> tuple[Indices, Flags]:
    """Close pairs of known cores are united at once. The others wait until all cores are known."""

    def close_pairs(start: int, stop: int) -> tuple[int, Flags]:
        return start, np.hstack([tile <= eps for _, tile in tiles(space[start:stop], space, start)])

    totals, roots, waiting = weights.copy(), np.arange(len(space)), []
    for start, close in map_strips(close_pairs, len(space)):
        ones, others = (part + start for part in np.divmod(np.flatnonzero(close), close.shape[1]))
        ones, others = ones[ones < others], others[ones < others]
        totals += np.bincount(ones, weights[others], len(space))
        totals += np.bincount(others, weights[ones], len(space))
        core = (totals >= min_samples) & (weights > 0)
        settled = core[ones] & core[others]
        unite_pairs(roots, ones[settled], others[settled])
        waiting.append((ones[~settled], others[~settled]))
    ones, others = map(np.concatenate, zip(*waiting, strict=True))
    settled = core[ones] & core[others]
    unite_pairs(roots, ones[settled], others[settled])
    flatten(roots)
    labels = _label_cores(roots, core, np.arange(len(space)))
    lowest = np.full(len(space), UNREACHED)
    for source, target in ((ones, others), (others, ones)):
        np.minimum.at(lowest, target[core[source]], labels[source[core[source]]])
    return np.where(core | (lowest == UNREACHED), labels, lowest), core


def _label_cores(roots: Indices, core: Flags, rows: Indices) -> Indices:
    """Number the sets of cores by the first of their `rows`. Other samples, their own roots, get -1."""
    numbers = np.full(len(roots), UNREACHED)
    np.minimum.at(numbers, roots, rows)
    heads = np.flatnonzero(core & (numbers != UNREACHED))
    numbers[heads[np.argsort(numbers[heads])]], numbers[~core] = np.arange(len(heads)), -1
    return numbers[roots]
