"""The confusion matrix."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.ranks.counting import count_pairs
from voxlearn.metrics.classes import class_places
from voxlearn.metrics.inputs import as_classes, as_weights, flatten
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed


def confusion_matrix(
    truth: ArrayLike,
    prediction: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> NDArray[Any]:
    """Counts with the true class along the rows and the predicted one along the columns.

    Classes are in sorted order, or are those of `labels`. For 0 and 1 that is [[TN, FP], [FN, TP]].

    >>> confusion_matrix([0, 0, 1, 1, 1], [0, 1, 1, 1, 0]).tolist()
    [[1, 1], [1, 2]]
    """
    true, predicted, weights = flatten(truth, prediction, sample_weight)
    if true.dtype.kind in "biuf" and predicted.dtype.kind in "biuf":
        found, matrix = count_pairs(true, predicted, as_weights(weights))
        if not (np.isfinite(found) & (found == np.rint(found))).all():
            raise InputError("A confusion matrix needs classes, but some values are fractions or missing.")
    else:
        names, codes = as_classes(true, predicted)
        _, matrix = count_pairs(codes[0], codes[1], as_weights(weights))
        found = np.array(names)
        if isinstance(true[0], str):  # scikit-learn sorts words by their characters' codes
            order = np.argsort(found)
            found, matrix = found[order], matrix[np.ix_(order, order)]
    if labels is None:
        return matrix
    chosen = class_places(np.ravel(labels).tolist(), found.tolist())
    if (chosen < 0).all():
        raise InputError(f"None of the labels occurs. The classes are {listed(found.tolist())}.")
    return np.pad(matrix, (0, 1))[np.ix_(chosen, chosen)]
