"""A measured quantity as the outcome: regression."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.datasets.outcome import Calibration, Error, Metrics, Outcome, Predictions, centred_ranks
from voxlearn.datasets.patient_rows import LabelledRows, Pooling
from voxlearn.metrics.inputs import check_quantities
from voxlearn.metrics.pair_shares import Shares
from voxlearn.metrics.regression import regression_metrics
from voxlearn.runtime.formatting import to_text
from voxlearn.tables.columns import numbers, require_column

_CLEARLY_LARGER_ERRORS = 1.25  # a ratio of mean absolute errors


@dataclass(frozen=True, eq=False)
class Quantity(Outcome):
    """Its one score is also its output and its decision, in the target's units."""

    task = "regression"
    metric_ranges: ClassVar = {
        **dict.fromkeys(["mae", "mse", "rmse", "mape"], (0, np.inf)),
        **dict.fromkeys(["bias", "lower_agreement_limit", "upper_agreement_limit"], (-np.inf, np.inf)),
        "r2": (-np.inf, 1),
    }
    headline_metrics = source_metrics = ("mae", "r2")
    main_metrics = ("mae", "rmse", "r2")
    subgroup_metrics = ("mae", "bias", "rmse")
    concordance_metric = "r2"
    strength_name = "correlation with the outcome"
    loss_name = "squared error"
    score_unit = "the target's units"

    def read(self, table: pd.DataFrame) -> tuple[Indices, Floats]:
        values = numbers(table, require_column(table, self.name, "`target=`"))
        rows = np.flatnonzero(~np.isnan(values))
        return rows, values[rows]

    def check(self, samples: LabelledRows, pooling: Pooling | None, source: str) -> None:
        check_quantities(samples.y, repr(self.name))

    def strata(self, samples: LabelledRows, fold_count: int) -> Indices:
        """Bands of the groups' mean quantity, each with one group for every fold."""
        groups = np.unique(samples.groups, return_inverse=True)[1]
        means = np.bincount(groups, samples.y) / np.bincount(groups)
        return means.argsort(kind="stable").argsort() // fold_count

    def is_ordered_by(self, x: Floats, y: Floats, least: float) -> NDArray[np.bool_]:
        return ranks_agree(x, y, least)

    def strengths(self, x: Floats, y: Floats) -> Floats:
        return np.abs((y - y.mean()) @ x)

    def targets(self, y: Floats, weights: Floats) -> tuple[Floats, Calibration]:
        """Standardised, so that one grid of penalties suits every unit."""
        to_units = Calibration(float(y.std()) or 1.0, np.array([y.mean()]))
        return (y - to_units.offsets) / to_units.slope, to_units

    def losses(self, scores: Floats, y: Floats) -> Floats:
        return np.square(scores[..., 0] - y)

    def pool_truth(self, samples: LabelledRows, how: Pooling) -> Floats:
        return samples.pool(how, samples.y[:, None])[:, 0]

    def by_chance(self, truth: Floats, folds: Indices) -> tuple[Floats, Floats]:
        """The mean of the other folds."""
        sums, sizes = np.bincount(folds, truth), np.bincount(folds)
        means = ((sums.sum() - sums) / (sizes.sum() - sizes))[folds]
        return means[:, None], means

    def unexplained_variance(self, outputs: Floats, y: Floats) -> float:
        return float(self.losses(outputs, y).mean())

    def doubt(self, metrics: Metrics, chance: Mapping[str, float]) -> str | None:
        if "r2_pooled" in metrics:
            return (
                None if metrics["r2"].low > 0 else f"within sites its R² is {metrics['r2']}, and chance is 0"
            )
        if metrics["mae"].high < chance["mae"]:
            return None
        return f"its MAE is {metrics['mae']}, and always predicting the mean gives {chance['mae']:.3g}"

    def metrics(self, cases: Predictions[Any], beta: float, seed: int) -> Metrics:
        return regression_metrics(cases.truth, cases.prediction, patient=cases.patients, seed=seed)

    def concordance(self, cases: Predictions[Any]) -> Shares:
        """Squares about the mean. Within a site, an error that all its cases share does not count."""
        errors = cases.prediction - cases.truth
        if cases.sites is not None:
            errors = errors - errors.mean()
        squares = np.square(cases.truth - cases.truth.mean())
        return Shares(squares - np.square(errors), squares, paired=False)

    def errors(self, cases: Predictions[Any]) -> list[Error]:
        return [Error(np.abs(cases.prediction - cases.truth), _larger_errors)]


def ranks_agree(x: Floats, y: Floats, least: float) -> NDArray[np.bool_]:
    """The columns whose Spearman's correlation with `y` is beyond `least`, either way."""
    ranks = centred_ranks(x)
    true_ranks = centred_ranks(np.where(np.isnan(x), np.nan, y[:, None]))
    lengths = np.linalg.norm(ranks, axis=0) * np.linalg.norm(true_ranks, axis=0)
    return np.abs((ranks * true_ranks).sum(0)) > least * lengths


def _larger_errors(inside: float, outside: float) -> str | None:
    if inside < _CLEARLY_LARGER_ERRORS * outside:
        return None
    return f"its mean absolute error is {to_text(inside)}, against {to_text(outside)}"
