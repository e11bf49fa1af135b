"""Agglomerative clustering as an estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from voxlearn.algorithms.linkage.hierarchy import GEOMETRIC, clusters_below, cut, link
from voxlearn.algorithms.mds.classical_scaling import negative_share
from voxlearn.algorithms.pairwise.distances import Space, anchors_of
from voxlearn.algorithms.pairwise.neighbours import NearestAnchor
from voxlearn.estimators.estimator_base import MetricClusterer
from voxlearn.runtime.checks import check_amount, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import warn

_ROUNDING = 0.005  # Euclidean distances typed with three digits stay below this negative share


@dataclass(eq=False, repr=False)
class Hierarchical(MetricClusterer):
    """Merge the two closest clusters until one is left, and cut that tree.

    `predict` gives the cluster of the nearest fitted sample.

    Parameters
    ----------
    n_clusters
        How many clusters the cut leaves, or None to cut at `distance_threshold`.
    linkage
        The distance between clusters: "single", "complete", "average", "centroid" or "ward".
    metric
        "euclidean", "manhattan", "cosine", or "precomputed" if X is a square matrix of dissimilarities.
    distance_threshold
        Merging stops at the first linkage of this height or more.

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

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Build the whole tree and cut it."""
        rows, space = self._samples_to_fit(X)
        self._check_cut(len(rows))
        self.linkage_matrix_ = merges = link(space, self.linkage)
        if self.linkage in GEOMETRIC and self.metric != "euclidean":
            self._warn_unless_euclidean(space)
        self.children_, self.distances_ = merges[:, :2].astype(np.intp), merges[:, 2]
        self.n_leaves_ = len(rows)
        self.n_clusters_ = self.n_clusters or clusters_below(merges, self.distance_threshold or 0)
        self.labels_ = cut(merges, self.n_clusters_)
        self.placement_ = NearestAnchor(anchors_of(rows, self.metric), self.labels_, self.metric)
        return self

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
