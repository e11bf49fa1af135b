"""Distribution shift: whether a table's features can be told from those of a reference."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.supervised.ranking import Floats
from voxlearn.algorithms.supervised.two_samples import compare_samples
from voxlearn.metrics.classes import encode_classes
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.plain import listed
from voxlearn.runtime.remarks import note, warn
from voxlearn.runtime.results import Row
from voxlearn.tables.columns import column_roles

_FALSE_ALARMS = 0.04  # shared by the test of single features and the joint test
_SINGLE_SHARE = 0.75
_MOST_PATIENTS = 1000  # from each table: a shift that these cannot show is too small to matter
_MOST_LEVELS = 20


@dataclass(frozen=True)
class Shift:
    """How a table differs from its reference."""

    differs: bool
    p_value: float
    auc: float
    """How well a case can be assigned to its table: 0.5 is chance."""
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
    aspects: dict[tuple[str, str], NDArray[Any]] = {}
    described = {}
    for name, (ours, theirs) in _shared_columns(features, reference).items():
        found = _aspects(np.concatenate([ours[rows], theirs[reference_rows]]))
        aspects |= {(name, aspect): np.bincount(units, values) for aspect, values in found.items()}
        described[name] = {"here": _describe(ours), "reference": _describe(theirs)}
    if not aspects:
        raise InputError(
            "The table and its reference share no feature that varies, so they cannot be compared."
        )
    means = np.column_stack(list(aspects.values())) / np.bincount(units)[:, None]
    difference = compare_samples(means, np.arange(len(means)) < own_patients, seed)

    clearest: dict[str, Row] = {}
    names = list(aspects)
    for index in np.argsort(-difference.sizes, kind="stable"):
        (name, aspect), p_value = names[index], min(difference.column_p_values[index] / _SINGLE_SHARE, 1.0)
        row = {"feature": name, "moved": bool(p_value <= _FALSE_ALARMS), "differs_most_in": aspect}
        clearest.setdefault(name, row | described[name] | {"p_value": float(p_value)})
    listing = list(clearest.values())
    p_value = min(listing[0]["p_value"], difference.joint_p_value / (1 - _SINGLE_SHARE))
    shift = Shift(p_value <= _FALSE_ALARMS, p_value, difference.auc, listing)
    _remark(shift)
    return shift


def _remark(shift: Shift) -> None:
    if not shift.differs:
        note(f"The data cannot be told apart from the reference (p = {shift.p_value:.2g}).")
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


def _shared_columns(features: pd.DataFrame, reference: pd.DataFrame) -> dict[str, list[NDArray[Any]]]:
    """Each shared feature in both tables: floats, or cleaned labels with "" where missing."""
    shared = [name for name in features.columns if name in reference.columns]
    if lacking := [name for name in features.columns if name not in reference.columns]:
        note(f"The reference lacks {listed(lacking)}, so the check for shift leaves that out.")
    roles = [column_roles(table[shared]) for table in (features, reference)]
    columns = {}
    for name in shared:
        pair = features[name], reference[name]
        if name in roles[0].ids and name in roles[1].ids:
            continue
        if all(name in role.numeric or column.isna().all() for role, column in zip(roles, pair, strict=True)):
            columns[name] = [column.to_numpy(np.float64, na_value=np.nan) for column in pair]
            continue
        levels, codes = encode_classes(*pair)
        if len(levels) == 2 and not any(map(np.ptp, codes)):
            note(f"'{name}' only names each table, so the check for shift leaves it out.")
        elif len(levels) <= max(_MOST_LEVELS, sum(map(len, pair)) / 5):  # else free text, dates or paths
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
        if len(np.unique(known)) > 2:
            spread = 4 * np.square(level - 0.5)
            aspects["spread"] = np.where(missing, spread[~missing].mean(), spread)
    return {
        aspect: column.astype(float) for aspect, column in aspects.items() if np.ptp(column.astype(float))
    }


def _describe(values: NDArray[Any]) -> str:
    known = values[values != ""] if values.dtype == object else values[np.isfinite(values)]
    parts = [f"{len(values) - len(known):,} of {len(values):,} empty"] if len(known) < len(values) else []
    if len(known) and (values.dtype == object or len(np.unique(known)) <= 2):
        shares = pd.Series(known).value_counts(normalize=True)
        parts.insert(0, f"{shares.iloc[0]:.0%} are {str(shares.index[0]).removesuffix('.0')}")
    elif len(known):
        parts.insert(0, "{:.4g} ({:.4g} to {:.4g})".format(*np.quantile(known, [0.5, 0.25, 0.75])))
    return ", ".join(parts)
