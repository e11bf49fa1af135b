"""Hidden subclasses: unlabelled groups within a class on which the model fails.

The idea is Oakden-Rayner et al.'s (ACM CHIL, 2020). Only clusters that a gap sets apart are tested, because
in any single cloud the half that lies nearer the other class does worse. Where the gap is narrow, the
model's loss must also jump at it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.centres.gaps import SMALLEST, Cluster, separated_clusters
from voxlearn.algorithms.supervised.ranking import Floats
from voxlearn.runtime.plain import to_text
from voxlearn.runtime.remarks import note, warn
from voxlearn.study.evaluation.predictions import Predictions
from voxlearn.study.evaluation.subgroups import FALSE_ALARMS, Losses

_FEWEST_VALUES = 11  # a coded category is all gaps, and is not hidden: `by` is for those
_MOST_VOTERS = 2000
_LARGEST_SHARE = 0.65  # more is the class itself, beside a few easy cases
_MOST_MARKS = 3
_STEP_SHARE = 0.6
_STEP_ERRORS = 2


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
    searched = {code: _candidates(measured, losses, code, seed) for code in np.unique(losses.strata).tolist()}
    count = sum(len(candidates or []) for candidates in searched.values())
    tested = [
        (losses.p_value(members, [code]) * count, code, members)
        for code, candidates in searched.items()
        for members, is_real in candidates or []
        if is_real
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
        note("The search of the features found no hidden subclass on which the model does clearly worse.")
    return found


def _candidates(
    measured: pd.DataFrame, losses: Losses, code: int, seed: int
) -> list[tuple[NDArray[np.bool_], bool]] | None:
    """A class's clusters and whether each is real, or None if it is too small. Each patient has one vote."""
    rows = np.flatnonzero(losses.strata == code)
    shuffled = np.random.default_rng(seed).permutation(len(rows))
    firsts = np.sort(np.unique(losses.units[rows][shuffled], return_index=True)[1])
    if len(firsts) < 2 * SMALLEST:
        return None
    voters = np.zeros(len(rows), bool)
    voters[shuffled[firsts[:_MOST_VOTERS]]] = True
    candidates = []
    for cluster in separated_clusters(_filled(measured.iloc[rows]), voters):
        if cluster.members.mean() > _LARGEST_SHARE:
            continue
        members = np.zeros(len(measured), bool)
        members[rows] = cluster.members
        candidates.append((members, cluster.is_wide or _is_step(cluster, losses.ranks[rows], voters)))
    return candidates


def _is_step(cluster: Cluster, losses: Floats, voters: NDArray[np.bool_]) -> bool:
    """Whether the loss jumps at the cluster's edge, rather than rising steadily towards it."""
    rows = voters & ~np.isnan(cluster.positions)
    inside, losses = cluster.members[rows], losses[rows]
    terms = np.column_stack([inside, cluster.positions[rows], np.ones(len(inside))])
    inverse = np.linalg.pinv(terms)
    fit = inverse @ losses
    error = np.std(losses - terms @ fit, ddof=len(fit)) * np.linalg.norm(inverse[0])
    difference = losses[inside].mean() - losses[~inside].mean()
    return bool(fit[0] > max(_STEP_SHARE * difference, _STEP_ERRORS * error))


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
