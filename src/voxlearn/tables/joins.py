"""Joining a second table, such as labels, by id."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, private_name, warn
from voxlearn.tables.columns import as_text, find_column, id_columns, is_id_name, listed, missing_column
from voxlearn.tables.origin import row_place, table_name, with_origin


def join_tables(table: pd.DataFrame, other: pd.DataFrame, on: str | None = None) -> pd.DataFrame:
    """Add the columns of `other` to the rows of `table` that have the same id. Every row stays, in order.

    `on` is the id column, or `ID=patient` where the tables call it differently. Without it, they must share
    just one id column. Ids may repeat in `table`, as with several lesions of a patient, but not in `other`.
    """
    left, right = _key_columns(table, other, on)
    other = other[other[right].notna()]
    rows = _matching_rows(table, left, other, right)
    added = other.drop(columns=[right, *(name for name in other if name.startswith("Unnamed: "))])
    if (rows < 0).any():  # gaps would turn whole ids into floats
        ids = [name for name in added if is_id_name(name) and added[name].dtype.kind == "i"]
        added = added.assign(**{name: as_text(added[name]) for name in ids})
    added = added.reset_index(drop=True).reindex(rows).set_axis(table.index)
    joined = table.copy(deep=False)
    shared = [name for name in added if name in table]
    for name in shared:
        _refuse_conflict(table, other, name, added[name])
        if table[name].hasnans:
            joined[name] = table[name].combine_first(added[name])
    return with_origin(pd.concat([joined, added.drop(columns=shared)], axis=1), table)


def _key_columns(table: pd.DataFrame, other: pd.DataFrame, on: str | None) -> tuple[str, str]:
    if on is None:
        shared = [name for name in id_columns(table) if find_column(other, name) and "Unnamed" not in name]
        if len(shared) != 1:
            raise InputError(
                f"Say with `on=` which column joins {table_name(other)} to {table_name(table)}. "
                f"The id columns that they share: {listed(shared) or 'none'}."
            )
        on = shared[0]
        note(f"{table_name(other)} was joined on {on!r}.")
    first, _, second = (on, "", "") if find_column(table, on) else on.partition("=")
    left, right = find_column(table, first), find_column(other, second or first)
    if left is None and right and not second and table.shape[1] == 1:
        left = table.columns[0]  # a matrix's names, which seldom have a title
    if left is None:
        raise missing_column(table, first, "`on=`")
    if right is None:
        error = missing_column(other, second or first, "`on=`")
        raise InputError(f'{error} If its ids have another name, write `on="{left}=NAME"`.')
    return left, right


def _comparable(first: pd.Series, second: pd.Series) -> list[pd.Series]:
    """Two columns in one type, so that 7 in a workbook meets 7 in a column that also holds words."""
    if first.dtype.kind == second.dtype.kind == "i":
        return [first, second]
    return [_as_key(first), _as_key(second)]


def _as_key(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "f":
        return as_text(column).str.removesuffix(".0")
    return as_text(column).str.strip()


def _matching_rows(table: pd.DataFrame, left: str, other: pd.DataFrame, right: str) -> NDArray[np.intp]:
    """For each row of `table`, the position of its id in `other`, or -1."""
    count = len(other)
    codes, ids = pd.factorize(pd.concat(_comparable(other[right], table[left]), ignore_index=True))
    if repeated := ids[np.flatnonzero(np.bincount(codes[:count]) > 1)].tolist():
        raise InputError(
            f"{table_name(other)} has duplicate ids in column {right!r}: {listed(repeated)}. "
            "Keep one row for each, so that it is clear which to join."
        )
    # Ids are numbered as they first appear, so the codes below `count` are positions in `other`.
    rows = np.where(codes[count:] < count, codes[count:], -1)
    is_used = np.bincount(rows[rows >= 0], minlength=count) > 0
    unmatched, unused = list(map(str, ids[count:])), list(map(str, ids[:count][~is_used]))
    _report_unmatched(table_name(table), table_name(other), unmatched, unused, bool(is_used.any()))
    if gaps := np.count_nonzero(codes < 0):
        warn(f"{table_name(table)} has no id in {gaps:,} of its rows, so nothing was joined to those.")
    return rows


def _report_unmatched(
    name: str, other_name: str, unmatched: list[str], unused: list[str], any_match: bool
) -> None:
    lookalikes = {_loosely(key): key for key in unused} if unmatched else {}
    for key in unmatched:
        if twin := lookalikes.get(_loosely(key)):
            raise InputError(
                f"{name} has the id {key!r} where {other_name} has {twin!r}. They differ only in "
                "leading zeros (which spreadsheets drop), capitals or punctuation. Spell them alike in both."
            )
    if not any_match:
        raise InputError(
            f"No id of {name} ({listed(unmatched[:3])}) is in {other_name} ({listed(unused[:3])}). "
            "Check the column given to `on=`."
        )
    if unmatched:
        ids = listed(unmatched, spell=private_name)
        warn(f"{other_name} has no row for {len(unmatched):,} of the ids in {name}: {ids}.")
    if unused:
        ids = listed(unused, spell=private_name)
        note(f"{name} has no row for {len(unused):,} of the ids in {other_name}: {ids}.")


def _loosely(key: str) -> str:
    """The same for `007` and `7`, and for `P-01` and `p1`."""
    parts = re.findall(r"\d+|[^\W\d_]+", key.casefold().removesuffix(".0"))
    return " ".join(part.lstrip("0") or "0" for part in parts) or key


def _refuse_conflict(table: pd.DataFrame, other: pd.DataFrame, name: str, added: pd.Series) -> None:
    ours, theirs = _comparable(table[name], added)
    differs = (ours.notna() & theirs.notna() & (ours != theirs)).to_numpy(bool)
    if differs.any():
        position = int(differs.argmax())
        raise InputError(
            f"{table_name(table)} and {table_name(other)} both have a column {name!r}, and disagree in "
            f"{row_place(table, position)} of the first: {table[name].iloc[position]} against "
            f"{added.iloc[position]}. Rename or delete one of the two."
        )
