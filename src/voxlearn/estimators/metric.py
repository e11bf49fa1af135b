"""What the estimators that take a `metric` share."""

from typing import Any

from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags

from voxlearn.algorithms.pairwise.distances import Space, space_of
from voxlearn.estimators.validation import rows_to_fit, rows_to_place


class MetricEstimator(BaseEstimator):
    """An estimator on distances: "euclidean", "manhattan", "cosine" or "precomputed".

    With "precomputed", `fit` takes a square dissimilarity matrix, and a new sample is a row of its
    dissimilarities to the fitted samples. `placement_` is a dataclass of plain arrays, numbers and
    strings whose `place(rows)` handles new samples without the estimator.
    """

    metric: str
    placement_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _samples_to_fit(self, X: ArrayLike) -> tuple[NDArray[Any], Space]:
        """X as an array and as a space. Making a space finds NaN, so scikit-learn need not look for it."""
        rows = rows_to_fit(self, X, ensure_all_finite=False)
        return rows, space_of(rows, self.metric)


class MetricClusterer(ClusterMixin, MetricEstimator):
    """A clustering on distances."""

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The cluster of each new sample."""
        rows = rows_to_place(self, X, ensure_all_finite=False)
        return self.placement_.place(rows)
