"""Groups of cases on which the model does clearly worse: named subgroups, and hidden subclasses.

A hidden subclass is an unlabelled group within a class (Oakden-Rayner et al., ACM CHIL, 2020). Only clusters
that a gap sets apart are tested, because in any single cloud the half that lies nearer the other class does
worse. Where the gap is narrow, the model's loss must also jump at it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.column_statistics import column_quantiles, distinct_counts
from voxlearn.algorithms.divisive_clustering import SMALLEST, Cluster, separated_clusters
from voxlearn.algorithms.ranks.two_samples import excess_p_value
from voxlearn.datasets.outcome import Metrics, Predictions
from voxlearn.metrics.class_labels import encode_classes
from voxlearn.runtime.errors import LimitError
from voxlearn.runtime.formatting import to_text
from voxlearn.runtime.messages import private_name, warn
from voxlearn.runtime.progress import track

_FALSE_ALARMS = 0.04
_MOST_GROUPS = 100
_MOST_NUMBERED_GROUPS = 12
_FEWEST_VALUES = 11  # a coded category is all gaps, and is not hidden: `by` is for those
_MOST_PATIENTS = 2000  # per class, to find the gaps
_LARGEST_SHARE = 0.65  # more is the class itself, beside a few easy cases
_MOST_MARKS = 3
_STRAY_SHARE = 0.25  # of a cluster, by which it may differ from the rows of some sites
# At a narrow gap the loss must jump by this share of the sides' difference, and by 2 standard errors.
_JUMP_SHARE, _JUMP_ERRORS = 0.6, 2

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Subgroup:
    """The rows that share a value of a column."""

    column: str
    value: str
    cases: int
    metrics: Metrics
    p_value: float
    """Of doing no worse than the other rows, allowing for the number of subgroups."""
    worse: bool

    @property
    def name(self) -> str:
        return _name(self.column, self.value)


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


class _Losses:
    """How badly the model does on each row. Rows are only compared with their peers, as of one class."""

    def __init__(self, predictions: Predictions[Any]) -> None:
        outcome = predictions.outcome
        self.units = predictions.units()
        self.strata, self.names = outcome.peers(predictions.truth)
        self.errors = outcome.errors(predictions)
        total = sum(error.values for error in self.errors)
        self.ranks = pd.Series(total).groupby(self.strata).rank(pct=True).to_numpy()

    def p_value(self, members: Mask, classes: Sequence[int]) -> float:
        """The chance that as many patients of these classes, picked at random, would do as badly."""
        strata = []
        for code in classes:
            rows = self.strata == code
            # A patient with rows on both sides counts once on each.
            keys = 2 * self.units[rows] + members[rows]
            sizes = np.bincount(keys)
            used = np.flatnonzero(sizes)
            strata.append((np.bincount(keys, self.ranks[rows])[used] / sizes[used], used % 2 == 1))
        return excess_p_value(strata)

    def shortfall(self, members: Mask, classes: Sequence[int]) -> str | None:
        """In words, how much worse the members do than others of their classes, if it matters."""
        shared = [code for code in classes if 0 < members[self.strata == code].mean() < 1]
        if not shared:
            return None
        for error in self.errors:
            if words := error.shortfall(*self._means(error.values, members, shared)):
                return words
        return None

    def _means(self, losses: Floats, members: Mask, classes: Sequence[int]) -> list[float]:
        """Among the members and among the others, both with the members' mix of classes."""
        strata = [self.strata == code for code in classes]
        mix = [np.count_nonzero(members & rows) for rows in strata]
        return [
            float(np.average([losses[side & rows].mean() for rows in strata], weights=mix))
            for side in (members, ~members)
        ]


def check_subgroups(
    predictions: Predictions[Any],
    by: pd.DataFrame,
    *,
    ids: Sequence[object] = (),
    beta: float = 1,
    seed: int = 0,
) -> list[Subgroup]:
    """Measure each value of each column in `by`, and warn of those on which the model does clearly worse."""
    groups = {(column, value): rows for column in by for value, rows in _groups(by[column]).items()}
    if not groups:
        return []
    names = {key: private_name(_name(*key)) if key[0] in ids else _name(*key) for key in groups}
    verdicts = judge_groups(predictions, {names[key]: rows for key, rows in groups.items()})
    subgroups = []
    for key, rows in track(groups.items(), "Subgroups"):
        metrics = predictions.take(rows).measure(beta=beta, seed=seed)
        subgroups.append(Subgroup(*key, int(rows.sum()), metrics, *verdicts[names[key]]))
    return subgroups


def judge_groups(predictions: Predictions[Any], groups: Mapping[str, Mask]) -> dict[str, tuple[float, bool]]:
    """Each group's p-value and whether it does clearly worse: in all classes together, or in any one."""
    losses = _Losses(predictions)
    classes = np.unique(losses.strata).tolist()
    scopes = [classes, *([code] for code in classes if len(classes) > 1)]
    verdicts = {}
    for name, members in groups.items():
        p_values = [losses.p_value(members, scope) for scope in scopes]
        scope = scopes[int(np.argmin(p_values))]
        p_value = min(min(p_values) * len(scopes) * len(groups), 1.0)  # Bonferroni's correction
        shortfall = p_value <= _FALSE_ALARMS and losses.shortfall(members, scope)
        verdicts[name] = p_value, bool(shortfall)
        if shortfall:
            cases = "cases" if scope is classes else f"'{losses.names[scope[0]]}' cases"
            warn(
                f"The model does clearly worse on the {cases} with {name}: {shortfall} for the other {cases}."
            )
    return verdicts


def _name(column: str, value: str) -> str:
    return f"{column} = {value}"


def _groups(series: pd.Series) -> dict[str, Mask]:
    """The rows with each value. A quantity is cut at its quartiles."""
    if _is_quantity(series):
        names, codes = _quarters(series.to_numpy(np.float64, na_value=np.nan))
    else:
        names, (codes,) = encode_classes(series)
    if len(names) > _MOST_GROUPS:
        raise LimitError(f"'{series.name}' has {len(names):,} values; `by=` takes at most {_MOST_GROUPS}.")
    return {names[code] if code >= 0 else "(empty)": codes == code for code in np.unique(codes)}


def _quarters(values: Floats) -> tuple[tuple[str, ...], NDArray[np.intp]]:
    """The ranges between the quartiles, and each row's. Ties at either end leave at least two."""
    known = np.sort(values[~np.isnan(values)])
    quartiles = np.quantile(known, [0.25, 0.5, 0.75], method="lower")
    second_highest = known[known < known[-1]][-1]
    tops = np.unique([*np.minimum(quartiles, second_highest), known[-1]])
    bottoms = known[np.r_[0, np.searchsorted(known, tops[:-1], "right")]]
    names = tuple(f"{low:.6g} to {high:.6g}" for low, high in zip(bottoms, tops, strict=True))
    return names, np.where(np.isnan(values), -1, np.searchsorted(tops, values))


def _is_quantity(values: pd.Series) -> bool:
    """Many different numbers, and not the numbers of sites or patients."""
    numbered = re.search(
        r"(?i)site|cent(er|re)|hospital|scanner|fold|patient|subject|(\b|_)id\b", str(values.name)
    )
    return values.dtype.kind in "iuf" and values.nunique() > _MOST_NUMBERED_GROUPS and not numbered


def check_subclasses(
    predictions: Predictions[Any], features: pd.DataFrame, *, seed: int = 0
) -> list[Subclass] | None:
    """Cluster the numeric features within each class, and warn of clusters that do clearly worse.

    Returns None if no feature is finely graded or no class is large enough to be searched.
    """
    measured = _graded_features(features)
    if measured.empty:
        return None
    losses = _Losses(predictions)
    tests = _test_clusters(measured.to_numpy(), losses, seed)
    if tests is None:
        return None
    row_numbers = np.asarray(features.index if features.index.dtype.kind == "i" else range(len(features))) + 1
    found, reported = [], np.zeros(len(features), bool)
    for p_value, code, members in sorted(tests, key=lambda test: test[0]):
        is_new = p_value <= _FALSE_ALARMS and reported[members].mean() < 0.5
        if is_new and _are_whole_sites(members, losses.strata == code, predictions.sites):
            continue
        if is_new and (shortfall := losses.shortfall(members, [code])):
            reported |= members
            within = losses.names[code]
            marks = _marks(measured[members], measured[~members & (losses.strata == code)])
            found.append(Subclass(within, row_numbers[members].tolist(), marks, shortfall, p_value))
            kind = f" '{within}'" if within else ""
            warn(
                f"Possible hidden subclass: {members.sum():,}{kind} cases form a subgroup with {marks}. The "
                f"model does clearly worse there: {shortfall} for the other{kind} cases."
            )
    return found


def _are_whole_sites(members: Mask, peers: Mask, sites: NDArray[Any] | None) -> bool:
    """Whether a cluster is just the peers of some sites, which are known and so not hidden."""
    if sites is None:
        return False
    of_its_sites = pd.Series(members[peers]).groupby(sites[peers]).transform("mean").to_numpy() > 0.5
    return bool(np.count_nonzero(of_its_sites != members[peers]) <= _STRAY_SHARE * members.sum())


def _graded_features(features: pd.DataFrame) -> pd.DataFrame:
    numeric = features.select_dtypes("number")
    values = numeric.to_numpy(np.float64, na_value=np.nan)
    values = np.where(np.isinf(values), np.nan, values)
    graded = distinct_counts(values) >= _FEWEST_VALUES
    return pd.DataFrame(values[:, graded], columns=numeric.columns[graded])


def _test_clusters(values: Floats, losses: _Losses, seed: int) -> list[tuple[float, int, Mask]] | None:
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
