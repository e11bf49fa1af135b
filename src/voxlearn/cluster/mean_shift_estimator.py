"""The mean shift estimator."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin

from voxlearn.algorithms.arrays import Indices
from voxlearn.algorithms.mean_shift.bandwidth import choose_bandwidth, least_share
from voxlearn.algorithms.mean_shift.modes import KERNELS, Kernel, find_basins
from voxlearn.estimators.estimator_base import checked_array, rows_to_place, samples_to_fit
from voxlearn.runtime.checks import check_amount, check_choice, check_count
from voxlearn.runtime.errors import InputError


@dataclass(eq=False, repr=False, kw_only=True)
class MeanShift(ClusterMixin, BaseEstimator):
    """Mean shift clustering, with scikit-learn's parameters and attributes.

    Each row is moved uphill in the estimated density, and joins the cluster of the mode that it reaches.

    Parameters
    ----------
    bandwidth
        The flat kernel's radius, or the Gaussian's standard deviation. By default, the narrowest at which the
        clusters are stable; modes that draw under 0.5% of the rows then join the nearest.
    kernel
        "flat" or "gaussian".
    seeds
        Start only from these rows. Other rows take the mode of the nearest seed.
    bin_seeding, min_bin_freq
        Many rows are always binned. With `bin_seeding`, only cells one bandwidth wide that hold
        `min_bin_freq` rows are seeds.
    cluster_all
        If false, `labels_` is -1 for rows further than a bandwidth from their mode.
    max_iter
        The maximum number of steps from one seed.
    n_jobs
        Only for compatibility with scikit-learn. See `voxlearn.use_threads`.

    Attributes
    ----------
    cluster_centers_, labels_, n_iter_
        The modes, densest first; each row's mode; and the steps of the longest climb.
    bandwidth_
        The bandwidth that was used.
    anchors_
        Points with known modes, which place new rows.

    References
    ----------
    Comaniciu and Meer, "Mean shift: a robust approach toward feature space analysis", IEEE TPAMI 24, 2002.

    Examples
    --------
    >>> MeanShift(bandwidth=2).fit([[0], [1], [2], [9], [10]]).cluster_centers_.round(6).tolist()
    [[1.0], [9.5]]
    """

    bandwidth: float | None = None
    kernel: Kernel = "flat"
    seeds: Any = None
    bin_seeding: bool = False
    min_bin_freq: int = 1
    cluster_all: bool = True
    n_jobs: int | None = None
    max_iter: int = 300

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the modes."""
        rows, samples = samples_to_fit(self, X)
        check_choice("kernel", self.kernel, KERNELS)
        check_count("max_iter", self.max_iter, 0)
        check_count("min_bin_freq", self.min_bin_freq)
        seeds = None if self.seeds is None else checked_array("seeds", self.seeds, (-1, rows.shape[1]))
        least = 0.0
        if self.bandwidth is None:
            self.bandwidth_, least = choose_bandwidth(samples, self.kernel), least_share(samples)
        else:
            check_amount("bandwidth", self.bandwidth, zero=False)
            self.bandwidth_ = float(self.bandwidth)
        if seeds is None and self.bin_seeding and self.min_bin_freq > 1:
            cells, counts = np.unique(np.round(rows / self.bandwidth_), axis=0, return_counts=True)
            if counts.max() < self.min_bin_freq:
                raise InputError(f"No bin holds more than {counts.max()} rows. Lower min_bin_freq.")
            seeds = cells[counts >= self.min_bin_freq].astype(np.float64) * self.bandwidth_
        basins = find_basins(
            samples,
            self.bandwidth_,
            kernel=self.kernel,
            least_share=least,
            starts=seeds,
            max_iter=max(1, self.max_iter),
        )
        self.cluster_centers_ = basins.modes.astype(rows.dtype)
        self.anchors_, self.n_iter_ = basins.anchors, basins.steps
        if basins.sample_labels is None:
            self.labels_ = self.anchors_.place(rows)
        else:
            self.labels_ = basins.sample_labels
        if not self.cluster_all:
            self.labels_[np.linalg.norm(rows - basins.modes[self.labels_], axis=1) > self.bandwidth_] = -1
        return self

    def predict(self, X: ArrayLike) -> Indices:
        """The mode that each row would climb to."""
        rows = rows_to_place(self, X)
        return self.anchors_.place(rows)
