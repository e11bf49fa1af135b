"""Which of a table's columns `cluster` and `embed` take as features, labels and ids."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Floats
from voxlearn.cases.case_lists import calibration_columns
from voxlearn.features.feature_record import ROW_NAMES, feature_record
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note, warn
from voxlearn.tables.columns import as_names, column_roles, find_column, matching, missing_column, row_ids
from voxlearn.tables.origin import table_name


@dataclass(frozen=True, kw_only=True)
class ColumnChoice:
    """Which columns are used, and how rows are compared.

    Parameters
    ----------
    distances
        The table is a matrix of dissimilarities, square or one triangle.
    label
        A column of known classes to compare with and colour by. It is never a feature.
    columns
        Use only these columns; `*` stands for any text, as in `'mean_*'`. By default, all measurements.
    exclude
        Leave these columns out.
    scale
        auto, none, zscore, minmax, unit (0 to 1), softmax or robust. auto z-scores named columns whose
        spreads differ widely, and leaves coordinates and pixels alone.
    range
        What `scale="minmax"` maps each column onto; 0 1 by default.
    metric
        euclidean, manhattan or cosine.
    as_scanned
        Measure a case list's scans as they are, without resampling or normalising them.
    """

    distances: bool = False
    label: str | None = None
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    scale: str = "auto"
    range: tuple[float, float] | None = None
    metric: str = "euclidean"
    as_scanned: bool = False

    def __post_init__(self) -> None:
        for name in ("columns", "exclude"):
            object.__setattr__(self, name, tuple(as_names(getattr(self, name))))


_OUTCOME = re.compile(r"labels?|target|class|group|cluster|diagnosis|outcome|prediction", re.IGNORECASE)
MOST_OUTCOMES = 50


def label_column(table: pd.DataFrame, name: str | None) -> pd.Series | None:
    if name is None:
        return None
    if (found := find_column(table, name)) is None:
        raise missing_column(table, name, "`label=`")
    if table[found].isna().all():
        raise InputError(
            f"The column {found!r} of {table_name(table)} is empty, so it cannot serve as `label=`."
        )
    return table[found]


def feature_columns(
    table: pd.DataFrame, selection: ColumnChoice, label: str | None, wanted: int
) -> list[str]:
    """Those that the user chose, else the measurements. The job would like at least `wanted`."""
    excluded = [label]
    for name in selection.exclude:  # not by `matching` alone, which refuses a column with stray words
        found = None if "*" in str(name) else find_column(table, name)
        excluded += [found] if found else matching(table, [str(name)], "`exclude=`")
    if selection.columns:
        columns = matching(table, list(map(str, selection.columns)), "`columns=`")
        if selection.columns == ("*",):
            columns = column_roles(table, exclude=excluded).numeric
    elif record := feature_record(table):
        columns = list(record.columns)
        note(f"Only the {len(columns):,} measured features were used. To choose others, use `columns=`.")
    elif means := _region_means(table):
        columns = means if len(means) >= wanted else means + _named_like(table, "sd")
        note("The regions are compared by their values, not by size or place. To add those, use `columns=`.")
    else:
        columns = _measurements(table, excluded)
    if columns := [name for name in columns if name not in excluded]:
        return columns
    raise InputError(
        f"{table_name(table)} has no column of measurements left to use. It has {listed(list(table))}."
    )


def output_ids(table: pd.DataFrame, features: list[str]) -> pd.DataFrame:
    """What an output starts with: the ids, and in a table of regions the one that each row measures."""
    ids = row_ids(table, exclude=features)
    if _region_means(table):
        return table[[name for name in table if name == "label" or name in ids]].reset_index(drop=True)
    regions = [name for name in ROW_NAMES if name in table] if feature_record(table) else []
    return ids.assign(**{name: table[name].array for name in regions if table[name].nunique() > 1})


def beside_ids(ids: pd.DataFrame, columns: pd.DataFrame) -> pd.DataFrame:
    """An output table. An id column that is named like one of the new columns becomes `input_<name>`."""
    ids = ids.rename(columns={name: f"input_{name}" for name in columns})
    return pd.concat([ids, columns.set_axis(ids.index)], axis=1)


def mostly_present(values: Floats, columns: list[str], name: str) -> tuple[Floats, list[str]]:
    """Drop the columns that are over half empty. Filled with one median, they would make a false group."""
    present = ~np.isnan(values)
    kept = present.any(axis=0) & (2 * present.sum(axis=0) >= present.any(axis=1).sum())
    if not kept.any():
        raise InputError(f"{name} has no column in which at least half of the rows have a number.")
    if kept.all():
        return values, columns
    names = np.array(columns, object)
    warn(f"Columns that are more than half empty were left out: {listed(names[~kept].tolist())}.")
    return values[:, kept], names[kept].tolist()


def check_shape(values: Floats, table: pd.DataFrame, selection: ColumnChoice) -> None:
    """Unless its columns were chosen, refuse a matrix of distances, and a table that lies on its side."""
    if selection.columns:
        return
    count, width = values.shape
    if count == width > 2 and not values.diagonal().any() and np.allclose(values, values.T, 0.01, 0):
        raise InputError(
            f"{table_name(table)} looks like a matrix of dissimilarities. If it is one, add "
            "`distances=True`. If its columns are measurements, add `columns='*'`."
        )
    if count <= 3 and width >= 10 * count:
        raise InputError(
            f"{table_name(table)} has {count} rows of {width:,} numbers. "
            "If its columns are the cases, add `transpose=True`. If its rows are, add `columns='*'`."
        )


def _measurements(table: pd.DataFrame, excluded: list[str | None]) -> list[str]:
    """The columns of numbers that are neither ids nor outcomes."""
    roles = column_roles(table, exclude=[*excluded, *calibration_columns(table)])
    outcomes = [
        name for name in roles.numeric if _OUTCOME.fullmatch(name) and table[name].nunique() <= MOST_OUTCOMES
    ]
    if roles.text:
        note(f"Columns of text are not features, and were left out: {listed(roles.text)}.")
    if outcomes:
        note(
            f"Columns named like an outcome were left out: {listed(outcomes)}. "
            "To compare with one, use `label=`."
        )
    return [name for name in roles.numeric if name not in outcomes]


def _region_means(table: pd.DataFrame) -> list[str]:
    """The mean of each channel, if this is the table of an image's regions that `supervoxels` writes."""
    if not {"label", "voxels", "x_mm", "y_mm"} <= set(table.columns):
        return []
    return _named_like(table, "mean")


def _named_like(table: pd.DataFrame, statistic: str) -> list[str]:
    return [name for name in table.columns if re.fullmatch(rf"{statistic}(_\d+)?", name)]
