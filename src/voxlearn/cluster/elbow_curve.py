"""How many clusters there are."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.kmeans.elbow_rule import find_elbow
from voxlearn.algorithms.kmeans.kmeans_search import sweep_kmeans
from voxlearn.estimators.estimator_base import samples_to_fit, seed_from
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.messages import note
from voxlearn.runtime.results import Result, Row, job


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Elbow(Result):
    """The variation within and between k-means clusters for each count from 1, and the count at its elbow.

    Attributes
    ----------
    n_clusters
        The count at the elbow, or None if the curve has none.
    wcss, bcss
        The sums of squares within and between clusters; the first of each is for one cluster.
    """

    kind: ClassVar[str] = "elbow"

    n_clusters: int | None
    wcss: Floats

    @property
    def bcss(self) -> Floats:
        return self.wcss[0] - self.wcss

    def rows(self) -> list[Row]:
        pairs = zip(self.wcss.tolist(), self.bcss.tolist(), strict=True)
        return [{"clusters": k, "within": w, "between": b} for k, (w, b) in enumerate(pairs, 1)]

    def summary(self) -> dict[str, Any]:
        return {"clusters": self.n_clusters, "table": self.rows()}

    def __repr__(self) -> str:
        return f"Elbow(n_clusters={self.n_clusters}, tried 1 to {len(self.wcss)})"


@job
def elbow(X: ArrayLike, max_clusters: int = 30, *, random_state: Any = 0) -> Elbow:
    """Choose the number of k-means clusters by the elbow method.

    The elbow is the count after which further clusters explain little. Search to about twice the count that
    you expect, because an elbow shows only if the curve goes on beyond it.

    Parameters
    ----------
    X
        One row for each sample.
    max_clusters
        The highest count to try.
    random_state
        The random seed. A large table is searched on a random subsample.

    Returns
    -------
    Elbow
        The count, and the curve that it was read from.

    Examples
    --------
    >>> elbow([[0], [1], [2], [20], [21], [22], [40], [41], [42]], 6).n_clusters
    3
    """
    rows, samples = samples_to_fit(BaseEstimator(), X)
    check_count("max_clusters", max_clusters)
    fits = sweep_kmeans(samples, max_clusters, seed=seed_from(random_state))
    wcss = np.zeros(min(max_clusters, len(rows)))  # nothing is left once each distinct row has a cluster
    wcss[: len(fits)] = [fit.history[-1] for fit in fits]
    count = find_elbow(wcss, len(rows))
    if count is None:
        note(f"No elbow: from 1 to {len(wcss)} clusters, no count stands out from the next ones.")
    return Elbow(n_clusters=count, wcss=wcss, settings={"max_clusters": max_clusters})
