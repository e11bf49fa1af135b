"""What a model keeps of its training features, so that a shift can be tested without them.

It has seven quantiles of each feature, and the mean and variance over patients of three aspects: the level
among those quantiles, the spread about the median, and empty cells. Each is compared by a t test.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import stdtr

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.column_statistics import climb_ramps, column_quantiles
from voxlearn.datasets.patient_rows import FeatureRows
from voxlearn.evaluation.shift import FALSE_ALARMS, Shift, announce_shift
from voxlearn.io.stored_model import Content, stored_array

_OCTILES = np.arange(1, 8) / 8
_MEDIAN_AND_QUARTILES = [3, 1, 5]
_ASPECTS = ("level", "spread", "empty cells")


@dataclass(frozen=True, eq=False)
class FeatureSummary:
    octiles: Floats
    means: Floats
    """Shaped (aspects, columns), as are the `variances`."""
    variances: Floats
    patient_count: int

    @classmethod
    def of(cls, rows: FeatureRows, octiles: Floats | None = None) -> Self:
        """Against the rows' own octiles, unless another table's are given."""
        if octiles is None:
            octiles = np.nan_to_num(column_quantiles(rows.x, _OCTILES))
        empty = np.isnan(rows.x)
        level = np.where(empty, 0.5, climb_ramps(rows.x, octiles) / (len(octiles) - 1))
        aspects = np.array([rows.pool("mean", each) for each in (level, np.square(2 * level - 1), empty)])
        return cls(octiles, aspects.mean(1), aspects.var(1), aspects.shape[1])

    @classmethod
    def from_content(cls, content: Content, column_count: int) -> Self:
        heights = {"octiles": len(_OCTILES), "means": len(_ASPECTS), "variances": len(_ASPECTS)}
        arrays = [
            stored_array(content[name], np.float64, rows, column_count) for name, rows in heights.items()
        ]
        return cls(arrays[0], arrays[1], arrays[2], int(content["patient_count"]))

    def is_of(self, rows: FeatureRows) -> bool:
        """Whether these are the rows that were summarised, in any order."""
        own = FeatureSummary.of(rows)
        is_graded = (np.diff(self.octiles, axis=0) > 0).all(0).any()  # coarse features may agree by chance
        is_alike = np.allclose(own.octiles, self.octiles, 1e-5, 0) and np.allclose(
            own.means, self.means, 1e-4
        )
        return bool(is_graded and is_alike and own.patient_count == self.patient_count)

    def shift(self, rows: FeatureRows, labels: Sequence[str]) -> Shift:
        """How the rows differ from those summarised, with Bonferroni's correction. Warns of a shift."""
        new = FeatureSummary.of(rows, self.octiles)
        ours, theirs = new.patient_count, self.patient_count
        # The larger of Student's and Welch's errors: either alone is too small for some rare category.
        pooled = (
            (ours * new.variances + theirs * self.variances) / (ours + theirs - 2) * (1 / ours + 1 / theirs)
        )
        errors = np.sqrt(np.maximum(pooled, new.variances / ours + self.variances / theirs))
        sizes = np.abs(new.means - self.means) / np.maximum(errors, 1e-9)
        tests = max(np.count_nonzero(errors > 1e-9), 1)
        p_values = np.minimum(2 * stdtr(ours + theirs - 2, -sizes.max(0)) * tests, 1)
        octiles = column_quantiles(rows.x, _OCTILES)
        changes = [
            {
                "feature": labels[column],
                "moved": bool(p_values[column] <= FALSE_ALARMS),
                "differs_most_in": _ASPECTS[sizes[:, column].round(6).argmax()],
                "here": _described(octiles[:, column], new.means[-1, column]),
                "reference": _described(self.octiles[:, column], self.means[-1, column]),
                "p_value": float(p_values[column]),
            }
            for column in np.argsort(-sizes.max(0), kind="stable")
        ]
        shift = Shift(bool(p_values.min() <= FALSE_ALARMS), float(p_values.min()), None, changes)
        announce_shift(shift)
        return shift


def _described(octiles: Floats, empty: float) -> str:
    text = "{:.4g} ({:.4g} to {:.4g})".format(*octiles[_MEDIAN_AND_QUARTILES])
    return f"{text}, {empty:.0%} empty" if empty else text
