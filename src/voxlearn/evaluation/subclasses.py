"""Hidden subclasses: unlabelled groups within a class on which the model fails.

The idea is Oakden-Rayner et al.'s (ACM CHIL, 2020). Only clusters that a gap sets apart are tested, because
in any single cloud the half that lies nearer the other class does worse. Where the gap is narrow, the
model's loss must also jump at it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.column_statistics import column_quantiles, distinct_counts
from voxlearn.algorithms.divisive_clustering import SMALLEST, Cluster, separated_clusters
from voxlearn.evaluation.predictions import Predictions
from voxlearn.evaluation.subgroups import FALSE_ALARMS, Losses
from voxlearn.runtime.formatting import to_text
from voxlearn.runtime.messages import warn

_FEWEST_VALUES = 11  # a coded category is all gaps, and is not hidden: `by` is for those
_MOST_PATIENTS = 2000  # per class, to find the gaps
_LARGEST_SHARE = 0.65  # more is the class itself, beside a few easy cases
_MOST_MARKS = 3
# At a narrow gap the loss must jump by this share of the sides' difference, and by 2 standard errors.
_JUMP_SHARE, _JUMP_ERRORS = 0.6, 2

Mask = NDArray[np.bool_]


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


def check_subclasses(
    predictions: Predictions, features: pd.DataFrame, *, seed: int = 0
) -> list[Subclass] | None:
    """Cluster the numeric features within each class, and warn of clusters that do clearly worse.

    Returns None if no feature is finely graded or no class is large enough to be searched.
    """
    measured = _graded_features(features)
    if measured.empty:
        return None
    losses = Losses(predictions)
    tests = _test_clusters(measured.to_numpy(), losses, seed)
    if tests is None:
        return None
    row_numbers = np.asarray(features.index if features.index.dtype.kind == "i" else range(len(features))) + 1
    found, reported = [], np.zeros(len(features), bool)
    for p_value, code, members in sorted(tests, key=lambda test: test[0]):
        is_new = p_value <= FALSE_ALARMS and reported[members].mean() < 0.5
        if is_new and (shortfall := losses.shortfall(members, [code])):
            reported |= members
            within = predictions.classes[code] if predictions.classes else None
            marks = _marks(measured[members], measured[~members & (losses.strata == code)])
            found.append(Subclass(within, row_numbers[members].tolist(), marks, shortfall, p_value))
            kind = f" '{within}'" if within else ""
            warn(
                f"Possible hidden subclass: {members.sum():,}{kind} cases form a subgroup with {marks}. The "
                f"model does clearly worse there: {shortfall} for the other{kind} cases."
            )
    return found


def _graded_features(features: pd.DataFrame) -> pd.DataFrame:
    numeric = features.select_dtypes("number")
    values = numeric.to_numpy(np.float64, na_value=np.nan)
    values = np.where(np.isinf(values), np.nan, values)
    graded = distinct_counts(values) >= _FEWEST_VALUES
    return pd.DataFrame(values[:, graded], columns=numeric.columns[graded])


def _test_clusters(values: Floats, losses: Losses, seed: int) -> list[tuple[float, int, Mask]] | None:
    """The p-value, class and rows of each cluster that is worth testing; None if every class is too small."""
    tests, cluster_count, any_searched = [], 0, False
    for code in np.unique(losses.strata).tolist():
        rows = np.flatnonzero(losses.strata == code)
        voters = _one_row_per_patient(losses.units[rows], seed)
        any_searched |= bool(voters.sum() >= 2 * SMALLEST)
        medians = np.nan_to_num(column_quantiles(values[rows], np.array([0.5])))
        for cluster in separated_clusters(np.where(np.isnan(values[rows]), medians, values[rows]), voters):
            if cluster.members.mean() > _LARGEST_SHARE:
                continue
            cluster_count += 1
            if cluster.is_wide or _loss_jumps(cluster, losses.ranks[rows], voters):
                members = np.zeros(len(values), bool)
                members[rows] = cluster.members
                tests.append((losses.p_value(members, [code]), code, members))
    corrected = [(p_value * cluster_count, code, members) for p_value, code, members in tests]  # Bonferroni
    return corrected if any_searched else None


def _one_row_per_patient(patients: NDArray[np.intp], seed: int) -> Mask:
    shuffled = np.random.default_rng(seed).permutation(len(patients))
    firsts = np.sort(np.unique(patients[shuffled], return_index=True)[1])
    chosen = np.zeros(len(patients), bool)
    chosen[shuffled[firsts[:_MOST_PATIENTS]]] = True
    return chosen


def _loss_jumps(cluster: Cluster, losses: Floats, voters: Mask) -> bool:
    """Whether the loss jumps at the cluster's edge, rather than rising steadily towards it."""
    rows = voters & ~np.isnan(cluster.positions)
    inside, losses = cluster.members[rows], losses[rows]
    terms = np.column_stack([inside, cluster.positions[rows], np.ones(len(inside))])
    inverse = np.linalg.pinv(terms)
    fit = inverse @ losses
    error = np.std(losses - terms @ fit, ddof=len(fit)) * np.linalg.norm(inverse[0])
    difference = losses[inside].mean() - losses[~inside].mean()
    return bool(fit[0] > max(_JUMP_SHARE * difference, _JUMP_ERRORS * error))


def _marks(inside: pd.DataFrame, outside: pd.DataFrame) -> str:
    contrast = ((inside.mean() - outside.mean()) / pd.concat([inside, outside]).std()).fillna(0)
    clearest = contrast.abs().nlargest(_MOST_MARKS)
    return ", ".join(
        f"{'high' if contrast[name] > 0 else 'low'} '{name}' "
        f"(median {to_text(inside[name].median())} against {to_text(outside[name].median())})"
        for name in clearest.index[clearest >= clearest.max() / 2]
    )
