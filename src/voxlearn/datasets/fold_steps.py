"""What is fitted to the features inside a fold, before any model sees them.

A step learns from training rows alone, with their truth, patient and site. It is then applied to any rows,
with their patient and site but without their truth, and is stored in the model. Rows of another table each
count as their own patient. A new step is one subclass, an entry in `STEP_TYPES`, and a line in
`SearchSpace.steps`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import ClassVar, Literal, Self

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.column_statistics import climb_ramps, column_quantiles
from voxlearn.datasets.patient_rows import FeatureRows, LabelledRows

Scaling = Literal["rank", "zscore"]

# Knots at evenly spaced normal scores make a skewed feature roughly normal, and bound its outliers.
_KNOT_LEVELS = np.array([NormalDist().cdf(score) for score in np.linspace(-2.5, 2.5, 21)])
_ROUNDING = 1e-12


class Step(ABC):
    """A fitted step: a dataclass whose fields are what a model file stores of it."""

    kind: ClassVar[str]

    @abstractmethod
    def apply(self, rows: FeatureRows) -> Floats:
        """The rows' features after this step."""

    def kept(self, columns: Indices) -> Indices:
        """From the numbers of the columns that it takes, those of the columns that it gives."""
        return columns

    def narrowed(self, earlier: Sequence["Step"], places: Indices) -> list["Step"]:
        """The `earlier` steps and this one, giving only these of its columns.

        A step that treats each column alone overrides this to forget the others, and so saves their work.
        """
        return [*earlier, self, KeepColumns(places)]


FitStep = Callable[[LabelledRows], Step]


@dataclass(frozen=True, eq=False)
class KeepColumns(Step):
    """Any choice among the features."""

    kind = "keep_columns"

    columns: Indices

    def apply(self, rows: FeatureRows) -> Floats:
        return rows.x[:, self.columns]

    def kept(self, columns: Indices) -> Indices:
        return columns[self.columns]

    def narrowed(self, earlier: Sequence[Step], places: Indices) -> list[Step]:
        return [*earlier, replace(self, **{name: array[..., places] for name, array in vars(self).items()})]


@dataclass(frozen=True, eq=False)
class FillAndRank(KeepColumns):
    """Keeps the columns that vary, fills their gaps, and replaces values by their place among any knots."""

    kind = "fill_and_rank"

    fills: Floats
    knots: Floats
    """Shaped (knots, columns). There are none under z-scores."""

    @classmethod
    def fit(cls, training: FeatureRows, scaling: Scaling) -> Self:
        levels = _KNOT_LEVELS if scaling == "rank" else np.array([0, 0.5, 1])
        quantiles = column_quantiles(training.x, levels)
        columns = np.flatnonzero(quantiles[-1] - quantiles[0] > _ROUNDING * np.abs(quantiles).max(0))
        medians = quantiles[len(levels) // 2, columns]
        knot_count = len(levels) if scaling == "rank" else 0
        return cls(columns, medians, quantiles[:knot_count, columns])

    def apply(self, rows: FeatureRows) -> Floats:
        values = super().apply(rows)
        filled = np.where(np.isnan(values), self.fills, values)
        if not len(self.knots):
            return filled
        return climb_ramps(filled, self.knots)


@dataclass(frozen=True, eq=False)
class Standardise(Step):
    kind = "standardise"

    means: Floats
    deviations: Floats

    @classmethod
    def fit(cls, training: FeatureRows) -> Self:
        return cls(training.x.mean(0), training.x.std(0))

    def apply(self, rows: FeatureRows) -> Floats:
        return (rows.x - self.means) / self.deviations

    def narrowed(self, earlier: Sequence[Step], places: Indices) -> list[Step]:
        return [*narrow_steps(earlier, places), Standardise(self.means[places], self.deviations[places])]


STEP_TYPES = {step.kind: step for step in (KeepColumns, FillAndRank, Standardise)}


def fit_steps(fits: Sequence[FitStep], training: LabelledRows) -> tuple[list[Step], LabelledRows]:
    """Fit each step to what the one before gave. Returns the steps, and the rows after the last."""
    steps = []
    for fit in fits:
        step = fit(training)
        steps.append(step)
        training = replace(training, x=step.apply(training.unlabelled()))
    return steps, training


def apply_steps(steps: Sequence[Step], rows: FeatureRows) -> FeatureRows:
    rows = rows.unlabelled()
    for step in steps:
        rows = replace(rows, x=step.apply(rows))
    return rows


def narrow_steps(steps: Sequence[Step], places: Indices) -> list[Step]:
    """Steps that give only these of the columns that `steps` give."""
    if not steps:
        return [KeepColumns(places)]
    return steps[-1].narrowed(steps[:-1], places)


def kept_columns(steps: Sequence[Step], column_count: int) -> Indices:
    """The columns of the feature matrix that are left after the steps."""
    columns = np.arange(column_count)
    for step in steps:
        columns = step.kept(columns)
    return columns
