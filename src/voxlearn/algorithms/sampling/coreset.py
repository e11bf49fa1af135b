"""A small weighted sample that stands in for a large one while good starts are sought.

Half of it is drawn by weight and half by squared distance from the mean, and the weights undo that bias
(Bachem, Lucic and Krause, "Scalable k-means clustering via lightweight coresets", 2018). A few far samples
that deserve a cluster are so kept, where a uniform draw would lose them.
"""

import numpy as np

from voxlearn.algorithms.arrays import Floats, Reals
from voxlearn.algorithms.sampling.nearest_centre import distances_in_block
from voxlearn.algorithms.sampling.samples import Block, Samples, Summary, join


def coreset(samples: Samples, size: int, seed: int) -> Samples:
    """About `size` samples in memory, or all of them if there are not many more."""
    if samples.count <= 2 * size:
        return samples if samples.blocks else Samples(*samples.gather())
    return Samples(*join(samples.sum_blocks(_draw, samples.summary, size, seed)))


def stand_in(samples: Samples, groups: int, seed: int) -> Samples:
    """A coreset large and varied enough to be cut into `groups`, if the samples themselves are."""
    few = coreset(samples, max(2**14, 128 * groups), seed)
    if few is samples or len(few.distinct(groups)) == groups:
        return few
    rare = samples.distinct(groups).T
    light = np.full(rare.shape[1], samples.summary.weight / samples.count)
    return Samples(*join([few.gather(), (rare, light)]))


def _draw(block: Block, summary: Summary, size: int, seed: int) -> list[tuple[Reals, Floats]]:
    remoteness = distances_in_block(block, summary.mean[None])[0] / summary.spread**2
    rates = (1 + remoteness) * (size / 2 / summary.weight)
    expected = np.cumsum(block.weights * rates)
    # One draw in each unit of the running expectation spreads the draws evenly over the block.
    strata = int(np.ceil(expected[-1]))
    marks = np.arange(strata) + np.random.default_rng([seed, *block.key]).random(strata)
    draws = np.searchsorted(expected, marks[marks < expected[-1]], "right")
    drawn, times = np.unique(draws, return_counts=True)
    return [(block.values[:, drawn], times / rates[drawn])]
