"""Finding rows that are near-copies of each other, whatever their ids say.

A row's nearest neighbours are copies if a gap follows them that chance would hardly leave. Among unrelated
rows of intrinsic dimension d, the ratio of two successive neighbours' distances is below r with a chance of
at most r ** d (Levina and Bickel, NIPS 2004), and d is estimated from the farther neighbours.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.column_statistics import distinct_counts, squared_distances
from voxlearn.datasets.fold_steps import FillAndRank, Standardise, apply_steps
from voxlearn.datasets.patient_rows import FeatureRows
from voxlearn.runtime.messages import note
from voxlearn.runtime.threads import map_blocks, serial_blas

_FEWEST_ROWS = 8
_MOST_ROWS = 30_000  # every pair is compared
_MOST_COPIES = 24
_FALSE_ALARM = 0.01
_WIDEST_RATIO = 0.6
_NEAR = 0.6  # the root mean square difference of copies, in standard deviations; other rows have 1.4


def duplicate_pairs(rows: FeatureRows) -> Indices:
    """The pairs of rows that are copies or near-copies, shaped (2, pairs)."""
    filled = apply_steps([FillAndRank.fit(rows, "zscore")], rows)
    z = Standardise.fit(filled).apply(filled)
    _, firsts, kinds = np.unique(z, axis=0, return_index=True, return_inverse=True)
    if len(firsts) < _FEWEST_ROWS or _may_coincide(z[firsts], len(z)):
        return np.empty((2, 0), np.intp)
    exact = np.stack([np.arange(len(z)), firsts[kinds]])
    exact = exact[:, exact[0] != exact[1]]
    if len(firsts) > _MOST_ROWS:
        note(f"With more than {_MOST_ROWS:,} rows, only exact duplicates were looked for.")
        return exact
    return np.hstack([exact, firsts[_near_pairs(z[firsts])]])


def joined(patients: Indices, pairs: Indices) -> Indices:
    """Number the groups of rows that are linked by a patient or a pair."""
    count = patients.max() + 1
    links = coo_array((np.ones(pairs.shape[1]), tuple(patients[pairs])), shape=(count, count))
    return connected_components(links, directed=False)[1][patients].astype(np.intp)


def _may_coincide(distinct: Floats, rows: int) -> bool:
    """Whether the features are so coarse, such as yes or no, that unrelated rows may well be equal."""
    log_chance = 0.0
    for column in distinct.T:
        counts = np.unique(column, return_counts=True)[1]
        log_chance += float(np.log((counts @ (counts - 1) + 1) / len(distinct) ** 2))
        if log_chance + 2 * np.log(rows) < 0:
            return False
    return True


def _near_pairs(z: Floats) -> Indices:
    copies = min(_MOST_COPIES, max(len(z) // 8, 2))
    neighbours, distances = _nearest(z, 2 * copies + 1)
    distances = np.maximum(distances, 1e-6)  # below this the product form has only rounding to show
    far = distances[:, copies:]
    dimension = 1 / max(np.log(far[:, -1:] / far[:, :-1]).mean(), 1e-9)
    # Real tables have pockets of lower dimension, and between near rows only finely graded features differ.
    graded = np.count_nonzero(distinct_counts(z) > _FEWEST_ROWS)
    dimension = max(min(dimension / 2, graded), 1)
    widest = min(_WIDEST_RATIO, (_FALSE_ALARM / len(z)) ** (1 / dimension))
    near = distances[:, :copies]
    before_gap = (near < widest * distances[:, 1 : copies + 1]) & (near < _NEAR * np.sqrt(z.shape[1]))
    rows, places = np.nonzero(np.logical_or.accumulate(before_gap[:, ::-1], axis=1)[:, ::-1])
    return np.stack([rows, neighbours[rows, places]])


def _nearest(z: Floats, count: int) -> tuple[Indices, Floats]:
    """Each row's nearest others and their distances, the nearest first."""

    def search_block(start: int, stop: int) -> tuple[Indices, Floats]:
        squares = squared_distances(z[start:stop], z)
        squares[np.arange(stop - start), np.arange(start, stop)] = np.inf
        nearest = np.argpartition(squares, count)[:, :count]
        nearest = np.take_along_axis(nearest, np.take_along_axis(squares, nearest, 1).argsort(), 1)
        return nearest, np.sqrt(np.take_along_axis(squares, nearest, 1))

    with serial_blas:
        neighbours, distances = zip(*map_blocks(search_block, len(z), 128), strict=True)
    return np.concatenate(neighbours), np.concatenate(distances)
