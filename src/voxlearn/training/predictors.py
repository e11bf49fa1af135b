"""Fitted models as arrays. Each turns prepared rows into scores, shaped (rows, classes) or (rows, 1)."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.column_statistics import squared_distances
from voxlearn.algorithms.forests import Forest
from voxlearn.io.stored_model import Content
from voxlearn.runtime.errors import OutputError
from voxlearn.runtime.threads import blocks

_LEAST_VOTE = 0.02  # added to each share of votes, so that none is proof; stored models depend on it
_LEAST_PROBABILITY = 1e-4
_DISTANCES_AT_ONCE = 2**20


class Predictor(Protocol):
    def scores(self, x: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Linear:
    coefficients: Floats
    """Shaped (outputs, features)."""
    intercepts: Floats

    def scores(self, x: Floats) -> Floats:
        return x @ self.coefficients.T + self.intercepts


@dataclass(frozen=True, eq=False)
class GaussianClasses:
    means: Floats
    whitenings: Floats
    """Per class, the matrix that makes its covariance the identity, or that matrix's diagonal."""
    constants: Floats

    def scores(self, x: Floats) -> Floats:
        whiten = np.matmul if self.whitenings.ndim == 3 else np.multiply
        pairs = zip(self.means, self.whitenings, strict=True)
        squares = [np.square(whiten(x - mean, whitening)).sum(1) for mean, whitening in pairs]
        return self.constants - np.stack(squares, axis=1) / 2


@dataclass(frozen=True, eq=False)
class Neighbours:
    rows: Floats
    targets: Floats
    """A column of quantities, or of 0 and 1 for each class."""
    count: int

    def scores(self, x: Floats) -> Floats:
        return self.scores_by_count(x, [self.count])[0]

    def scores_by_count(self, x: Floats, counts: Sequence[int]) -> Floats:
        """The scores for several numbers of neighbours, from one search."""

        def votes(distances: Floats) -> Floats:
            # Rows as near as the last neighbour count too, so that the order of the rows decides nothing.
            reaches = np.sort(np.partition(distances, max(counts) - 1)[:, : max(counts)]) + 1e-9
            queries, neighbours = np.divmod(np.flatnonzero(distances <= reaches[:, -1:]), len(self.rows))
            starts, means = np.searchsorted(queries, np.arange(len(distances))), []
            for count in counts:
                near = (distances[queries, neighbours] <= reaches[queries, count - 1])[:, None] * 1.0
                sums = np.add.reduceat(near * self.targets[neighbours], starts)
                means.append(sums / np.add.reduceat(near, starts))
            return np.stack(means, axis=1)

        return _from_votes(_by_distance(votes, x, self.rows).swapaxes(0, 1))


@dataclass(frozen=True, eq=False)
class SupportVectors:
    rows: Floats
    weights: Floats
    """Shaped (rows, outputs)."""
    intercepts: Floats
    gamma: float

    def scores(self, x: Floats) -> Floats:
        sums = _by_distance(lambda distances: np.exp(-self.gamma * distances) @ self.weights, x, self.rows)
        return sums + self.intercepts


@dataclass(frozen=True, eq=False)
class Trees:
    forest: Forest

    def scores(self, x: Floats) -> Floats:
        return _from_votes(self.forest.predict(x.T).T)


@dataclass(frozen=True, eq=False)
class UserRegressor:
    """A user's own fitted estimator."""

    estimator: Any

    def scores(self, x: Floats) -> Floats:
        return self.estimator.predict(x).reshape(-1, 1)


@dataclass(frozen=True, eq=False)
class UserClassifier:
    estimator: Any
    class_count: int

    def scores(self, x: Floats) -> Floats:
        if hasattr(self.estimator, "predict_proba"):
            return np.log(self.estimator.predict_proba(x) + _LEAST_PROBABILITY)
        if hasattr(self.estimator, "decision_function"):
            return per_class(self.estimator.decision_function(x).reshape(len(x), -1))
        return np.eye(self.class_count)[self.estimator.predict(x)]


_STORED = {
    "linear": Linear,
    "gaussian": GaussianClasses,
    "neighbours": Neighbours,
    "support_vectors": SupportVectors,
    "trees": Trees,
}


def scores_of_each(predictors: Sequence[Any], x: Floats) -> Floats:
    """The stacked scores of predictors that differ only in their settings."""
    if isinstance(predictors[0], Neighbours):
        return predictors[0].scores_by_count(x, [predictor.count for predictor in predictors])
    return np.array([predictor.scores(x) for predictor in predictors])


def predictor_content(predictor: Any) -> Content:
    if isinstance(predictor, UserClassifier | UserRegressor):
        raise OutputError(
            f"Your own {type(predictor.estimator).__name__} cannot be saved as .vxl, which holds only "
            "arrays. Train one of the named models to get a file, or keep this one in Python."
        )
    return {"type": next(name for name in _STORED if _STORED[name] is type(predictor)), **asdict(predictor)}


def stored_predictor(content: Content) -> Predictor:
    fields = {name: value for name, value in content.items() if name != "type"}
    if content["type"] == "trees":
        return Trees(Forest(**fields["forest"]))
    return _STORED[content["type"]](**fields)


def per_class(values: Floats) -> Floats:
    """scikit-learn gives two classes one column, for the second against the first. Give each its half."""
    return values * [-0.5, 0.5] if values.shape[-1] == 1 else values


def _by_distance(score: Callable[[Floats], Floats], x: Floats, rows: Floats) -> Floats:
    bounds = blocks(len(x), max(_DISTANCES_AT_ONCE // max(len(rows), 1), 1))
    return np.concatenate([score(squared_distances(x[start:stop], rows)) for start, stop in bounds])


def _from_votes(means: Floats) -> Floats:
    """Shares of the votes for several classes become logarithms. A single mean is its own score."""
    if means.shape[-1] == 1:
        return means
    return np.log(means + _LEAST_VOTE)
