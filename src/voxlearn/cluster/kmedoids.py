"""k-medoids as an estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from voxlearn.algorithms.pairwise.distances import Space, all_distances, anchors_of, space_of, spaces_of
from voxlearn.algorithms.pairwise.medoids import find_medoids
from voxlearn.algorithms.pairwise.neighbours import NearestAnchor, nearest_in_tiles
from voxlearn.cluster.base import check_count, rows_to_fit, rows_to_place, seed_from
from voxlearn.cluster.metric import MetricEstimator
from voxlearn.runtime.errors import InputError


class KMedoids(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, MetricEstimator):
    """Choose the samples with the least sum of distances from every sample to its nearest.

    `init` may give the row numbers of the first medoids, which are then improved by swaps alone.
    `max_iter` limits the swaps of one descent, per medoid.

    Attributes: `medoid_indices_` (rising), `cluster_centers_` (their rows; None if precomputed),
    `labels_`, `inertia_` (the sum of distances), `n_iter_` (the swaps that led there, plus one).

    >>> KMedoids(2).fit([[0], [1], [2], [10], [11], [12]]).medoid_indices_
    array([1, 4])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        metric: str = "euclidean",
        *,
        init: ArrayLike | None = None,
        max_iter: int = 300,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.init = init
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the medoids."""
        rows = rows_to_fit(self, X)
        check_count("n_clusters", self.n_clusters, samples=len(rows))
        check_count("max_iter", self.max_iter, 0)
        space, random = space_of(rows, self.metric), np.random.default_rng(seed_from(self.random_state))
        medoids = find_medoids(
            space, self.n_clusters, random, max_iter=self.max_iter, start=self._start(space)
        )
        self.medoid_indices_ = np.sort(medoids.indices)
        distances, labels = nearest_in_tiles(space[self.medoid_indices_], 1, space)
        self.labels_, self.inertia_, self.n_iter_ = labels[:, 0], float(distances.sum()), medoids.swaps + 1
        anchors = anchors_of(rows, self.metric, self.medoid_indices_)
        self.cluster_centers_ = None if self.metric == "precomputed" else anchors
        self.placement_ = NearestAnchor(anchors, np.arange(self.n_clusters), self.metric)
        self._n_features_out = self.n_clusters
        return self

    def predict(self, X: ArrayLike) -> NDArray[np.intp]:
        """The nearest medoid of each sample."""
        rows = rows_to_place(self, X)
        return self.placement_.place(rows)

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """The distance from each sample to each medoid."""
        return all_distances(*spaces_of(rows_to_place(self, X), self.placement_.anchors, self.metric))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Minus the sum of distances to the nearest medoid."""
        return -float(self.transform(X).min(1).sum())

    def _start(self, space: Space) -> NDArray[np.intp] | None:
        if self.init is None:
            return None
        start = np.asarray(self.init)
        rows = start.dtype.kind in "iu" and start.shape == (self.n_clusters,)
        if not (
            rows and len(np.unique(start)) == len(start) and 0 <= start.min() <= start.max() < len(space)
        ):
            raise InputError(
                f"init must be {self.n_clusters} different row numbers from 0 to {len(space) - 1}; "
                f"got {self.init!r}."
            )
        return start.astype(np.intp)
