"""A model against the lesion's size alone, which many radiomic signatures merely restate.

See Welch et al., Radiotherapy and Oncology 130, 2019.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.datasets.outcome import Predictions
from voxlearn.metrics.auc_intervals import AucComparison
from voxlearn.metrics.intervals import Estimate
from voxlearn.metrics.pair_shares import share_interval


@dataclass(frozen=True)
class Baseline:
    """What one column achieves by itself, on the same cases as the model."""

    column: str
    metric: str
    estimate: Estimate
    gain: Estimate
    """The model's figure less this one."""
    p_value: float

    @classmethod
    def of(cls, column: str, metric: str, estimate: Estimate, test: AucComparison) -> "Baseline":
        return cls(column, metric, estimate, test.difference, test.p_value)


def rank_by_size(cases: Predictions[Any], column: str, sizes: Floats) -> Baseline | None:
    """The size as a score, with nothing fitted but its direction. An empty one counts as the median."""
    if cases.scores is None or cases.scores.ndim > 1 or np.isnan(sizes).all():
        return None
    sizes = np.where(np.isnan(sizes), np.nanmedian(sizes), sizes)
    alone = replace(cases, scores=sizes)
    if alone.shares().value < 0.5:
        alone = replace(cases, scores=-sizes)
    estimate = share_interval(alone.shares(), cases.units())
    return Baseline.of(column, cases.outcome.concordance_metric, estimate, cases.compared_with(alone))
