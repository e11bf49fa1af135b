"""Filling missing values and scaling features."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, Self

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.column_statistics import climb_ramps, column_quantiles

Scaling = Literal["rank", "zscore"]

# Knots at evenly spaced normal scores make a skewed feature roughly normal, and bound its outliers.
_KNOT_LEVELS = np.array([NormalDist().cdf(score) for score in np.linspace(-2.5, 2.5, 21)])
_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Preparation:
    """Picks columns, fills their gaps, replaces values by their place among any knots, and standardises."""

    columns: Indices
    fills: Floats
    knots: Floats
    """Shaped (knots, columns). There are none under z-scores."""
    means: Floats
    deviations: Floats

    @classmethod
    def fit_apply(cls, x: Floats, scaling: Scaling) -> tuple[Self, Floats]:
        """Learn from training rows, and prepare them. Columns that do not vary in them are left out."""
        levels = _KNOT_LEVELS if scaling == "rank" else np.array([0, 0.5, 1])
        quantiles = column_quantiles(x, levels)
        columns = np.flatnonzero(quantiles[-1] - quantiles[0] > _ROUNDING * np.abs(quantiles).max(0))
        fills = quantiles[len(levels) // 2, columns]
        knots = quantiles[: len(levels) if scaling == "rank" else 0, columns]
        values = _filled_and_ranked(x[:, columns], fills, knots)
        means, deviations = values.mean(0), values.std(0)
        return cls(columns, fills, knots, means, deviations), (values - means) / deviations

    def apply(self, x: Floats) -> Floats:
        return (_filled_and_ranked(x[:, self.columns], self.fills, self.knots) - self.means) / self.deviations

    def keep(self, places: Indices) -> Self:
        """The preparation of only these of its columns."""
        return type(self)(**{name: array[..., places] for name, array in vars(self).items()})


def _filled_and_ranked(values: Floats, fills: Floats, knots: Floats) -> Floats:
    filled = np.where(np.isnan(values), fills, values)
    return climb_ramps(filled, knots) if len(knots) else filled
