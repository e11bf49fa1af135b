"""What the estimators that take a `metric` share."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import Tags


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
