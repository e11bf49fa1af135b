"""From a prediction for each lesion to one for each patient."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voxlearn.study.learning.samples import Floats, Indices

Pooling = Literal["largest", "mean", "max"]


def pool_outputs(
    outputs: Floats, patients: Indices, sizes: Floats, how: Pooling, positive: int | None
) -> Floats:
    """One row per patient, in the order of their numbers."""
    if how == "largest":
        return outputs[top_rows(sizes, patients)]
    if how == "max":
        return outputs[top_rows(outputs[:, positive or 0], patients)]
    patients = np.unique(patients, return_inverse=True)[1]
    return (
        np.stack([np.bincount(patients, column) for column in outputs.T], 1) / np.bincount(patients)[:, None]
    )


def pool_truth(
    truth: NDArray[Any], patients: Indices, sizes: Floats, how: Pooling, positive: int | None
) -> NDArray[Any]:
    """A patient is positive if any lesion is. Quantities are pooled as their predictions are."""
    if positive is not None:
        return truth[top_rows(truth == positive, patients)]
    if truth.dtype.kind == "f":
        return pool_outputs(truth[:, None], patients, sizes, how, None)[:, 0]
    return truth[top_rows(sizes, patients)]


def top_rows(values: NDArray[Any], patients: Indices) -> Indices:
    """Each patient's first row of the highest value. A missing value is the lowest."""
    order = np.lexsort([-values.astype(np.float64), patients])
    return order[np.unique(patients[order], return_index=True)[1]]
