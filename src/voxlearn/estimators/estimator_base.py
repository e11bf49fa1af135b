"""What the public estimators share: input checks, and the base of those that take a `metric`.

Each fault is an `InputError`, which is a `ValueError` too.
"""

import math
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import pairwise_distances
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.pairwise.distances import METRICS, SYNONYMS, Metric, Space, space_of
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.runtime.checks import check_count, check_range
from voxlearn.runtime.errors import InputError, VoxlearnWarning
from voxlearn.runtime.memory import require_memory


class NotConvergedWarning(VoxlearnWarning, ConvergenceWarning):
    """A fit ran out of iterations. Filters for scikit-learn's warning catch it too."""


def rows_to_fit(estimator: BaseEstimator, X: ArrayLike, **checks: Any) -> NDArray[Any]:
    """X as finite float32 or float64 rows. Notes its columns; `checks` go to scikit-learn's `check_array`."""
    return _validated(estimator, X, reset=True, **checks)


def rows_to_place(estimator: BaseEstimator, X: ArrayLike, **checks: Any) -> NDArray[Any]:
    """The same for a fitted estimator, whose columns X must have."""
    check_is_fitted(estimator)
    return _validated(estimator, X, reset=False, **checks)


def samples_to_fit(
    estimator: BaseEstimator, X: ArrayLike, sample_weight: ArrayLike | None = None, **checks: Any
) -> tuple[NDArray[Any], Samples]:
    """The rows, and the same as weighted samples. Their squares can be neither infinite nor all zero."""
    rows, samples = _checked_samples(estimator, X, sample_weight, in_place=False, **checks)
    check_range(samples.largest)
    return rows, samples


def samples_to_place(
    estimator: BaseEstimator,
    X: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    in_place: bool = True,
    **checks: Any,
) -> Samples:
    """X as samples for a fitted estimator, whose columns it must have. See `Samples` for `in_place`."""
    check_is_fitted(estimator)
    samples = _checked_samples(estimator, X, sample_weight, in_place=in_place, reset=False, **checks)[1]
    check_range(samples.largest, may_be_tiny=True)
    return samples


def checked_array(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """A parameter as a finite array of the given shape. A first length of -1 allows any."""
    try:
        array = check_array(values, dtype=np.float64, ensure_2d=False, allow_nd=True, input_name=name)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be an array of finite numbers. {error}") from error
    shape = (len(array), *shape[1:]) if shape[0] == -1 else shape
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}; got {array.shape}.")
    return array


def checked_weights(sample_weight: ArrayLike | None, count: int) -> Floats | None:
    """One weight for each of `count` rows, none negative and not all zero; or None."""
    if sample_weight is None:
        return None
    given = np.full(count, sample_weight) if isinstance(sample_weight, Real) else sample_weight
    weights = checked_array("sample_weight", given, (count,))
    if (weights < 0).any():
        raise InputError("sample_weight must not be negative.")
    if not weights.any():
        raise InputError("sample_weight must hold at least one weight above zero.")
    return weights


def seed_from(random_state: Any) -> int:
    """The seed for an algorithm: a whole number as it is, else drawn as scikit-learn would."""
    if isinstance(random_state, Integral):
        check_count("random_state", random_state, 0)
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise InputError(
            f"random_state must be a whole number, a generator or None; got {random_state!r}."
        ) from error


def _checked_samples(
    estimator: BaseEstimator, X: ArrayLike, sample_weight: ArrayLike | None, *, in_place: bool, **checks: Any
) -> tuple[NDArray[Any], Samples]:
    rows: Any = _validated(estimator, X, ensure_all_finite=False, **checks)
    if issparse(rows):
        require_memory(
            2 * math.prod(rows.shape) * rows.dtype.itemsize,
            purpose="A dense copy of this sparse matrix",
            instead="Reduce its columns first, as with scikit-learn's TruncatedSVD.",
        )
        rows = rows.toarray(order="C")
    samples = Samples(rows.T, checked_weights(sample_weight, len(rows)), in_place=in_place)
    if not math.isfinite(samples.largest):
        row, column = np.argwhere(~np.isfinite(rows))[0]
        fault = "NaN" if np.isnan(rows[row, column]) else "infinity"
        raise InputError(f"X[{row}, {column}] is {fault}. Leave out such rows, or impute their values.")
    return rows, samples


def _validated(estimator: BaseEstimator, X: ArrayLike, **checks: Any) -> NDArray[Any]:
    if issparse(X) and not checks.get("accept_sparse"):
        raise InputError("X is a sparse matrix, and this method needs dense rows. Pass X.toarray().")
    try:
        return validate_data(estimator, X, **{"dtype": [np.float64, np.float32], **checks})
    except ValueError as error:
        raise InputError(str(error)) from error


def metric_from(metric: Any, metric_params: dict[str, Any] | None = None, p: float | None = None) -> Metric:
    """scikit-learn's three parameters as the name of a compiled metric, or else as a function."""
    params = dict(metric_params or {})
    if metric == "minkowski":
        power = params.setdefault("p", 2 if p is None else p)
        if len(params) == 1 and power in (1, 2):
            return "manhattan" if power == 1 else "euclidean"
    if metric == "precomputed" or (not params and metric in (*METRICS, *SYNONYMS)):
        return metric
    return partial(pairwise_distances, metric=metric, **params)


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
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._metric == "precomputed"
        return tags

    @property
    def _metric(self) -> Metric:
        return self.metric

    def _samples_to_fit(self, X: ArrayLike) -> tuple[NDArray[Any], Space]:
        """X as an array and as a space. Making a space finds NaN, so scikit-learn need not look for it."""
        rows = rows_to_fit(self, X, ensure_all_finite=False)
        return rows, space_of(rows, self._metric)


class MetricClusterer(ClusterMixin, MetricEstimator):
    """A clustering on distances."""

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The cluster of each new sample."""
        rows = rows_to_place(self, X, ensure_all_finite=False)
        return self.placement_.place(rows)
