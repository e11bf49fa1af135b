"""Where a Gaussian mixture starts from, which of its starts wins, and the floor under its variances."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from voxlearn.algorithms.centres.coreset import stand_in
from voxlearn.algorithms.centres.kmeans import fit_kmeans
from voxlearn.algorithms.centres.kmeans_search import spread_seeds
from voxlearn.algorithms.centres.mixture import Covariance, Mixture
from voxlearn.algorithms.centres.mixture_em import MixtureFit
from voxlearn.algorithms.centres.mixture_moments import Moments, Regulariser, maximise, weighted_moments
from voxlearn.algorithms.centres.nearest import nearest_centres
from voxlearn.algorithms.centres.samples import Block, Doubles, Labels, Samples

_MOST_STARTS = 6
_FEWEST_STARTS = 3  # the first two are both k-means, so that they agree says little
_STARTS_BUDGET = 2e7  # samples x parameters, summed over the starts
_SAME_LIKELIHOOD = 1e-4  # in the mean of its logarithm
_GREY_LEVELS = 16  # a channel with fewer values holds categories, not rounded measurements


def varied_groups(samples: Samples, count: int, rng: np.random.Generator) -> Iterator[Labels]:
    """k-means as the samples are, then with channels of equal variance, then ever new k-means++ seeds."""
    yield nearest_centres(samples, fit_kmeans(samples, count, seed=int(rng.integers(2**32))).centres)
    if samples.channels > 1:
        values, weights = samples.gather()
        deviations = np.sqrt(samples.summary.variance)
        samples = Samples(values / np.where(deviations > 0, deviations, 1)[:, None], weights)
        yield nearest_centres(samples, fit_kmeans(samples, count, seed=int(rng.integers(2**32))).centres)
    while True:
        yield nearest_centres(samples, spread_seeds(samples, count, rng))


def race(
    heat: Callable[[Labels], MixtureFit], groups: Iterator[Labels], samples: int, starts: int | None
) -> MixtureFit:
    """The most likely sound fit from so many `starts`, or from a few until it has been reached twice."""
    leader = next(groups)
    best = heat(leader)
    affordable = int(np.clip(_STARTS_BUDGET / (samples * best.mixture.parameter_count), 1, _MOST_STARTS))
    wanted = 1 if len(best.mixture.weights) == 1 else starts or affordable
    for tried, labels in enumerate(islice(groups, wanted - 1), 2):
        rival = best if _same_groups(labels, leader) else heat(labels)
        gain = rival.history[-1] - best.history[-1]
        # Of starts that reach one optimum the first wins, whatever the units.
        if (not rival.collapsed, gain) > (not best.collapsed, _SAME_LIKELIHOOD):
            leader, best = labels, rival
        elif starts is None and tried >= _FEWEST_STARTS and not rival.collapsed and gain > -_SAME_LIKELIHOOD:
            break
    return best


def tidy_stand_in(samples: Samples, components: int, seed: int) -> Samples:
    """A coreset. A small one is sorted and rid of repeats, so that the rows' order cannot matter."""
    few = stand_in(samples, components, seed)
    if few.count * few.channels > 2**14:
        return few
    values, weights = few.gather()
    values, weights = values[:, weights > 0], weights[weights > 0]
    order = np.lexsort(values[::-1])
    values = values[:, order]
    firsts = np.flatnonzero(np.append(True, (values[:, 1:] != values[:, :-1]).any(axis=0)))
    return Samples(values[:, firsts], np.add.reduceat(weights[order], firsts))


def from_labels(
    samples: Samples, labels: Labels, count: int, kind: Covariance, regulariser: Regulariser
) -> Mixture:
    origins = samples.take(((labels == np.arange(count)[:, None]) & (samples.weights > 0)).argmax(axis=1))
    moments = samples.sum_blocks(_group_moments, labels, origins, kind in ("diag", "spherical"))
    return maximise(moments, origins, kind, regulariser)


def _group_moments(block: Block, labels: Labels, origins: Doubles, diagonal: bool) -> Moments:
    shares = (labels[block.span] == np.arange(len(origins))[:, None]) * block.weights
    return weighted_moments(block.values, shares, origins, diagonal)


def variance_floors(samples: Samples, labels: Labels, count: int) -> Doubles:
    """The least variance of each channel: a millionth of that within groups, or what rounding causes.

    Values rounded to steps of s hide a variance of s²/12, so no class can shrink onto one grey level.
    """
    groups = from_labels(samples, labels, count, "diag", Regulariser())
    within = np.einsum("k,kd->d", groups.weights, groups.variances)
    values, weights = samples.gather()
    values = values.compress(weights > 0, axis=1)
    values.sort()
    steps = np.diff(values)
    rounded = np.count_nonzero(steps > 0, axis=1) >= _GREY_LEVELS
    finest = steps.min(axis=1, where=steps > 0, initial=np.inf).astype(np.float64)
    rounding = np.where(rounded, finest, 0) ** 2 / 12
    varying, overall = values[:, -1] > values[:, 0], samples.summary.variance
    floors = np.maximum(1e-6 * np.where(within > 1e-24 * overall, within, overall), rounding)
    spare = floors[varying].mean() if varying.any() else 1e-12 * np.square(samples.summary.mean).max() or 1e-6
    return np.where(varying, floors, spare)


def _same_groups(first: Labels, second: Labels) -> bool:
    """Whether the labels differ only in how they number the groups."""
    renumbering = np.zeros(first.max() + 1, np.int32)
    renumbering[first] = second
    return first.max() == second.max() and np.array_equal(renumbering[first], second)
