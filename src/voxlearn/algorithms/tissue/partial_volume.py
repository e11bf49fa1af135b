"""A Gaussian mixture of pure classes and of mixes between neighbouring classes, with one covariance.

After Santago and Gage (IEEE TMI 12(3), 1993). The mixes take the voxels that lie between two tissues,
which would otherwise widen a class or claim one. The shared covariance cannot collapse onto a spike, and
a uniform component takes what no tissue explains.

The means are placed first. k-means and plain likelihood both spend classes where the voxels are: given little
CSF, they cut grey matter in two. Here a class sits on its flat voxels. An outermost class sits on its own
peak, however small, and if it has none and holds only mixed voxels, at the far end of their tail.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.kmeans.kmeans_search import fit_kmeans
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.algorithms.tissue.markov import States
from voxlearn.algorithms.tissue.patches import Cloud, Patches

_FRACTIONS = (0.25, 0.75)
_LEAST_WEIGHT = 1e-4
_PRIOR_SHARE = 0.75  # neighbours favour the common classes already
_LEAST_VARIANCE = 0.01  # of the noise's
_TAIL = 0.002  # of all voxels
_BINS = 24
_ITERATIONS = 15
# Penalties in log-likelihood per voxel. A start other than plain k-means must fit this much better to win.
_OTHER_START = 0.01
_START_WITHOUT_NEIGHBOURS = 0.15
_BOUNDARY_CLASS = 0.03


@dataclass(frozen=True)
class PartialVolumeMixture:
    means: NDArray[np.float64]
    """Classes by channels."""
    mixes: NDArray[np.float64]
    """States by classes: the pure classes, then the mixed ones."""
    weights: NDArray[np.float64]
    covariance: NDArray[np.float64]
    log_likelihoods: list[float]
    """Per voxel, at each iteration."""

    @property
    def log_likelihood(self) -> float:
        return self.log_likelihoods[-1]

    def states(self, noise: NDArray[np.float32]) -> States:
        """The evidence for each state, from features that are `noise` times this model's units."""
        levels = self.mixes @ self.means
        slopes = np.linalg.solve(self.covariance, levels.T).T
        intercepts = _PRIOR_SHARE * np.log(self.weights + _LEAST_WEIGHT) - (slopes * levels).sum(1) / 2
        return States(slopes / noise, intercepts, self.mixes)


def fit_partial_volume(cloud: Cloud, means: NDArray[np.float64]) -> PartialVolumeMixture:
    """Fit the weights and covariance around given class means, by expectation-maximisation."""
    classes, channels = means.shape
    mixes = mixes_between(neighbouring_classes(means), classes)
    deviations = cloud.points - (mixes @ means)[:, None]
    listed = deviations.reshape(-1, channels)
    shares = cloud.counts / cloud.counts.sum()
    log_uniform = -np.log(np.maximum(np.ptp(cloud.points, axis=0), 3)).sum()

    weights = np.full(len(mixes), 0.99 / len(mixes))
    covariance = np.eye(channels) * max((deviations**2).mean(2).min(0) @ shares, 1)
    floor = _LEAST_VARIANCE * np.eye(channels)
    log_likelihoods = []
    for _ in range(_ITERATIONS):
        precision = np.linalg.inv(covariance)
        constant = np.linalg.slogdet(2 * np.pi * covariance)[1] + np.vdot(precision, cloud.scatter)
        distances = np.einsum("ij,ij->i", listed.dot(precision), listed).reshape(len(mixes), -1)
        joint = (np.log(weights + 1e-300) - constant / 2)[:, None] - distances / 2
        log_outlier = math.log(max(1 - weights.sum(), _LEAST_WEIGHT)) + log_uniform
        peak = np.maximum(joint.max(0), log_outlier)
        odds = np.exp(joint - peak)
        total = odds.sum(0) + np.exp(log_outlier - peak)
        log_likelihoods.append(float(shares.dot(np.log(total) + peak)))

        posteriors = odds * (shares / total)
        weights = posteriors.sum(1)
        covariance = (listed.T * posteriors.ravel()).dot(listed) / max(weights.sum(), 1e-300) + cloud.scatter
        covariance += floor
    return PartialVolumeMixture(means, mixes, weights, covariance, log_likelihoods)


def mixes_between(pairs: list[tuple[int, int]], classes: int) -> NDArray[np.float64]:
    """States by classes: the pure classes, then the mixes of each pair."""
    pure = np.eye(classes)
    return np.array(
        [*pure, *((1 - part) * pure[a] + part * pure[b] for a, b in pairs for part in _FRACTIONS)]
    )


def neighbouring_classes(means: NDArray[np.float64]) -> list[tuple[int, int]]:
    """The pairs that mix: the shortest tree through the means, which in one channel is their order."""
    distances = np.square(means[:, None] - means).sum(2).tolist()
    links = {outer: (distances[0][outer], 0, outer) for outer in range(1, len(means))}
    pairs = []
    while links:
        _, inner, joined = min(links.values())
        pairs.append((inner, joined))
        del links[joined]
        links = {outer: min(link, (distances[joined][outer], joined, outer)) for outer, link in links.items()}
    return pairs


def place_classes(patches: Patches, classes: int) -> PartialVolumeMixture:
    """Fit a mixture round each distinct candidate for the class means, and keep the likeliest."""
    fits: list[tuple[PartialVolumeMixture, float]] = []
    for means, penalty in _candidates(patches, classes):
        means = means[np.argsort(means[:, 0])]
        if not any(np.abs(means - fit.means).max() <= 0.05 for fit, _ in fits):
            fit = fit_partial_volume(patches.voxel_cloud, means)
            fits.append((fit, penalty + _BOUNDARY_CLASS * boundary_classes(fit)))
    return max(fits, key=lambda option: option[0].log_likelihood - option[1])[0]


def _candidates(patches: Patches, classes: int) -> Iterator[tuple[NDArray[np.float64], float]]:
    """Class means and their penalties: from k-means, and from k-means with a class more or fewer."""
    local = patches.local_cloud
    yield refine_means(local, kmeans_means(local, classes)), 0.0
    if classes < 6:
        one_more = kmeans_means(local, classes + 1)
        for dropped in range(classes + 1):
            yield refine_means(local, np.delete(one_more, dropped, axis=0)), _OTHER_START
    if classes > 2:
        one_fewer = kmeans_means(local, classes - 1)
        for outer, inner in outermost_classes(one_fewer)[:2]:
            furthest = local.points[(local.points @ (one_fewer[outer] - one_fewer[inner])).argmax()]
            yield refine_means(local, np.vstack([one_fewer, furthest])), _OTHER_START
    # Structures one voxel thin have no flat voxels, and only the voxels' own values show them.
    yield kmeans_means(patches.voxel_cloud, classes), _START_WITHOUT_NEIGHBOURS


def kmeans_means(cloud: Cloud, classes: int) -> NDArray[np.float64]:
    """The k-means centres of the cloud."""
    if len(cloud.points) <= classes:
        return np.resize(cloud.points, (classes, cloud.points.shape[1]))
    return fit_kmeans(Samples(cloud.points.T, cloud.counts), classes).centres


def refine_means(
    cloud: Cloud, means: NDArray[np.float64], iterations: int = 6, *, peaks: bool = True
) -> NDArray[np.float64]:
    """Move each mean to its class's flat voxels, and with `peaks` the outermost on to their peak or tail."""
    nearest = np.full(len(cloud.points), -1)
    for _ in range(iterations):
        previous, nearest = nearest, nearest_class(cloud.points.T, means)
        if (nearest == previous).all():
            break
        members = nearest == np.arange(len(means))[:, None]
        flat_mass, counts = members @ cloud.flatness, members @ cloud.counts
        centres = (members * cloud.flatness) @ cloud.points / np.maximum(flat_mass, 1e-300)[:, None]
        centres = np.where(counts[:, None] > 0, centres, means)
        purity = flat_mass / np.maximum(counts, 1)
        means = centres.copy()
        for outer, inner in outermost_classes(centres) if peaks else ():
            if counts[outer]:
                outward = centres[outer] - centres[inner]
                # Rougher than its neighbour, or within the noise of it: a flank of that class, not a tissue.
                flank = len(means) > 2 and (purity[outer] < 0.7 * purity[inner] or math.hypot(*outward) < 2)
                means[outer] = _outer_mean(cloud, members[outer], outward, None if flank else centres[outer])
    return means


def nearest_class(values: NDArray[Any], means: NDArray[np.float64]) -> NDArray[np.intp]:
    """The nearest mean to each column of `values`."""
    if len(values) == 1:
        order = np.argsort(means[:, 0])
        return order[sum(values[0] > (low + high) / 2 for low, high in pairwise(means[order, 0]))]
    return (means @ values - (means**2).sum(1, keepdims=True) / 2).argmax(0)


def boundary_classes(mixture: PartialVolumeMixture) -> int:
    """The inner classes that have next to no pure voxels, and so only mark the edge between two others."""
    pure = mixture.weights[: len(mixture.means)]
    inner = np.delete(pure, [outer for outer, _ in outermost_classes(mixture.means)])
    return int(np.count_nonzero(inner < 0.005))


def outermost_classes(means: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Each class that mixes with just one other, and that other."""
    pairs = neighbouring_classes(means)
    links = Counter(chain(*pairs))
    return [(outer, inner) for pair in pairs for outer, inner in (pair, pair[::-1]) if links[outer] == 1]


def _outer_mean(
    cloud: Cloud, members: NDArray[np.bool_], outward: NDArray[np.float64], centre: NDArray[np.float64] | None
) -> NDArray[np.float64]:
    """The mean of an outermost class, whose neighbour lies against the direction `outward`.

    Going outward, the density of flat voxels falls from the neighbour's peak. Whatever rises again above its
    running minimum is this class's own peak. The less there is of that, the nearer the mean lies to `centre`,
    or without one to the end of the tail.
    """
    points, counts, flatness = cloud.points[members], cloud.counts[members], cloud.flatness[members]
    distance = points @ outward
    if centre is None:
        order = np.argsort(-distance)
        tail = min(_TAIL * cloud.counts.sum(), counts.sum() / 2)
        centre = points[order[np.searchsorted(np.cumsum(counts[order]), tail)]]

    distance -= distance.min()
    bins = (distance * ((_BINS - 0.01) / (distance.max() or 1))).astype(np.intp)
    density = np.bincount(bins, flatness)
    density = np.convolve(np.concatenate([density[:1], density, [0]]), [0.25, 0.5, 0.25], "valid")
    excess = flatness * (1 - np.minimum.accumulate(density)[bins] / density[bins])
    prior_weight = 0.005 * flatness.sum()
    return (excess @ points + prior_weight * centre) / (excess.sum() + prior_weight)
