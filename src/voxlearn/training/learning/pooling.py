"""From a prediction for each lesion to one for each patient."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices

Pooling = Literal["largest", "mean", "max"]


@dataclass(frozen=True)
class Pooler:
    """Its results have a row for each patient, in the order of their numbers."""

    how: Pooling
    patients: Indices
    sizes: Floats
    positive: int | None

    def largest_rows(self) -> Indices:
        return self._top_rows(self.sizes)

    def outputs(self, outputs: Floats) -> Floats:
        if self.how == "largest":
            return outputs[self.largest_rows()]
        if self.how == "max":
            return outputs[self._top_rows(outputs[:, self.positive or 0])]
        patients = np.unique(self.patients, return_inverse=True)[1]
        sums = np.column_stack([np.bincount(patients, column) for column in outputs.T])
        return sums / np.bincount(patients)[:, None]

    def truth(self, truth: NDArray[Any]) -> NDArray[Any]:
        """A patient is positive if any lesion is. Quantities are pooled as their predictions are."""
        if self.positive is not None:
            return truth[self._top_rows(truth == self.positive)]
        if truth.dtype.kind == "f":
            return self.outputs(truth[:, None])[:, 0]
        return truth[self.largest_rows()]

    def _top_rows(self, values: NDArray[Any]) -> Indices:
        """Each patient's first row of the highest value. A missing value is the lowest."""
        order = np.lexsort([-values.astype(np.float64), self.patients])
        return order[np.unique(self.patients[order], return_index=True)[1]]
