"""A Gaussian mixture of pure classes and of mixes between neighbouring classes, with one covariance.

After Santago and Gage (IEEE TMI 12(3), 1993). The mixes take the voxels that lie between two tissues,
which would otherwise widen a class or claim one. The shared covariance cannot collapse onto a spike, and
a uniform component takes what no tissue explains.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.tissue.markov import States
from voxlearn.algorithms.tissue.patches import Cloud

_FRACTIONS = (0.25, 0.75)
_LEAST_WEIGHT = 1e-4
_PRIOR_SHARE = 0.75  # neighbours favour the common classes already
_LEAST_VARIANCE = 0.01  # of the noise's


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


def fit_partial_volume(
    cloud: Cloud, means: NDArray[np.float64], iterations: int = 15
) -> PartialVolumeMixture:
    """Fit the weights and covariance around given class means, by expectation-maximisation."""
    classes, channels = means.shape
    pure = np.eye(classes)
    pairs = neighbouring_classes(means)
    mixes = np.array(
        [*pure, *((1 - part) * pure[a] + part * pure[b] for a, b in pairs for part in _FRACTIONS)]
    )
    deviations = cloud.points - (mixes @ means)[:, None]
    listed = deviations.reshape(-1, channels)
    shares = cloud.counts / cloud.counts.sum()
    log_uniform = -np.log(np.maximum(np.ptp(cloud.points, axis=0), 3)).sum()

    weights = np.full(len(mixes), 0.99 / len(mixes))
    covariance = np.eye(channels) * max((deviations**2).mean(2).min(0) @ shares, 1)
    floor = _LEAST_VARIANCE * np.eye(channels)
    log_likelihoods = []
    for _ in range(iterations):
        precision = np.linalg.inv(covariance)
        constant = np.linalg.slogdet(2 * np.pi * covariance)[1] + np.vdot(precision, cloud.scatter)
        distances = np.einsum("ij,ij->i", listed.dot(precision), listed).reshape(len(mixes), -1)
        joint = (np.log(weights + 1e-300) - constant / 2)[:, None] - distances / 2
        stray = math.log(max(1 - weights.sum(), _LEAST_WEIGHT)) + log_uniform
        peak = np.maximum(joint.max(0), stray)
        odds = np.exp(joint - peak)
        total = odds.sum(0) + np.exp(stray - peak)
        log_likelihoods.append(float(shares.dot(np.log(total) + peak)))

        posteriors = odds * (shares / total)
        weights = posteriors.sum(1)
        covariance = (listed.T * posteriors.ravel()).dot(listed) / max(weights.sum(), 1e-300) + cloud.scatter
        covariance += floor
    return PartialVolumeMixture(means, mixes, weights, covariance, log_likelihoods)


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
