"""The elbow of a curve of within-cluster variation against the number of clusters.

Cutting shapeless data into k parts shrinks the variation as a power of k: a straight line on logarithmic
axes. Separating real groups is steeper than that. The elbow is the count at which a steep step is followed
by the flattest ones, which depends neither on the data's units nor on how far the curve was drawn.
"""

import numpy as np
from numpy.typing import ArrayLike

from voxlearn.algorithms.samples import Doubles

_STEPS_AHEAD = 4
_LEAST_SHARPNESS = 2.0  # shapeless data stay below this
_NOTHING_LEFT = 1e-12  # of the total variation


def sharpness(variation: ArrayLike) -> Doubles:
    """For each count from 1, how many times steeper the step to it is than any of the next few.

    It is NaN for the first and last count, which have no step on one side.
    """
    variation = np.asarray(variation, np.float64)
    ratios = np.full(len(variation), np.nan)
    if len(variation) > 2 and variation[0] > 0:
        logs = np.log(np.maximum(variation / variation[0], _NOTHING_LEFT))
        slopes = np.maximum(-np.diff(logs) / np.diff(np.log(np.arange(1, len(logs) + 1))), 1e-9)
        for step in range(len(slopes) - 1):
            ratios[step + 1] = slopes[step] / slopes[step + 1 : step + 1 + _STEPS_AHEAD].max()
    return ratios


def find_elbow(variation: ArrayLike, samples: int) -> int | None:
    """The count at the elbow of a curve that starts at one cluster, or None if it has none.

    Counts above half the number of samples are no candidates: clusters of one have no variation to show.
    """
    ratios = np.nan_to_num(sharpness(variation)[: samples // 2])
    return int(ratios.argmax()) + 1 if ratios.max(initial=0) >= _LEAST_SHARPNESS else None
