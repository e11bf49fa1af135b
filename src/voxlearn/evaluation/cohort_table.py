"""Who the cases are: the first table of a paper."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from voxlearn.algorithms.survival.risk_sets import FollowUp, KaplanMeier, follow_up
from voxlearn.datasets.class_outcome import Classes
from voxlearn.datasets.outcome import Predictions
from voxlearn.datasets.survival_outcome import Survival, one_row_each
from voxlearn.metrics.class_labels import encode_classes
from voxlearn.runtime.results import Row
from voxlearn.tables.columns import id_columns, name_words

_DEMOGRAPHIC = re.compile(r"(patient )?(age( years| at \w+)?|sex|gender)")
_MOST_CLASSES, _MOST_CODES, _MOST_CATEGORIES = 5, 5, 30


def cohort_rows(
    cases: Predictions[Any], table: pd.DataFrame, site: str | None, names: Iterable[str | None]
) -> list[Row]:
    """Age, sex, site and the named columns, for all cases and by class. `table` has the cases' rows."""
    groups = {"all": np.ones(len(table), bool)}
    outcome = cases.outcome
    if isinstance(outcome, Classes) and len(outcome.names) <= _MOST_CLASSES:
        groups |= {f"{outcome.name} = {name}": cases.truth == code for code, name in enumerate(outcome.names)}
    groups = {title: rows for title, rows in groups.items() if rows.any()}
    lines = {
        "cases": [f"{rows.sum():,}" for rows in groups.values()],
        "patients": [f"{len(np.unique(cases.units()[rows])):,}" for rows in groups.values()],
    }
    usual = [name for name in table if _DEMOGRAPHIC.fullmatch(name_words(name))]
    described = table[
        [name for name in dict.fromkeys([*usual, *outcome.column_names, site, *names]) if name in table]
    ]
    if len(groups) > 1:
        described = described.drop(columns=outcome.name, errors="ignore")
    for name in described.columns.drop([name for name in id_columns(described) if name != site]):
        lines |= _described(described[name], list(groups.values()), is_coded=name == site)
    if isinstance(outcome, Survival):
        lines["median follow-up (reverse Kaplan-Meier)"] = [_median_follow_up(one_row_each(cases).truth)]
    return [
        {"characteristic": title, **dict(zip(groups, cells, strict=True))} for title, cells in lines.items()
    ]


def _described(column: pd.Series, groups: list[Any], *, is_coded: bool) -> dict[str, list[str]]:
    """The median and quartiles of a quantity, or the count of each category; and any empty cells."""
    marks = {}
    lines = {}
    if not is_coded and column.dtype.kind in "iuf" and column.nunique() > _MOST_CODES:
        quartiles = [column[rows].astype(np.float64).quantile([0.5, 0.25, 0.75]) for rows in groups]
        lines[str(column.name)] = [
            "{:,.9g} ({:,.9g} to {:,.9g})".format(*map(_rounded, each)) for each in quartiles
        ]
    elif column.nunique() <= _MOST_CATEGORIES:
        names, (codes,) = encode_classes(column)
        marks = {f"{column.name} = {name}": codes == code for code, name in enumerate(names)}
    if column.isna().any():
        marks[f"{column.name}: empty"] = column.isna().to_numpy()
    for title, marked in marks.items():
        lines[title] = [f"{marked[rows].sum():,} ({marked[rows].mean():.0%})" for rows in groups]
    return lines


def _median_follow_up(y: FollowUp) -> str:
    """The median time to censoring, with the events as censored (Schemper and Smith, 1996)."""
    median = KaplanMeier.of(follow_up(~y["event"], y["time"])).median()
    return "not reached" if np.isnan(median) else f"{_rounded(median):,.9g}"


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
