"""How far each row of a table lies from the others.

Columns are scaled robustly and decorrelated, so that an unusual combination of usual values stands out. A
row's distance is that to the nearest twentieth of a sample of the rows: any group larger than that is normal,
whatever its shape, and a smaller one cannot hide itself. The cost is linear in the rows.
"""

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.runtime.threads import map_blocks, serial_blas

FEWEST_ROWS = 10
_REFERENCE_ROWS = 600
_FITTED_ROWS = 20_000
_GROUP = 0.05  # of the reference rows
_UPPER, _UPPER_SCORE = 0.8, 0.84  # a quantile, and a Gaussian's value there


def score_rows(rows: Floats, seed: int) -> tuple[Floats, Indices]:
    """Scores from 0 up, roughly in standard deviations, and the column in which each row is most unusual."""
    scaled = _scaled(rows)
    chosen = np.random.default_rng(seed).permutation(len(rows))
    with serial_blas:
        distances, columns = _distances(scaled, scaled[chosen[:_FITTED_ROWS]])
    median, upper = np.quantile(distances, [0.5, _UPPER])
    # Among dense neighbours distances barely vary, but far out they grow by about one per deviation.
    slope = max((upper - median) / _UPPER_SCORE, min(0.7, 3 * upper) or 0.7)
    return np.maximum(_UPPER_SCORE + (distances - upper) / slope, 0) * (distances > 1e-6), columns


def _distances(rows: Floats, fitted: Floats) -> tuple[Floats, Indices]:
    """How far each row's group of reference rows reaches, and the column that differs most from theirs."""
    axes, factors = _whitening(fitted)
    reference = fitted[:_REFERENCE_ROWS]

    def whiten(part: Floats) -> Floats:
        return part + (part @ axes.T * (factors - 1)) @ axes

    white_reference, rank = whiten(reference), max(3, int(_GROUP * len(reference)))
    distances, columns = np.empty(len(rows)), np.empty(len(rows), np.intp)

    def measure(start: int, stop: int) -> None:
        points = whiten(rows[start:stop])
        squares = np.square(white_reference).sum(1) - 2 * points @ white_reference.T
        limit = np.partition(squares, rank, axis=1)[:, rank]
        distances[start:stop] = np.sqrt(np.maximum(limit + np.square(points).sum(1), 0))
        near = (squares <= limit[:, None]).astype(np.float64)
        expected = near @ reference / near.sum(1, keepdims=True)
        columns[start:stop] = np.abs(rows[start:stop] - expected).argmax(1)

    map_blocks(measure, len(rows), 256)
    return distances, columns


def _scaled(rows: Floats) -> Floats:
    """About the median, in robust deviations; in plain ones where most of a column is one value."""
    low, median, high = np.percentile(rows, [10, 50, 90], axis=0)
    spread = np.where(high > low, (high - low) / 2.56, rows.std(0))
    return ((rows - median) / np.where(np.ptp(rows, axis=0) > 0, spread, 1)).clip(-1e6, 1e6)


def _whitening(rows: Floats) -> tuple[Floats, Floats]:
    """Principal axes, and the factor along each. Far rows are drawn in, or they would hide."""
    prior = rows.shape[1] / (len(rows) + rows.shape[1])  # few rows say little about many correlations
    radii = np.linalg.norm(rows, axis=1)
    for _ in range(3):
        limit = np.quantile(radii, 0.9) or 1
        drawn_in = rows * (limit / np.maximum(radii, limit))[:, None]
        _, singular, axes = np.linalg.svd(drawn_in, full_matrices=False)
        factors = (prior + (1 - prior) * singular**2 / len(rows)) ** -0.5
        radii = np.linalg.norm(rows @ axes.T * factors, axis=1)
    return axes, factors
