"""Hidden subclasses: unlabelled groups within a class on which the model fails.

The idea is Oakden-Rayner et al.'s (ACM CHIL, 2020). Only clusters that a gap sets apart are tested, because
in any single cloud the half that lies nearer the other class does worse.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.gaps import SMALLEST, separated_clusters
from voxlearn.algorithms.ranking import Floats
from voxlearn.runtime.plain import to_text
from voxlearn.runtime.remarks import note, warn
from voxlearn.study.predictions import Predictions
from voxlearn.study.subgroups import FALSE_ALARMS, Losses

_FEWEST_VALUES = 11  # a coded category is all gaps, and is not hidden: `by` is for those
_MOST_VOTERS = 2000
_MOST_MARKS = 3


@dataclass(frozen=True)
class Subclass:
    """A cluster on which the model does clearly worse than on the rest of its class."""

    within: str | None
    """The class, or None in regression."""
    rows: list[int]
    """Its rows in the table, counted from 1."""
    marks: str
    """The features that set it apart."""
    shortfall: str
    p_value: float


def check_subclasses(predictions: Predictions, features: pd.DataFrame, *, seed: int = 0) -> list[Subclass]:
    """Cluster the measured features within each class, and warn of clusters that do clearly worse."""
    measured = features.select_dtypes("number").astype(float).replace([np.inf, -np.inf], np.nan)
    measured = measured.loc[:, measured.nunique() >= _FEWEST_VALUES]
    if measured.empty:
        return []
    losses = Losses(predictions)
    searched = {code: _clusters(measured, losses, code, seed) for code in np.unique(losses.strata).tolist()}
    candidates = [(code, members) for code, clusters in searched.items() for members in clusters or []]
    tested = [
        (losses.p_value(members, [code]) * len(candidates), code, members) for code, members in candidates
    ]
    rows = np.asarray(features.index if features.index.dtype.kind == "i" else range(len(features))) + 1

    found = []
    reported = np.zeros(len(features), bool)
    for p_value, code, members in sorted(tested, key=lambda test: test[0]):
        shortfall = (
            p_value <= FALSE_ALARMS and reported[members].mean() < 0.5 and losses.shortfall(members, [code])
        )
        if shortfall:
            reported |= members
            within = predictions.classes[code] if predictions.classes else None
            marks = _marks(measured[members], measured[~members & (losses.strata == code)])
            found.append(Subclass(within, rows[members].tolist(), marks, shortfall, p_value))
            kind = f" '{within}'" if within else ""
            warn(
                f"Possible hidden subclass: {members.sum():,}{kind} cases form a subgroup with {marks}. The "
                f"model does clearly worse there: {shortfall} for the other{kind} cases."
            )
    if not found and any(clusters is not None for clusters in searched.values()):
        count = measured.shape[1]
        note(
            f"No cluster in {count:,} measured feature{'s' * (count > 1)} fares clearly worse than its class."
        )
    return found


def _clusters(measured: pd.DataFrame, losses: Losses, code: int, seed: int) -> list[NDArray[np.bool_]] | None:
    """Masks over all rows, or None if the class is too small to search. One row of each patient votes."""
    rows = np.flatnonzero(losses.strata == code)
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    firsts = np.sort(np.unique(losses.units[rows][shuffled], return_index=True)[1])
    if len(firsts) < 2 * SMALLEST:
        return None
    voters = np.zeros(len(rows), bool)
    voters[shuffled[firsts[:_MOST_VOTERS]]] = True
    masks = []
    for cluster in separated_clusters(_filled(measured.iloc[rows]), voters):
        masks.append(np.zeros(len(measured), bool))
        masks[-1][rows] = cluster
    return masks


def _filled(measured: pd.DataFrame) -> Floats:
    values = measured.to_numpy()
    missing = np.isnan(values)
    return np.where(missing, measured.median().fillna(0), values) if missing.any() else values


def _marks(inside: pd.DataFrame, outside: pd.DataFrame) -> str:
    contrast = ((inside.mean() - outside.mean()) / pd.concat([inside, outside]).std()).fillna(0)
    clearest = contrast.abs().nlargest(_MOST_MARKS)
    return ", ".join(
        f"{'high' if contrast[name] > 0 else 'low'} '{name}' "
        f"(median {to_text(inside[name].median())} against {to_text(outside[name].median())})"
        for name in clearest.index[clearest >= clearest.max() / 2]
    )
