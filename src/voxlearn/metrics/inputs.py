"""Checking the arguments that the metrics share. Arrays of any shape are taken value by value."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.images.grid import match_grid
from voxlearn.images.image import Image
from voxlearn.metrics.class_labels import encode_classes, positive_class
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed

_LARGEST_QUANTITY = 1e60
_TABLE_ROWS_PER_COLUMN = 10  # no picture is so narrow


def flatten(truth: ArrayLike, *others: ArrayLike | None) -> list[Any]:
    """Equally shaped arguments as flat arrays in one order. Images are matched in world space."""
    if isinstance(truth, Image):
        others = tuple(match_grid(other, truth) if isinstance(other, Image) else other for other in others)
    arrays = [None if values is None else _as_array(values) for values in (truth, *others)]
    shapes = list(dict.fromkeys(array.squeeze().shape for array in arrays if array is not None))
    if len(shapes) > 1:
        raise InputError(
            f"Each truth needs one value of every other argument; got shapes {listed(shapes, spell=str)}."
        )
    if 0 in shapes[0]:
        raise InputError("There is nothing to score: the truth is empty.")
    in_columns = all(array is None or array.flags.f_contiguous for array in arrays)
    return [None if array is None else array.ravel("F" if in_columns else "C") for array in arrays]


def as_numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    """Finite float32 where that holds the values exactly, else float64."""
    array = np.asarray(values)
    try:
        small = array.dtype.kind in "biuf" and np.can_cast(array.dtype, np.float32)
        numbers = array.astype(np.float32 if small else np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be numbers: {error}.") from error
    if not np.isfinite(numbers).all():
        count = np.count_nonzero(~np.isfinite(numbers))
        raise InputError(f"The {name} hold {count:,} missing or infinite values. Leave those cases out.")
    return numbers


def check_quantities(values: NDArray[Any], name: str) -> None:
    """The variance of a squared error needs fourth powers."""
    largest = float(np.nanmax(np.abs(values), initial=0))
    if largest and not 1 / _LARGEST_QUANTITY < largest < _LARGEST_QUANTITY:
        raise InputError(
            f"The size of {name}, about {largest:.0e}, is too extreme to compute with. Rescale the data."
        )


def as_weights(sample_weight: NDArray[Any] | None) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    weights = as_numbers(sample_weight, "weights").astype(np.float64)
    if weights.min() < 0 or not weights.any():
        raise InputError("The weights must not be negative, nor all 0.")
    return weights


def as_classes(*columns: NDArray[Any]) -> tuple[tuple[str, ...], list[NDArray[np.intp]]]:
    """`encode_classes`, where no label may be missing."""
    names, codes = encode_classes(*columns)
    if missing := sum(np.count_nonzero(column < 0) for column in codes):
        raise InputError(f"{missing:,} labels are missing. Leave those cases out.")
    return names, codes


def as_patients(patient: NDArray[Any] | None) -> NDArray[np.intp] | None:
    """Patients numbered from 0 as they appear, or None if nobody has two rows."""
    if patient is None:
        return None
    import pandas as pd

    codes, ids = pd.factorize(patient)
    if missing := np.count_nonzero(codes < 0):
        raise InputError(f"{missing:,} rows have no patient. Fill those in, or leave the rows out.")
    return codes if len(ids) < len(codes) else None


def is_positive(truth: NDArray[Any], positive: object = None) -> NDArray[np.bool_]:
    """Where a flat truth is the positive class."""
    if truth.dtype.kind in "biuf" and (positive is None or positive == 1):
        ones = truth if truth.dtype == bool else truth == 1
        if ones is truth or np.count_nonzero(ones) == np.count_nonzero(truth):
            return ones
    names, (codes,) = as_classes(truth)
    if len(names) > 2 and positive is None:
        raise InputError(
            f"The truth has {len(names):,} classes ({listed(names)}). Name the positive one, or give "
            "roc_auc one column of scores per class."
        )
    return codes == positive_class(names, positive)


def binary_inputs(
    truth: ArrayLike, score: ArrayLike, positive: object, per_row: ArrayLike | None = None
) -> tuple[NDArray[np.bool_], NDArray[np.floating[Any]], NDArray[Any] | None]:
    """Where the truth is positive, the scores, and any weights or patients, all flat.

    Of one column of scores per class, the positive class's is taken.
    """
    truth, score, _ = without_one_hot(truth, score)
    if has_class_columns(truth, score):
        codes, columns, extra = class_inputs(truth, score, per_row)
        hits = is_positive(_as_array(truth), positive)
        return hits, columns[:, codes[hits.argmax()]].copy(), extra
    labels, scores, extra = flatten(truth, score, per_row)
    return is_positive(labels, positive), as_numbers(scores, "scores"), extra


def without_one_hot(truth: ArrayLike, other: ArrayLike) -> tuple[ArrayLike, ArrayLike, bool]:
    """A one-hot truth as class numbers, `other` with a column for each class, and whether it was one-hot.

    Taken value by value, such arrays would get credit for merely knowing which class is common.
    """
    if isinstance(truth, Image) and not truth.multichannel:
        return truth, other, False
    if isinstance(truth, Image) and isinstance(other, Image):
        other = match_grid(other, truth)
    marks = _as_array(truth)
    if marks.squeeze().ndim < 2 or marks.dtype.kind not in "biuf" or marks.shape != _as_array(other).shape:
        return truth, other, False
    ones = np.count_nonzero(marks == 1)
    if ones != np.count_nonzero(marks):
        return truth, other, False
    for axis in (-1, 0, 1):  # where tables, PyTorch's images and its batches have their classes
        classes = marks.shape[axis]
        if classes > 1 and ones * classes == marks.size and marks.any(axis).all():
            return (
                marks.argmax(axis).ravel(),
                np.moveaxis(_as_array(other), axis, -1).reshape(-1, classes),
                True,
            )
    is_table = hasattr(truth, "columns") or len(marks) >= _TABLE_ROWS_PER_COLUMN * marks.shape[1]
    if marks.ndim == 2 and is_table:
        raise InputError(
            f"The truth has {marks.shape[1]} columns, and some rows do not mark exactly one. Score each "
            "column by itself. If it is a picture, flatten both arrays."
        )
    return truth, other, False


def predicted_classes(truth: ArrayLike, prediction: ArrayLike, *others: ArrayLike | None) -> list[Any]:
    """`flatten` for true and predicted classes. If both are one-hot they become class numbers."""
    truth, prediction, one_hot = without_one_hot(truth, prediction)
    if one_hot:
        marks = _as_array(prediction)
        if not (np.isin(marks, (0, 1)).all() and (marks.sum(1) == 1).all()):
            raise InputError("The predictions must be classes. Of probabilities, take `argmax(axis=1)`.")
        prediction = marks.argmax(1)
    return flatten(truth, prediction, *others)


def has_class_columns(truth: ArrayLike, score: ArrayLike) -> bool:
    shape = _as_array(score).shape
    return len(shape) == 2 and shape[1] > 1 and _as_array(truth).ndim == 1


def class_inputs(
    truth: ArrayLike, score: ArrayLike, per_row: ArrayLike | None = None
) -> tuple[NDArray[np.intp], NDArray[np.floating[Any]], NDArray[Any] | None]:
    """As `binary_inputs`, for one column of scores per class in sorted order."""
    scores = as_numbers(score, "scores")
    labels, _, extra = flatten(truth, scores[:, 0], per_row)
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < scores.shape[1]:
        return labels.astype(np.intp), scores, extra  # column numbers, of which a subset may lack some
    names, (codes,) = as_classes(labels)
    if len(names) != scores.shape[1]:
        raise InputError(f"There are {scores.shape[1]} columns of scores for the classes {listed(names)}.")
    # Columns follow scikit-learn's order, in which capitals come first.
    spelled = labels[np.unique(codes, return_index=True)[1]]
    return np.argsort(np.argsort(spelled))[codes], scores, extra


def _as_array(values: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"The values must form an array: {error}") from error
    if array.dtype.kind == "S":
        return np.char.decode(array)
    # NumPy would turn a NaN among words into the word "nan".
    return np.array(values, dtype=object) if array.dtype.kind == "U" and array is not values else array
