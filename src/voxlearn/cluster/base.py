"""The input checks that all estimators share. Each fault is an `InputError`, which is a `ValueError` too."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from voxlearn.algorithms.centres.samples import Samples
from voxlearn.runtime.errors import InputError, check_range


def rows_to_fit(estimator: BaseEstimator, X: ArrayLike, **checks: Any) -> NDArray[Any]:
    """X as finite float32 or float64 rows. Notes its columns; `checks` go to scikit-learn's `check_array`."""
    return _validated(estimator, X, reset=True, **checks)


def rows_to_place(estimator: BaseEstimator, X: ArrayLike, **checks: Any) -> NDArray[Any]:
    """The same for a fitted estimator, whose columns X must have."""
    check_is_fitted(estimator)
    return _validated(estimator, X, reset=False, **checks)


def samples_to_fit(
    estimator: BaseEstimator, X: ArrayLike, sample_weight: ArrayLike | None, **checks: Any
) -> tuple[NDArray[Any], Samples]:
    """The rows, and the same as weighted samples, whose summary does the work of a search for NaN."""
    rows = _validated(estimator, X, **{"reset": True, "ensure_all_finite": False, **checks})
    samples = Samples(rows.T, checked_weights(sample_weight, len(rows)))
    if not np.isfinite(samples.summary.variance).all():
        _validated(estimator, X, reset=False)
        raise InputError("X holds values too large to square. Divide it by a constant first.")
    if not (samples.summary.variance > 1e-200).any():
        check_range(float(np.abs(rows).max()))
    return rows, samples


def checked_array(name: str, values: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """A parameter as a finite array of the given shape."""
    try:
        array = check_array(values, dtype=np.float64, ensure_2d=False, allow_nd=True, input_name=name)
    except ValueError as error:
        raise InputError(str(error)) from error
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}; got {array.shape}.")
    return array


def checked_weights(sample_weight: ArrayLike | None, count: int) -> NDArray[np.float64] | None:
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


def check_count(name: str, value: object, least: int = 1, *, samples: int | None = None) -> None:
    """Refuse a parameter that is not a whole number from `least` up, or exceeds the number of samples."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InputError(f"{name} must be a whole number from {least} up; got {value!r}.")
    if samples is not None and int(value) > samples:
        raise InputError(f"{name}={value} needs at least as many samples; got n_samples={samples}.")


def check_amount(name: str, value: object, *, zero: bool = True) -> None:
    """Refuse a parameter that is not a finite number above 0, or equal to 0 if `zero` allows that."""
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf or not (value or zero):
        raise InputError(f"{name} must be a number {'from 0 up' if zero else 'above 0'}; got {value!r}.")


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


def _validated(estimator: BaseEstimator, X: ArrayLike, **checks: Any) -> NDArray[Any]:
    try:
        return validate_data(estimator, X, **{"dtype": [np.float64, np.float32], **checks})
    except ValueError as error:
        raise InputError(str(error)) from error
