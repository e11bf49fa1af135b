"""Distribution shift: whether a table's features can be told from those of a reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.ranks.two_samples import Difference, compare_samples
from voxlearn.metrics.class_labels import encode_classes
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Row
from voxlearn.tables.columns import column_roles

FALSE_ALARMS = 0.04
_SINGLE_SHARE = 0.75  # of the false alarms, for the tests of single features; the joint test has the rest
_MOST_PATIENTS = 1000  # from each table: a shift that these cannot show is too small to matter
_MOST_LEVELS = 20

Pair = Sequence[NDArray[Any]]
"""A feature in the table and in its reference: floats, or labels with "" where missing."""


@dataclass(frozen=True)
class Shift:
    """How a table differs from its reference."""

    differs: bool
    p_value: float
    auc: float | None
    """How well a case can be assigned to its table: 0.5 is chance. A summary of the reference gives none."""
    features: list[Row]
    """Each feature's change and its p-value, allowing for all the others; the clearest first."""

    @property
    def moved(self) -> list[str]:
        return [row["feature"] for row in self.features if row["moved"]]


def check_shift(
    features: pd.DataFrame,
    reference: pd.DataFrame,
    *,
    patients: NDArray[Any] | None = None,
    reference_patients: NDArray[Any] | None = None,
    seed: int = 0,
) -> Shift:
    """Compare the level, spread and empty cells of the columns that both tables have. Warns of a shift."""
    rng = np.random.default_rng(seed)
    rows, units = _sample(patients, len(features), rng)
    reference_rows, reference_units = _sample(reference_patients, len(reference), rng)
    own_patients = units.max() + 1
    units = np.r_[units, reference_units + own_patients]
    columns = _shared_columns(features, reference)
    totals = {
        (name, aspect): np.bincount(units, values)
        for name, (ours, theirs) in columns.items()
        for aspect, values in _aspects(np.concatenate([ours[rows], theirs[reference_rows]])).items()
    }
    if not totals:
        raise InputError(
            "The table and its reference share no feature that varies, so they cannot be compared."
        )
    means = np.column_stack(list(totals.values())) / np.bincount(units)[:, None]
    difference = compare_samples(means, np.arange(len(means)) < own_patients, seed)
    changes = _changes(difference, list(totals), columns)
    p_value = min(changes[0]["p_value"], difference.joint_p_value / (1 - _SINGLE_SHARE))
    shift = Shift(p_value <= FALSE_ALARMS, p_value, difference.auc, changes)
    announce_shift(shift)
    return shift


def _changes(difference: Difference, tested: list[tuple[str, str]], columns: dict[str, Pair]) -> list[Row]:
    """A row for each feature, on the aspect in which it differs most."""
    changes: dict[str, Row] = {}
    for index in np.argsort(-difference.sizes, kind="stable"):
        name, aspect = tested[index]
        if name not in changes:
            p_value = min(float(difference.column_p_values[index]) / _SINGLE_SHARE, 1.0)
            changes[name] = {
                "feature": name,
                "moved": p_value <= FALSE_ALARMS,
                "differs_most_in": aspect,
                "here": _describe(columns[name][0]),
                "reference": _describe(columns[name][1]),
                "p_value": p_value,
            }
    return list(changes.values())


def announce_shift(shift: Shift) -> None:
    if not shift.differs:
        note(
            f"The data cannot be told apart from the reference (p = {shift.p_value:.2g}; a shift is "
            f"reported at {FALSE_ALARMS} or below)."
        )
        return
    which = (
        f"These features moved: {listed(shift.moved, 15)}."
        if shift.moved
        else "No single feature stands out; they changed together."
    )
    warn(
        f"Distribution shift: the data can be told apart from the reference (p ≤ {shift.p_value:.2g}). "
        f"{which} What was measured on one may not hold on the other."
    )


def _sample(
    patients: NDArray[Any] | None, length: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows of at most `_MOST_PATIENTS` patients, and each row's patient from 0."""
    if not length:
        raise InputError("The table or its reference has no rows.")
    units = np.arange(length) if patients is None else pd.factorize(patients, use_na_sentinel=False)[0]
    units = rng.permutation(units.max() + 1)[units]
    rows = np.flatnonzero(units < _MOST_PATIENTS)
    return rows, units[rows]


def _shared_columns(features: pd.DataFrame, reference: pd.DataFrame) -> dict[str, Pair]:
    if lacking := [name for name in features.columns if name not in reference]:
        note(f"The reference lacks {listed(lacking)}, so the check for shift leaves that out.")
    shared = features.columns.drop(lacking)
    tables = features[shared], reference[shared]
    is_id = is_numeric = np.ones(len(shared), bool)
    for table in tables:
        roles = column_roles(table)
        is_id = is_id & shared.isin(roles.ids)
        is_numeric = is_numeric & (shared.isin(roles.numeric) | table.isna().to_numpy(bool).all(0))
    numeric = shared[is_numeric & ~is_id]
    ours, theirs = (table[numeric].to_numpy(np.float64, na_value=np.nan).T for table in tables)
    columns: dict[str, Pair] = dict(zip(numeric, zip(ours, theirs, strict=True), strict=True))
    for name in shared[~is_numeric & ~is_id]:
        levels, codes = encode_classes(features[name], reference[name])
        if len(levels) == 2 and not any(map(np.ptp, codes)):
            note(f"'{name}' only names each table, so the check for shift leaves it out.")
        elif len(levels) <= max(_MOST_LEVELS, sum(map(len, codes)) / 5):  # else free text, dates or paths
            columns[name] = [np.array([*levels, ""], object)[column] for column in codes]
    return columns


def _aspects(values: NDArray[Any]) -> dict[str, Floats]:
    """Columns from 0 to 1 whose means show how a feature is distributed, whatever its unit."""
    if values.dtype == object:
        commonest = pd.Series(values).value_counts().index[:_MOST_LEVELS]
        aspects = {f"share of '{level}'" if level else "empty cells": values == level for level in commonest}
    else:
        missing = np.isnan(values)
        known = np.sort(values[~missing])
        middle = (np.searchsorted(known, values) + np.searchsorted(known, values, "right")) / 2
        level = np.where(missing, 0.5, middle / max(len(known), 1))
        aspects = {"level": level, "empty cells": missing}
        if _has_three_values(known):
            spread = 4 * np.square(level - 0.5)
            aspects["spread"] = np.where(missing, spread[~missing].mean(), spread)
    return {aspect: column for aspect, column in aspects.items() if (column != column[0]).any()}


def _describe(values: NDArray[Any]) -> str:
    """The median and quartiles, or the commonest value's share; and any empty cells."""
    is_text = values.dtype == object
    known = values[values != ""] if is_text else np.sort(values[np.isfinite(values)])
    parts = []
    if not is_text and _has_three_values(known):
        quartiles = np.interp(np.array([0.5, 0.25, 0.75]) * (len(known) - 1), np.arange(len(known)), known)
        parts.append("{:.4g} ({:.4g} to {:.4g})".format(*quartiles))
    elif len(known):
        shares = pd.Series(known).value_counts(normalize=True)
        parts.append(f"{shares.iloc[0]:.0%} are {str(shares.index[0]).removesuffix('.0')}")
    if len(known) < len(values):
        parts.append(f"{len(values) - len(known):,} of {len(values):,} empty")
    return ", ".join(parts)


def _has_three_values(ordered: Floats) -> bool:
    return bool(np.count_nonzero(ordered[1:] > ordered[:-1]) >= 2)
