"""The two-class minimum-error threshold (Kittler and Illingworth, Pattern Recognition 19(1), 1986).

Each cut of the histogram is scored by how well two Gaussians, each with its own weight and variance, explain
its two sides. Unlike Otsu's, the cut is not drawn towards the larger or wider class. Linear in the levels.
"""

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.sampling.histogram import Histogram

_SMALLEST_CLASS = 1e-4


def minimum_error_threshold(levels: Histogram) -> float | None:
    """The highest value of the lower class, or None if the histogram shows no two classes."""
    weights = levels.weights / levels.weights.sum()
    values = levels.means - levels.means[np.searchsorted(np.cumsum(weights), 0.5)]
    # A level stands for the values round it, which also keeps a spike's variance above 0.
    rounding = np.median(np.diff(values)) ** 2 / 12
    below, below_cost = _side(weights, values, rounding)
    above, above_cost = _side(weights[::-1], values[::-1], rounding)
    costs = below_cost[:-1] + above_cost[-2::-1]
    allowed = np.flatnonzero(np.minimum(below[:-1], above[-2::-1]) >= _SMALLEST_CLASS)
    if not len(allowed):
        return None
    best = allowed[costs[allowed].argmin()]
    at_an_end = best in allowed[[0, -1]] and min(below[best], 1 - below[best]) < 0.01
    return None if at_an_end or costs[best] >= below_cost[-1] else float(levels.highs[best])


def _side(weights: Floats, values: Floats, rounding: float) -> tuple[Floats, Floats]:
    """For the levels up to each one: their share, and their part of the criterion."""
    share, total, squares = np.cumsum([weights, weights * values, weights * values**2], axis=1)
    variance = np.maximum(squares / share - (total / share) ** 2, 0) + rounding
    return share, share * (np.log(variance) - 2 * np.log(share))
