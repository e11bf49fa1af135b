"""DBSCAN as an estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.dbscan import CoreReach, absorb_specks, dbscan, suggest_eps
from voxlearn.algorithms.pairwise.distances import anchors_of
from voxlearn.estimators.estimator_base import MetricClusterer, checked_weights
from voxlearn.runtime.checks import check_amount, check_count
from voxlearn.runtime.messages import note


class DBSCAN(MetricClusterer):
    """Find clusters of any shape as connected dense regions, and call the rest noise (-1).

    A sample is core if `min_samples`, itself included, lie within `eps`. Without `eps`, one is read from
    the k-distance curve. `algorithm`, `leaf_size` and `n_jobs` are accepted for scikit-learn's sake.
    `predict` gives the cluster that a sample would border on, or -1.

    Attributes
    ----------
    components_
        The core rows; None for a precomputed matrix.
    kinds_
        Whether each sample is "core", "border" or "noise".
    eps_, k_distances_
        The radius used, and the rising curve that it was read from (None if `eps` was given).

    Examples
    --------
    >>> DBSCAN(1.5, min_samples=2).fit_predict([[0], [1], [5], [10], [11]])
    array([ 0,  0, -1,  1,  1])
    """

    def __init__(
        self,
        eps: float | None = None,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        algorithm: str = "auto",
        leaf_size: int = 30,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the clusters. A sample of weight w counts as w samples."""
        rows, space = self._samples_to_fit(X)
        check_count("min_samples", self.min_samples)
        weights = checked_weights(sample_weight, len(rows))
        weights = np.broadcast_to(1.0, len(rows)) if weights is None else weights
        self.k_distances_: NDArray[np.float64] | None = None
        if self.eps is None:
            eps, self.k_distances_ = suggest_eps(space, self.min_samples, weights)
            self.eps_, (self.labels_, core) = absorb_specks(space, eps, self.min_samples, weights)
            note(f"eps was set to {self.eps_:.4g}, from the {self.min_samples}-distance curve.")
        else:
            check_amount("eps", self.eps, zero=False)
            self.eps_ = float(self.eps)
            self.labels_, core = dbscan(space, self.eps_, self.min_samples, weights)
        self.core_sample_indices_ = np.flatnonzero(core)
        anchors = anchors_of(rows, self.metric, self.core_sample_indices_)
        self.components_ = None if self.metric == "precomputed" else anchors
        self.placement_ = CoreReach(anchors, self.labels_[core], self.metric, self.eps_)
        return self

    @property
    def kinds_(self) -> NDArray[np.str_]:
        """Whether each fitted sample is "core", "border" or "noise"."""
        kinds = np.where(self.labels_ < 0, "noise", "border")
        kinds[self.core_sample_indices_] = "core"
        return kinds
