"""k-medoids as an estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from voxlearn.algorithms.kmedoids import Medoids, find_medoids, swap_with_all
from voxlearn.algorithms.pairwise.distances import all_distances, anchors_of
from voxlearn.algorithms.pairwise.neighbours import NearestAnchor, nearest_in_tiles
from voxlearn.estimators.estimator_base import MetricClusterer, rows_to_place, seed_from
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.errors import InputError


@dataclass(eq=False, repr=False)
class KMedoids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MetricClusterer):
    """k-medoids clustering, in which each cluster's centre is one of the samples.

    The medoids are chosen to minimise the sum of the distances from every sample to its nearest medoid.

    Parameters
    ----------
    n_clusters
        How many medoids to choose.
    metric
        "euclidean", "manhattan", "cosine", or "precomputed" if X is a square matrix of dissimilarities.
    init
        The row numbers of the first medoids, which are then improved by swaps alone.
    max_iter
        The most swaps of one descent, per medoid.
    random_state
        The random seed of the initialisations.

    Attributes
    ----------
    medoid_indices_, cluster_centers_
        The medoids' row numbers, rising, and their rows (None for a precomputed matrix).
    labels_, inertia_
        Each sample's nearest medoid, and the sum of the distances to it.
    n_iter_
        The swaps that led there, plus one.

    References
    ----------
    Schubert and Rousseeuw, "Fast and eager k-medoids clustering", Information Systems 101, 2021.

    Examples
    --------
    >>> KMedoids(2).fit([[0], [1], [2], [10], [11], [12]]).medoid_indices_
    array([1, 4])
    """

    n_clusters: int = 8
    metric: str = "euclidean"
    _: KW_ONLY
    init: ArrayLike | None = None
    max_iter: int = 300
    random_state: Any = 0

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Find the medoids."""
        rows, space = self._samples_to_fit(X)
        check_count("n_clusters", self.n_clusters, samples=len(rows))
        check_count("max_iter", self.max_iter, 0)
        random = np.random.default_rng(seed_from(self.random_state))
        if self.init is None:
            thorough = self.metric == "precomputed"  # such problems are often posed for their optimum
            medoids = find_medoids(space, self.n_clusters, random, thorough=thorough, max_iter=self.max_iter)
        else:
            medoids = swap_with_all(space, Medoids(self._start(len(rows))), self.max_iter * self.n_clusters)
        self.medoid_indices_ = np.sort(medoids.indices)
        distances, labels = nearest_in_tiles(space[self.medoid_indices_], 1, space)
        self.labels_, self.inertia_, self.n_iter_ = labels[:, 0], float(distances.sum()), medoids.swaps + 1
        anchors = anchors_of(rows, self.metric, self.medoid_indices_)
        self.cluster_centers_ = None if self.metric == "precomputed" else anchors
        self.placement_ = NearestAnchor(anchors, np.arange(self.n_clusters), self.metric)
        self._n_features_out = self.n_clusters
        return self

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """The distance from each sample to each medoid."""
        rows = rows_to_place(self, X, ensure_all_finite=False)
        return all_distances(*self.placement_.spaces(rows))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Minus the sum of distances to the nearest medoid."""
        return -float(self.transform(X).min(1).sum())

    def _start(self, samples: int) -> NDArray[np.intp]:
        start = np.asarray(self.init)
        shaped = start.dtype.kind in "iu" and start.shape == (self.n_clusters,)
        if not shaped or len(np.intersect1d(start, np.arange(samples))) < self.n_clusters:
            raise InputError(
                f"init must be {self.n_clusters} different row numbers from 0 to {samples - 1}; "
                f"got {self.init!r}."
            )
        return start.astype(np.intp)
