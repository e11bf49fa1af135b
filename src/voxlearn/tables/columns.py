"""What each column of a table is for: an id, a number or text."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.runtime.errors import InputError
from voxlearn.tables.origin import row_place, table_name

_ID_NAME = re.compile(r"(?i)(.*[_ ])?id|(patient|subject|case)[_ ]?(id|#)?|name|unnamed: 0")


@dataclass(frozen=True)
class Roles:
    """Column names by role, each in the table's order. Ids are never features."""

    ids: list[str]
    numeric: list[str]
    text: list[str]


def column_roles(table: pd.DataFrame, *, exclude: Iterable[str | None] = ()) -> Roles:
    """Sort the columns, less `exclude`, by role. A stray word in a column of numbers is an error."""
    skipped = set(exclude)
    ids = [name for name in id_columns(table) if name not in skipped]
    rest = [name for name in table.columns if name not in skipped and name not in ids]
    numeric = [name for name in rest if pd.api.types.is_numeric_dtype(table[name])]
    return Roles(ids, numeric, [name for name in rest if name not in numeric])


def id_columns(table: pd.DataFrame) -> list[str]:
    """The columns that say which row or whose row this is, by their name or their content."""
    return [name for name in table.columns if _ID_NAME.fullmatch(name)]


def row_ids(table: pd.DataFrame, *, exclude: Iterable[str | None] = ()) -> pd.DataFrame:
    """What an output starts with: the id columns less `exclude`, or else `row`, numbered from 1."""
    skipped = set(exclude)
    if names := [name for name in id_columns(table) if name not in skipped]:
        ids = table[names].reset_index(drop=True)
        ids.attrs = {}
        return ids
    return pd.DataFrame({"row": np.arange(1, len(table) + 1)})


def require_column(table: pd.DataFrame, name: str, option: str | None = None) -> str:
    """The table's own spelling of `name`, or an error with the likeliest. `option` is who asked: "--target"."""
    if name in table.columns:
        return name
    close = difflib.get_close_matches(name, list(table.columns), 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(table.columns[:20])}."
    raise InputError(f"{table_name(table)} has no column {name!r}{f' for {option}' if option else ''}. {hint}")


def numbers(table: pd.DataFrame, name: str) -> NDArray[np.float64]:
    """A column as floats, NaN where missing. A word is an error that gives its row and column."""
    column = table[require_column(table, name)]
    values = pd.to_numeric(column, errors="coerce")
    for position in np.flatnonzero(values.isna() & column.notna())[:1]:
        raise InputError(
            f"{table_name(table)}, {row_place(table, position)}, column {name!r}: "
            f"{column.iloc[position]!r} is not a number."
        )
    return values.to_numpy(np.float64, na_value=np.nan)


def numeric_matrix(table: pd.DataFrame, names: Sequence[str]) -> NDArray[np.float64]:
    """Several columns as by `numbers`, in a new array with a row for each of the table's."""
    return np.column_stack([numbers(table, name) for name in names])
