"""The features that a study's models lean on, and whether the folds agree about them."""

from collections.abc import Sequence

import numpy as np

from voxlearn.runtime.results import Row
from voxlearn.study.dataset.inputs import Inputs
from voxlearn.study.learning.samples import Floats
from voxlearn.study.learning.validation import Fold


def leader_count(feature_count: int) -> int:
    """How many features count as a fold's leading ones."""
    return min(10, max(feature_count // 3, 1))


def importance_rows(inputs: Inputs, folds: Sequence[Fold]) -> list[Row]:
    """Each feature's share of the reliance over the folds, and how often it leads; the highest first."""
    shares = _shares(inputs, folds)
    low, high = np.quantile(shares, [0.1, 0.9], axis=0)
    means, leads = shares.mean(0), _leads(shares).mean(0)
    return [
        {
            "feature": inputs.names[place],
            "importance": means[place],
            "low": low[place],
            "high": high[place],
            "leads": leads[place],
        }
        for place in np.argsort(-means, kind="stable")
    ]


def stability(inputs: Inputs, folds: Sequence[Fold]) -> float:
    """Nogueira's index (JMLR 18, 2018): 1 if the same features always lead, 0 by chance."""
    leads = _leads(_shares(inputs, folds))
    by_chance = leads.mean() * (1 - leads.mean())
    return float(1 - leads.var(0, ddof=1).mean() / by_chance) if by_chance else np.nan


def _shares(inputs: Inputs, folds: Sequence[Fold]) -> Floats:
    return np.array([np.bincount(inputs.sources(), fold.reliance, len(inputs.names)) for fold in folds])


def _leads(shares: Floats) -> Floats:
    places = np.argsort(-shares, axis=1, kind="stable").argsort(1)
    return ((places < leader_count(shares.shape[1])) & (shares > 0)).astype(np.float64)
