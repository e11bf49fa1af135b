"""The elbow of a curve of within-cluster variation against the number of clusters.

Cutting shapeless data into k parts shrinks the variation as a power of k: a straight line on logarithmic
axes. Separating real groups is steeper than that. The elbow is the count k whose step is steepest beside the
curve from k to 2k, which depends neither on the data's units nor on how much further the curve was drawn.
"""

import numpy as np
from numpy.typing import ArrayLike

from voxlearn.algorithms.arrays import Floats

_LEAST_SHARPNESS = 1.55  # uniform and normal samples stay below this
_NOTHING_LEFT = 1e-13  # of the total variation


def find_elbow(variation: ArrayLike, samples: int) -> int | None:
    """The count at the elbow of a curve that starts at one cluster, or None if it has none."""
    variation = np.asarray(variation, np.float64)
    left = int(np.count_nonzero(variation > _NOTHING_LEFT * variation[0]))
    # The curve ends where each distinct sample has a cluster. That is an elbow only for want of another.
    exhausted = 0 < left < len(variation)
    ratios = sharpness(variation[:left], left + 1 if exhausted else samples)
    if ratios.max(initial=0) >= _LEAST_SHARPNESS:
        return int(ratios.argmax()) + 1
    return left + 1 if exhausted and left < samples // 2 else None


def sharpness(variation: Floats, samples: int) -> Floats:
    """For each count from 1, how many times steeper the step to it is than what follows.

    The ratio is discounted where clusters are so small that it could be chance. It is 0 for the first and
    last count, which lack a step on one side, and where clusters would average under two samples.
    """
    heights, places = np.log(variation), np.log(np.arange(1, len(variation) + 1))

    def slope(fewer: int, more: int) -> float:
        return (heights[fewer - 1] - heights[more - 1]) / (places[more - 1] - places[fewer - 1])

    ratios = np.zeros(len(variation))
    for count in range(2, min(len(variation), samples // 2 + 1)):
        ahead = slope(count, min(len(variation), max(count + 3, 2 * count)))
        ratios[count - 1] = slope(count - 1, count) / max(ahead, 1e-6) / (1 + np.sqrt(count / samples))
    return ratios
