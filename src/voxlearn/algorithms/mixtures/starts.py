"""Where a Gaussian mixture starts from, and which of its starts wins."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from voxlearn.algorithms.arrays import Floats, Labels
from voxlearn.algorithms.kmeans.fit import fit_kmeans
from voxlearn.algorithms.kmeans.search import spread_seeds
from voxlearn.algorithms.mixtures.em import MixtureFit
from voxlearn.algorithms.mixtures.moments import maximise, weighted_moments
from voxlearn.algorithms.sampling.nearest import nearest_centres
from voxlearn.algorithms.sampling.samples import Block, Samples

_MOST_STARTS = 6
_FEWEST_STARTS = 3  # the first two are both k-means, so that they agree says little
_STARTS_BUDGET = 2e7  # samples x parameters, summed over the starts
_SAME_LIKELIHOOD = 1e-4  # in the mean of its logarithm
_LEVELS_PER_COMPONENT = 32


def varied_groups(samples: Samples, count: int, rng: np.random.Generator, max_iter: int) -> Iterator[Labels]:
    """k-means as the samples are, then with channels of equal variance, then ever new k-means++ seeds."""

    def kmeans_groups(samples: Samples) -> Labels:
        fit = fit_kmeans(samples, count, seed=int(rng.integers(2**32)), max_iter=max_iter)
        return nearest_centres(samples, fit.centres)

    yield kmeans_groups(samples)
    if samples.channels > 1:
        values, weights = samples.gather()
        deviations = np.sqrt(samples.summary.variance)
        samples = Samples(values / np.where(deviations > 0, deviations, 1)[:, None], weights)
        yield kmeans_groups(samples)
    while True:
        yield nearest_centres(samples, spread_seeds(samples, count, rng))


def best_start(
    try_start: Callable[[Labels], MixtureFit], groups: Iterator[Labels], samples: int, starts: int | None
) -> MixtureFit:
    """The most likely sound fit from so many `starts`, or from a few until it has been reached twice."""
    best_labels = next(groups)
    best = try_start(best_labels)
    affordable = min(max(int(_STARTS_BUDGET / (samples * best.mixture.parameter_count)), 1), _MOST_STARTS)
    wanted = 1 if len(best.mixture.weights) == 1 else starts or affordable
    for tried, labels in enumerate(islice(groups, wanted - 1), 2):
        rival = best if _same_groups(labels, best_labels) else try_start(labels)
        gain = rival.history[-1] - best.history[-1]
        # Of starts that reach one optimum the first wins, whatever the units.
        if (not rival.collapsed, gain) > (not best.collapsed, _SAME_LIKELIHOOD):
            best_labels, best = labels, rival
        elif starts is None and tried >= _FEWEST_STARTS and not rival.collapsed and gain > -_SAME_LIKELIHOOD:
            break
    return best


def condensed(samples: Samples, components: int) -> Samples:
    """Few samples sorted and rid of repeats, so that their order cannot matter. Many are left as they are.

    One channel is also pooled into levels, none of which has much of the range or much of the weight.
    """
    if samples.channels > 1 and samples.count * samples.channels > 2**14:
        return samples
    values, weights = samples.gather()
    values, weights = values[:, weights > 0], weights[weights > 0]
    order = values[0].argsort()
    if samples.channels > 1 and not np.diff(values[0, order]).all():
        order = np.lexsort(values[::-1])
    values, weights = values[:, order], weights[order]
    firsts = np.flatnonzero(np.append(True, (values[:, 1:] != values[:, :-1]).any(axis=0)))
    values, weights = values[:, firsts], np.add.reduceat(weights, firsts)
    levels = _LEVELS_PER_COMPONENT * components
    if samples.channels == 1 and len(weights) > 4 * levels:
        scales = values[0].astype(np.float64), weights.cumsum()
        marks = [scale.searchsorted(np.linspace(scale[0], scale[-1], levels)) for scale in scales]
        firsts = np.union1d(*marks)
        sums, weights = np.add.reduceat([values[0] * weights, weights], firsts, axis=1)
        values = sums / weights
    return Samples(values, weights)


def group_estimates(samples: Samples, labels: Labels, count: int, diagonal: bool) -> Floats:
    """The table of the groups' own weights, means and covariances."""
    origins = samples.take(((labels == np.arange(count)[:, None]) & (samples.weights > 0)).argmax(axis=1))
    return maximise(samples.sum_blocks(_group_moments, labels, origins, diagonal), origins)


def _group_moments(block: Block, labels: Labels, origins: Floats, diagonal: bool) -> Floats:
    shares = (labels[block.span] == np.arange(len(origins))[:, None]) * block.weights
    return weighted_moments(block.values, shares, origins, diagonal)


def _same_groups(first: Labels, second: Labels) -> bool:
    """Whether the labels differ only in how they number the groups."""
    renumbering = np.zeros(first.max() + 1, np.int32)
    renumbering[first] = second
    return first.max() == second.max() and np.array_equal(renumbering[first], second)
