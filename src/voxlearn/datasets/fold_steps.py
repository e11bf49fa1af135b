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
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.column_statistics import climb_ramps, column_quantiles
from voxlearn.algorithms.combat import (
    FEWEST_CASES,
    Effects,
    Standard,
    fit_combat,
    remove_effects,
    site_effects,
)
from voxlearn.datasets.patient_rows import FeatureRows, LabelledRows
from voxlearn.metrics.class_labels import class_places
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed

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


@dataclass(frozen=True, eq=False)
class Harmonise(Step):
    """ComBat. A site that it has not seen is adjusted from its own rows, or left as it is if they are few."""

    kind = "combat"

    columns: Indices
    protected: Indices
    fills: Floats
    """For the gaps of the protected columns."""
    means: Floats
    slopes: Floats
    deviations: Floats
    sites: list[str]
    effects: Floats
    """Shaped (sites, 2, columns): the shifts and the scales."""

    @classmethod
    def fit(cls, training: FeatureRows, columns: Indices, protected: Indices) -> Self:
        sites, codes, counts = np.unique(training.sites, return_inverse=True, return_counts=True)
        covariates = training.x[:, protected]
        fills = np.nan_to_num(column_quantiles(covariates, np.array([0.5]))[0])
        covariates = np.where(np.isnan(covariates), fills, covariates)
        standard, effects = fit_combat(training.x[:, columns], covariates, codes)
        seen = counts > 1
        return cls(columns, protected, fills, *standard, sites[seen].tolist(), np.array(effects)[seen])

    def apply(self, rows: FeatureRows) -> Floats:
        x, standard = rows.x.copy(), Standard(self.means, self.slopes, self.deviations)
        covariates = np.where(np.isnan(x[:, self.protected]), self.fills, x[:, self.protected])
        names = sorted(set(rows.sites.tolist()).difference(unadjustable_sites(rows.sites, self.sites)))
        for name, place in zip(names, class_places(names, self.sites), strict=True):
            own = np.flatnonzero(rows.sites == name)
            cells = np.ix_(own, self.columns)
            if place >= 0:
                effects = Effects(*self.effects[place])
            else:
                effects = site_effects(x[cells], covariates[own], standard)
            x[cells] = remove_effects(x[cells], covariates[own], standard, effects)
        return x


def unadjustable_sites(sites: NDArray[np.str_], seen: Sequence[str]) -> list[str]:
    """Of these sites, those that ComBat has not `seen` and that have too few rows; and the empty one."""
    names, counts = np.unique(sites, return_counts=True)
    is_small = (class_places(names.tolist(), seen) < 0) & (counts < FEWEST_CASES)
    return names[is_small | (names == "")].tolist()


def check_adjustable(sites: NDArray[np.str_], seen: Sequence[str], column: str | None, source: str) -> None:
    names = unadjustable_sites(sites, seen)
    if "" in names:
        raise InputError(f"{source}: ComBat needs every row's site, in the column '{column or 'site'}'.")
    if names:
        raise InputError(
            f"{source}: ComBat adjusts a site that it has not learnt from by that site's own rows, and needs "
            f"{FEWEST_CASES}. There are fewer of {listed(names)}. Add rows, or leave those out."
        )


STEP_TYPES = {step.kind: step for step in (KeepColumns, FillAndRank, Standardise, Harmonise)}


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
