"""Clusters that a real gap sets apart, or none if the rows are one cloud.

k-means always answers, and cuts a single cloud in halves. This is divisive clustering after Boley (Data
Mining and Knowledge Discovery 2, 1998) that may decline: the rows are projected on each column and on the
first principal axes, each projection is cut where two means fit best, and a cut counts only if the sides
lie far apart and few rows lie near it. The sides of the clearest cut are searched in turn.
A search costs one sort of each column and one singular value decomposition.
"""

from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.runtime.threads import serial_blas

SMALLEST = 8
_AXES = 5
_LESS_SKEW = 0.3  # by which logarithms must be less skewed, to be used in place of a column
_LEVELS = 3
_MOST_CUTS = 6  # of one set of rows

# Both sets of limits keep simulated clouds with one mode (Gaussian, skewed, uniform) from raising alarms.
# "Apart" is the distance of the means over the sum of the deviations: 1.32 for the halves of a Gaussian.
# It must pass a limit plus an allowance for chance, which shrinks with the root of the number of rows.
# "Depth" is how many fewer rows lie near the cut than near the means, as a difference of roots.
_WIDE_APART, _WIDE_CHANCE, _WIDE_DEPTH = 1.6, 5, 0.8
_NARROW_APART, _NARROW_CHANCE, _NARROW_DEPTH = 1.75, 1.2, 0.75


class Cluster(NamedTuple):
    members: Flags
    is_wide: bool
    """The gap is beyond doubt. A narrow one turns up by chance now and then, and needs more evidence."""
    positions: Floats
    """Each row's place along the direction of the cut; NaN for rows that an earlier cut set aside."""


def separated_clusters(columns: Floats, voters: Flags, levels: int = _LEVELS) -> list[Cluster]:
    """The sides of each gap. Only `voters`, which should be independent, decide where the gaps are."""
    if not levels or np.count_nonzero(voters) < 2 * SMALLEST:
        return []
    projections = _projections(columns, voters)
    ordered = np.sort(projections[voters], axis=0)
    cuts = _best_cuts(ordered)
    apart, is_wide, is_narrow = _gaps(ordered, cuts)
    sides: list[Cluster] = []
    for index in np.lexsort([-apart, ~is_narrow, ~is_wide])[: np.count_nonzero(is_wide | is_narrow)]:
        above = projections[:, index] > cuts[index]
        if len(sides) < 2 * _MOST_CUTS and not any(_alike(above, side.members) for side in sides):
            sides += [Cluster(rows, bool(is_wide[index]), projections[:, index]) for rows in (above, ~above)]
    for side in sides[:2]:
        if side.is_wide:
            inner = separated_clusters(columns[side.members], voters[side.members], levels - 1)
            sides += [_among(side.members, cluster) for cluster in inner]
    return sides


def _among(rows: Flags, cluster: Cluster) -> Cluster:
    members, positions = rows.copy(), np.full(len(rows), np.nan)
    members[rows], positions[rows] = cluster.members, cluster.positions
    return Cluster(members, cluster.is_wide, positions)


def _projections(columns: Floats, voters: Flags) -> Floats:
    """The standardised columns, then the principal axes, each turned to join the means of its two sides."""
    low, high = np.quantile(columns[voters], [0.02, 0.98], axis=0, method="nearest")
    # Unless the ends are clipped, the best cut sets a stray value apart.
    clipped = np.clip(columns, low, high)[:, high - low > 1e-9 * np.abs(high)]
    standard = _standardised(clipped, voters)
    # The tail of a skewed quantity, such as a volume, would pass for a cluster.
    positive = np.flatnonzero(clipped.min(0) > 0)
    logarithms = _standardised(np.log(clipped[:, positive]), voters)
    skews = [np.mean(values[voters] ** 3, axis=0) for values in (standard[:, positive], logarithms)]
    better = np.abs(skews[1]) < skews[0] - _LESS_SKEW
    standard[:, positive[better]] = logarithms[:, better]
    if standard.shape[1] < 2:
        return standard
    known = standard[voters]
    with serial_blas:
        _, lengths, axes = np.linalg.svd(known, full_matrices=False)
        axes = axes[lengths > 1e-6 * lengths[0]][:_AXES]
        scores = known @ axes.T
        above = scores > _best_cuts(np.sort(scores, axis=0))
        # Staying within the first axes keeps many columns of noise from being fitted to the sides.
        turned = scores.T @ above
        return np.hstack([standard, standard @ (axes.T @ turned)])


def _standardised(columns: Floats, voters: Flags) -> Floats:
    return (columns - columns[voters].mean(0)) / columns[voters].std(0)


def _best_cuts(ordered: Floats) -> Floats:
    """Where two means fit each sorted, centred column best."""
    count, width = ordered.shape
    sizes = np.arange(1, count)[:, None]
    last = np.argmax(np.cumsum(ordered, axis=0)[:-1] ** 2 / (sizes * (count - sizes)), axis=0)
    return (ordered[last, range(width)] + ordered[last + 1, range(width)]) / 2


def _gaps(columns: Floats, cuts: Floats) -> tuple[Floats, Flags, Flags]:
    """How far apart the sides of each cut are, and whether that makes a wide gap or a narrow one."""
    sides = columns < cuts, columns >= cuts
    smaller = np.minimum(*(side.sum(0) for side in sides))
    low, high = (columns.mean(0, where=side) for side in sides)
    apart = (high - low) / np.maximum(sum(columns.std(0, where=side) for side in sides), 1e-9)
    at_cut, at_low, at_high = (
        np.sqrt((np.abs(columns - place) < (high - low) / 6).sum(0) + 3 / 8) for place in (cuts, low, high)
    )
    is_wide = (apart > _WIDE_APART + _WIDE_CHANCE / np.sqrt(smaller)) & (
        np.minimum(at_low, at_high) - at_cut > _WIDE_DEPTH
    )
    is_narrow = (apart > _NARROW_APART + _NARROW_CHANCE / np.sqrt(len(columns))) & (
        np.sqrt(at_low * at_high) - at_cut > _NARROW_DEPTH
    )
    return apart, is_wide & (smaller >= SMALLEST), is_narrow & (smaller >= SMALLEST)


def _alike(one: Flags, other: Flags) -> bool:
    shared = np.count_nonzero(one & other), np.count_nonzero(~one & ~other)
    return bool(np.count_nonzero(one != other) <= 0.25 * min(shared))
