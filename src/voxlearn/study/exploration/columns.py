"""Which of a table's columns are features for `cluster` and `embed`, and whether they can serve."""

import re

import numpy as np
import pandas as pd

from voxlearn.algorithms.centres.samples import Doubles
from voxlearn.features.record import feature_record
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.remarks import note, warn
from voxlearn.study.column_names import matching
from voxlearn.study.exploration.options import Selection
from voxlearn.tables.columns import (
    column_roles,
    find_column,
    listed,
    missing_column,
)
from voxlearn.tables.origin import table_name

_OUTCOME = re.compile(r"labels?|target|class|group|cluster|diagnosis|outcome|prediction", re.IGNORECASE)
MOST_OUTCOMES = 50
_LARGEST = 1e150


def label_column(table: pd.DataFrame, name: str | None) -> pd.Series | None:
    if name is None:
        return None
    if (found := find_column(table, name)) is None:
        raise missing_column(table, name, "--label")
    if table[found].isna().all():
        raise InputError(
            f"The column {found!r} of {table_name(table)} is empty, so it cannot serve as --label."
        )
    return table[found]


def feature_columns(table: pd.DataFrame, selection: Selection, label: str | None) -> list[str]:
    excluded = [label]
    for name in selection.exclude:  # one that is named outright may hold stray words
        found = None if "*" in str(name) else find_column(table, name)
        excluded += [found] if found else matching(table, [str(name)], "--exclude")
    if selection.columns:
        columns = matching(table, list(map(str, selection.columns)), "--columns")
    elif record := feature_record(table):
        columns = list(record.columns)
        note(f"Only the {len(columns):,} measured features were used. To choose others, use --columns.")
    else:
        roles = column_roles(table, exclude=excluded)
        outcomes = [
            name
            for name in roles.numeric
            if _OUTCOME.fullmatch(name) and table[name].nunique() <= MOST_OUTCOMES
        ]
        columns = [name for name in roles.numeric if name not in outcomes]
        if roles.text:
            note(f"Columns of text are not features, and were left out: {listed(roles.text)}.")
        if outcomes:
            note(
                f"Columns named like an outcome were left out: {listed(outcomes)}. "
                "To compare with one, use --label."
            )
    if columns := [name for name in columns if name not in excluded]:
        return columns
    raise InputError(
        f"{table_name(table)} has no column of measurements left to use. It has {listed(list(table))}."
    )


def mostly_present(values: Doubles, columns: list[str], name: str) -> tuple[Doubles, list[str]]:
    """Without columns that are more gap than value: filled with one median, they would make a false group."""
    present = ~np.isnan(values)
    kept = present.any(axis=0) & (2 * present.sum(axis=0) >= present.any(axis=1).sum())
    if not kept.any():
        raise InputError(f"{name} has no column in which at least half of the rows have a number.")
    if kept.all():
        return values, columns
    names = np.array(columns, object)
    warn(f"Columns that are more than half empty were left out: {listed(names[~kept].tolist())}.")
    return values[:, kept], names[kept].tolist()


def refuse_huge(values: Doubles, columns: list[str], table: pd.DataFrame) -> None:
    if (sizes := np.maximum(values.max(axis=0), -values.min(axis=0))).max() > _LARGEST:
        raise InputError(
            f"The column {columns[sizes.argmax()]!r} of {table_name(table)} reaches {sizes.max():.3g}, "
            "too large to square. If that stands for a missing value, empty the cell."
        )


def warn_of_mistaken_shape(values: Doubles, table: pd.DataFrame) -> None:
    count, width = values.shape
    if count == width > 2 and not values.diagonal().any() and np.allclose(values, values.T, atol=0):
        warn(f"{table_name(table)} looks like a matrix of dissimilarities. If it is one, add --distances.")
    elif count <= 3 and width >= 10 * count:
        warn(
            f"{table_name(table)} has {count} rows of {width:,} numbers. "
            "If its columns are the cases, add --transpose."
        )
