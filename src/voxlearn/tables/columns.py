"""What each column of a table is for: an id, a number or text."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.runtime import formatting
from voxlearn.runtime.errors import InputError
from voxlearn.tables.ids import is_id_column, is_id_name, is_person_name
from voxlearn.tables.non_numeric import find_stray, may_hold_numbers, refuse_stray, stray_message
from voxlearn.tables.origin import row_place, table_name

listed = partial(formatting.listed, most=15, spell=str)
"""For ids and rows, of which a message shows more, and without quotes."""


@dataclass(frozen=True)
class Roles:
    """Column names by role, each in the table's order. Ids are never features."""

    ids: list[str]
    numeric: list[str]
    text: list[str]


def column_roles(table: pd.DataFrame, *, exclude: Iterable[str | None] = ()) -> Roles:
    """Sort the columns, less `exclude`, by role. A stray word in a column of numbers is an error."""
    skipped, ids = set(exclude), set(id_columns(table))
    roles = Roles([], [], [])
    for name, dtype in table.dtypes.items():
        if name in skipped:
            continue
        if name in ids:
            roles.ids.append(name)
        elif dtype.kind in "biuf":
            roles.numeric.append(name)
        else:
            refuse_stray(table, name)
            (roles.numeric if _is_numbers_as_text(table, name) else roles.text).append(name)
    return roles


def id_columns(table: pd.DataFrame) -> list[str]:
    """The columns that say which row or whose row this is, by their name or their content."""
    return [
        name
        for name, dtype in table.dtypes.items()
        if (dtype.kind != "f" or is_id_name(name))
        and is_id_column(table, name)
        and find_stray(table, name) is None
        and not _is_numbers_as_text(table, name)
    ]


def person_columns(table: pd.DataFrame) -> list[str]:
    """The id columns that are named for a person: `patient`, `PatientID`, `subject#`, `MRN`.

    `P01` beside `p01` is an error: one person could land on both sides of a split.
    """
    names = [name for name in table.columns if is_person_name(name) and is_id_column(table, name)]
    for name in names:
        ids = table[name].dropna().astype(str).drop_duplicates()
        alike = ids.str.casefold().str.lstrip("0").duplicated(keep=False)
        if alike.any():
            raise InputError(
                f"Column {name!r} of {table_name(table)} has ids that differ only in capitals or leading "
                f"zeros: {listed(sorted(ids[alike], key=str.casefold))}. Spell each person's id in one way."
            )
    return names


def row_ids(table: pd.DataFrame, *, exclude: Iterable[str | None] = ()) -> pd.DataFrame:
    """What an output starts with: the id columns less `exclude`, or else `row`, numbered from 1."""
    skipped = set(exclude)
    if names := [name for name in id_columns(table) if name not in skipped]:
        ids = table[names].reset_index(drop=True)
        ids.attrs = {}
        return ids
    return pd.DataFrame({"row": np.arange(1, len(table) + 1)})


def find_columns(table: pd.DataFrame, names: Sequence[str]) -> list[str | None]:
    """The table's spelling of each name: the same, or the only one that differs in capitals and spacing."""
    columns = set(table.columns.tolist())
    alike: dict[str, str | None] = {}
    if not columns.issuperset(names):
        for column in columns:
            alike[_folded(column)] = None if _folded(column) in alike else column
    return [name if name in columns else alike.get(_folded(name)) for name in names]


def find_column(table: pd.DataFrame, name: str) -> str | None:
    """As `find_columns`, for one name."""
    return name if name in table.columns else find_columns(table, [name])[0]


def require_column(table: pd.DataFrame, name: str, option: str | None = None) -> str:
    """As `find_column`, for a column that will be used: it must be there, and hold no stray word.

    `option` is who asked for it, such as "--target".
    """
    found = find_column(table, name)
    if found is None:
        raise missing_column(table, name, option)
    refuse_stray(table, found)
    return found


def missing_column(table: pd.DataFrame, name: str, option: str | None = None) -> InputError:
    """The error for a name that the table lacks, with the likeliest one or a list."""
    folded = {_folded(column): column for column in table.columns}
    close = difflib.get_close_matches(_folded(name), folded, 1)
    hint = f"Did you mean {folded[close[0]]!r}?" if close else f"It has {listed(list(table.columns))}."
    return InputError(
        f"{table_name(table)} has no column {name!r}{f' for {option}' if option else ''}. {hint}"
    )


def numbers(table: pd.DataFrame, name: str) -> NDArray[np.float64]:
    """A column as floats, NaN where missing. A word or an infinity is an error that gives its place."""
    return numeric_matrix(table, [name])[:, 0]


def numeric_matrix(table: pd.DataFrame, names: Sequence[str]) -> NDArray[np.float64]:
    """Several columns as by `numbers`, in a new C-ordered array with a row for each of the table's."""
    found = find_columns(table, names)
    if None in found:
        raise missing_column(table, names[found.index(None)])
    names = [name for name in found if name is not None]
    chosen = table[names]
    for position, (name, dtype) in enumerate(zip(names, chosen.dtypes, strict=True)):
        if dtype.kind not in "biuf":
            chosen.isetitem(position, _parsed(table, name))
    values = np.array(chosen.to_numpy(np.float64, na_value=np.nan), order="C")
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"{table_name(table)}, {row_place(table, row)}, column {names[column]!r} is infinite. "
            "Correct the value, or empty the cell to mark it as missing."
        )
    return values


def _parsed(table: pd.DataFrame, name: str) -> pd.Series:
    refuse_stray(table, name)
    values = pd.to_numeric(table[name].astype(object), errors="coerce")
    words = np.flatnonzero(values.isna() & table[name].notna())
    if words.size:
        raise InputError(stray_message(table, name, int(words[0])))
    return values


def _is_numbers_as_text(table: pd.DataFrame, name: str) -> bool:
    """Measurements that a DataFrame or Parquet file holds as text or as decimal objects."""
    if not may_hold_numbers(table, name):
        return False
    values = pd.to_numeric(table[name].dropna().head(1000), errors="coerce")
    return bool(values.notna().all() and (values % 1 > 0).any())


@lru_cache(maxsize=2**16)
def _folded(name: object) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()
