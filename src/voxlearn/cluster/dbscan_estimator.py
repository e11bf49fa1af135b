"""DBSCAN as an estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.dbscan import CoreReach, absorb_specks, dbscan, suggest_eps
from voxlearn.algorithms.pairwise.distances import Metric, anchors_of
from voxlearn.estimators.estimator_base import MetricClusterer, checked_weights, metric_from
from voxlearn.runtime.checks import check_amount, check_count
from voxlearn.runtime.messages import note


@dataclass(eq=False, repr=False)
class DBSCAN(MetricClusterer):
    """DBSCAN: find clusters of any shape as connected dense regions, and label the rest as noise (-1).

    `predict` gives a new sample the cluster that it would be a border point of, or -1.

    Parameters
    ----------
    eps
        The radius of a neighbourhood. By default it is read from the k-distance curve.
    min_samples
        A sample is a core point if this many samples, itself included, lie within `eps`.
    metric, metric_params, p
        "euclidean", "manhattan", "cosine", or "precomputed" if X is a square matrix of dissimilarities.
        Other metrics, such as "minkowski" with its power `p`, are computed by scikit-learn.
    algorithm, leaf_size, n_jobs
        Only for compatibility with scikit-learn. See `voxlearn.use_threads`.

    Attributes
    ----------
    labels_, core_sample_indices_
        Each sample's cluster, and the row numbers of the core samples.
    components_
        The core rows; None for a precomputed matrix.
    kinds_
        Whether each sample is "core", "border" or "noise".
    eps_, k_distances_
        The radius used, and the rising curve that it was read from (None if `eps` was given).

    References
    ----------
    Ester, Kriegel, Sander and Xu, "A density-based algorithm for discovering clusters", KDD 1996.

    Examples
    --------
    >>> DBSCAN(1.5, min_samples=2).fit_predict([[0], [1], [5], [10], [11]])
    array([ 0,  0, -1,  1,  1])
    """

    eps: float | None = None
    _: KW_ONLY
    min_samples: int = 5
    metric: str = "euclidean"
    metric_params: dict[str, Any] | None = None
    p: float | None = None
    algorithm: str = "auto"
    leaf_size: int = 30
    n_jobs: int | None = None

    @property
    def _metric(self) -> Metric:
        return metric_from(self.metric, self.metric_params, self.p)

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
        self.placement_ = CoreReach(anchors, self.labels_[core], self._metric, self.eps_)
        return self

    @property
    def kinds_(self) -> NDArray[np.str_]:
        """Whether each fitted sample is "core", "border" or "noise"."""
        kinds = np.where(self.labels_ < 0, "noise", "border")
        kinds[self.core_sample_indices_] = "core"
        return kinds
