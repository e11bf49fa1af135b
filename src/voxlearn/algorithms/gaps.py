"""Clusters that a real gap sets apart, or none if the rows are one cloud.

k-means always answers, and cuts a single cloud in halves. This is divisive clustering after Boley (Data
Mining and Knowledge Discovery 2, 1998) that may decline: the rows are projected on each column and on the
first principal axes, each projection is cut where two means fit best, and a cut counts only if the sides
lie far apart and few rows lie near it. The sides of the clearest cut are searched in turn.
A search costs one sort of each column and one eigendecomposition.
"""

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.ranking import Floats
from voxlearn.runtime.threads import serial_blas

Rows = NDArray[np.bool_]

SMALLEST = 8
_AXES = 5
_DEPTH = 3
_MOST_CUTS = 6  # of one set of rows
_APART = 1.45  # distance of the means over the sum of the deviations: 1.32 for the halves of a Gaussian
_CHANCE = 1.6  # allowance for chance, which shrinks with the root of the number of rows
_VALLEY = 0.7  # the most rows near the cut, as a share of those near either side's mean


def separated_clusters(columns: Floats, voters: Rows, depth: int = _DEPTH) -> list[Rows]:
    """The sides of each gap. Only `voters`, which should be independent, decide where the gaps are."""
    if not depth or np.count_nonzero(voters) < 2 * SMALLEST:
        return []
    projections = _projections(columns, voters)
    cuts, clarity = _gaps(np.sort(projections[voters], axis=0))
    sides: list[Rows] = []
    for index in np.argsort(-clarity, kind="stable")[: np.count_nonzero(clarity)]:
        above = projections[:, index] > cuts[index]
        if len(sides) < 2 * _MOST_CUTS and not any(_alike(above, side) for side in sides):
            sides += [above, ~above]
    for side in sides[:2]:
        for inner in separated_clusters(columns[side], voters[side], depth - 1):
            members = side.copy()
            members[side] = inner
            sides.append(members)
    return sides


def _projections(columns: Floats, voters: Rows) -> Floats:
    """The standardised columns, then the principal axes, each turned to join the means of its two sides."""
    low, high = np.quantile(columns[voters], [0.02, 0.98], axis=0, method="nearest")
    tamed = np.clip(columns, low, high)[:, high > low]  # one stray value would else be the best cut
    standard = (tamed - tamed[voters].mean(0)) / tamed[voters].std(0)
    if standard.shape[1] < 2:
        return standard
    known = standard[voters]
    with serial_blas:
        axes = np.linalg.svd(known, full_matrices=False)[2][:_AXES]
        scores = known @ axes.T
        above = scores > _gaps(np.sort(scores, axis=0))[0]
        # Staying within the first axes keeps many columns of noise from being fitted to the sides.
        turned = scores.T @ above
        return np.hstack([standard, standard @ (axes.T @ turned)])


def _gaps(ordered: Floats) -> tuple[Floats, Floats]:
    """For each sorted, centred column, its best cut and how far apart the sides are: 0 if there is no gap."""
    count, width = ordered.shape
    sums = np.cumsum(ordered, axis=0)[:-1]
    sizes = np.arange(1, count)[:, None]
    lower = np.argmax(sums**2 / (sizes * (count - sizes)), axis=0) + 1
    cuts = (ordered[lower - 1, range(width)] + ordered[lower, range(width)]) / 2
    is_lower = np.arange(count)[:, None] < lower
    means = [ordered.mean(0, where=side) for side in (is_lower, ~is_lower)]
    spread = sum(ordered.std(0, where=side) for side in (is_lower, ~is_lower))
    distance = means[1] - means[0]
    apart = distance / np.maximum(spread, 1e-9)
    near_cut, *near_means = ((np.abs(ordered - place) < distance / 6).sum(0) for place in (cuts, *means))
    is_gap = (
        (apart > _APART + _CHANCE * np.sqrt((2 + np.log(max(width, 1))) / count))
        & (near_cut <= _VALLEY * np.minimum(*near_means))
        & (np.minimum(lower, count - lower) >= SMALLEST)
    )
    return cuts, np.where(is_gap, apart, 0)


def _alike(one: Rows, other: Rows) -> bool:
    shared = np.count_nonzero(one & other), np.count_nonzero(~one & ~other)
    return bool(np.count_nonzero(one != other) <= 0.25 * min(shared))
