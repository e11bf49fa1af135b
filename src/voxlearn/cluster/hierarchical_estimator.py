"""Agglomerative clustering as an estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.cluster import AgglomerativeClustering

from voxlearn.algorithms.linkage.hierarchy import GEOMETRIC, clusters_below, cut, link
from voxlearn.algorithms.mds.classical_scaling import negative_share
from voxlearn.algorithms.pairwise.distances import Metric, Space, anchors_of
from voxlearn.algorithms.pairwise.neighbours import NearestAnchor
from voxlearn.estimators.estimator_base import MetricClusterer, metric_from
from voxlearn.runtime.checks import check_amount, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import warn

_ROUNDING = 0.005  # Euclidean distances typed with three digits stay below this negative share


@dataclass(eq=False, repr=False)
class Hierarchical(MetricClusterer):
    """Agglomerative hierarchical clustering: merge the closest clusters in turn, and cut the tree.

    `predict` gives the cluster of the nearest fitted sample.

    Parameters
    ----------
    n_clusters
        How many clusters the cut leaves, or None to cut at `distance_threshold`.
    linkage
        The distance between clusters: "single", "complete", "average", "centroid" or "ward".
    metric
        "euclidean", "manhattan", "cosine", or "precomputed" if X is a square matrix of dissimilarities.
        Other metrics are computed by scikit-learn.
    distance_threshold
        Merging stops at the first linkage of this height or more.
    connectivity
        Which samples may merge, as in scikit-learn, which then builds the tree.
    compute_distances, compute_full_tree, memory
        Only for compatibility with scikit-learn. The whole tree and its distances are always kept.

    Attributes
    ----------
    labels_, n_clusters_, children_, distances_, n_leaves_
        As in scikit-learn's `AgglomerativeClustering`.
    linkage_matrix_
        The whole tree, in SciPy's form.

    References
    ----------
    Müllner, "Modern hierarchical, agglomerative clustering algorithms", arXiv:1109.2378, 2011.

    Examples
    --------
    >>> Hierarchical(2, "average").fit_predict([[0], [1], [10], [12]])
    array([0, 0, 1, 1])
    """

    n_clusters: int | None = 2
    linkage: str = "ward"
    metric: str = "euclidean"
    _: KW_ONLY
    distance_threshold: float | None = None
    connectivity: Any = None
    compute_distances: bool = False
    compute_full_tree: bool | str = "auto"
    memory: Any = None

    @property
    def _metric(self) -> Metric:
        return metric_from(self.metric)

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Build the whole tree and cut it."""
        rows, space = self._samples_to_fit(X)
        self._check_cut(len(rows))
        if self.connectivity is None:
            merges = link(space, self.linkage)
            below = clusters_below(merges, self.distance_threshold or 0)
        else:
            merges = self._link_connected(rows)
            below = 1 + int(np.count_nonzero(merges[:, 2] >= (self.distance_threshold or 0)))
        self.linkage_matrix_ = merges
        if self.linkage in GEOMETRIC and self.metric != "euclidean":
            self._warn_unless_euclidean(space)
        self.children_, self.distances_ = merges[:, :2].astype(np.intp), merges[:, 2]
        self.n_leaves_ = len(rows)
        self.n_clusters_ = self.n_clusters or below
        self.labels_ = cut(merges, self.n_clusters_)
        self.placement_ = NearestAnchor(anchors_of(rows, self.metric), self.labels_, self._metric)
        return self

    def _link_connected(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        settings = {"metric": self.metric, "linkage": self.linkage, "connectivity": self.connectivity}
        try:
            tree = AgglomerativeClustering(1, compute_distances=True, **settings).fit(rows)
        except ValueError as error:
            raise InputError(str(error)) from error
        sizes = [1] * len(rows)
        for one, other in tree.children_.tolist():
            sizes.append(sizes[one] + sizes[other])
        return np.column_stack([tree.children_, tree.distances_, sizes[len(rows) :]])

    def _warn_unless_euclidean(self, space: Space) -> None:
        share = negative_share(space)
        if share > _ROUNDING:
            warn(
                f"These dissimilarities are not Euclidean (a negative eigenvalue is {share:.1%} of the "
                f"largest), so the centroids that {self.linkage} linkage assumes do not exist. "
                "Average and complete linkage suit any dissimilarity."
            )

    def _check_cut(self, samples: int) -> None:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise InputError("Give either n_clusters, or distance_threshold with n_clusters=None.")
        if self.n_clusters is None:
            check_amount("distance_threshold", self.distance_threshold)
        else:
            check_count("n_clusters", self.n_clusters, samples=samples)
