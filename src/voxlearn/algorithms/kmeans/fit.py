"""k-means: the centres with the least sum of squared distances to their samples.

One channel is solved outright by `partition`. For more, `kmeans_search` finds good centres, on a coreset if
the samples are many, and `lloyd` settles them on all samples.
"""

import numpy as np
from numpy.typing import ArrayLike

from voxlearn.algorithms.arrays import Labels, Reals
from voxlearn.algorithms.kmeans.lloyd import Centres, label_and_measure, lloyd
from voxlearn.algorithms.kmeans.search import split_and_drop, spread_seeds, with_one_more
from voxlearn.algorithms.sampling.coreset import stand_in
from voxlearn.algorithms.sampling.samples import Samples, as_samples, threads_for
from voxlearn.algorithms.thresholds.partition import optimal_partition
from voxlearn.runtime.progress import track


def fit_kmeans(
    samples: Samples | ArrayLike,
    clusters: int,
    *,
    seed: int = 0,
    starts: int = 1,
    max_iter: int = 300,
    tol: float = 1e-4,
) -> Centres:
    """The best centres that can be found quickly, in rising order of the first channel."""
    samples = as_samples(samples)
    if samples.channels == 1:
        best = optimal_partition(samples, clusters, bins=int(np.clip(64 * clusters, 2**12, 2**16)))
        return Centres(best.means[:, None], best.weights, (best.inertia,))
    samples.require_distinct(clusters)
    few = stand_in(samples, clusters, seed)
    rng = np.random.default_rng(seed)
    fits = []
    with threads_for(few.count * few.channels * clusters):
        for _ in range(starts):
            fit = lloyd(few, spread_seeds(few, clusters, rng), max_iter=max_iter, tol=tol)
            fits.append(split_and_drop(few, fit, max_iter=max_iter, tol=tol))
    fit = min(fits, key=lambda fit: fit.history[-1])
    if few is not samples:
        fit = lloyd(samples, fit.centres, max_iter=max_iter, tol=tol)
    order = np.lexsort(fit.centres.T[:8][::-1])
    return Centres(fit.centres[order], fit.weights[order], fit.history, fit.converged)


def sweep_kmeans(samples: Samples | ArrayLike, most: int, *, seed: int = 0) -> list[Centres]:
    """Fits with 1 to `most` clusters, or as many as there are distinct samples. Each grows from the last."""
    samples = as_samples(samples)
    most = len(samples.distinct(most))
    few = stand_in(samples, most, seed)
    fits = [lloyd(few, few.summary.mean[None])]
    for count in track(range(2, most + 1), "Trying numbers of clusters"):
        if samples.channels == 1:
            fits.append(fit_kmeans(few, count))
        else:
            fits.append(split_and_drop(few, lloyd(few, with_one_more(few, fits[-1]))))
    return fits if few is samples else [lloyd(samples, fit.centres, max_iter=2) for fit in fits]


def assign(samples: Samples, centres: Reals) -> tuple[Labels, float]:
    """The nearest centre of each sample in memory, and the weighted sum of squared distances to those."""
    labels = np.empty(samples.count, np.int32)
    return labels, samples.sum_blocks(label_and_measure, np.asarray(centres, np.float64), labels)
