"""Joining a second table, such as labels, by id."""

import re

import pandas as pd

from voxlearn.runtime.errors import InputError
from voxlearn.runtime.remarks import note, private_name, warn
from voxlearn.tables.columns import find_column, id_columns, listed, missing_column
from voxlearn.tables.origin import TEXT, row_place, table_name


def join_tables(table: pd.DataFrame, other: pd.DataFrame, on: str | None = None) -> pd.DataFrame:
    """Add the columns of `other` to the rows of `table` that have the same id. Every row stays, in order.

    `on` is the id column, or `ID=patient` where the tables call it differently. Without it, they must share
    just one id column. Ids may repeat in `table`, as with several lesions of a patient, but not in `other`.
    """
    left, right = _key_columns(table, other, on)
    keys, other_keys = _keys(table[left]), _keys(other[right])
    _refuse_duplicates(other, right, other_keys)
    _report_unmatched(table, other, keys, other_keys)
    known = other_keys.notna().to_numpy()
    added = other[known].drop(columns=right).set_axis(other_keys[known]).reindex(keys).set_axis(table.index)
    added = added.drop(columns=[name for name in added if name.startswith("Unnamed: ")])
    joined = table.copy(deep=False)
    shared = [name for name in added if name in table]
    for name in shared:
        _refuse_conflict(table, other, name, added[name])
        joined[name] = table[name].combine_first(added[name]) if table[name].hasnans else table[name]
    joined = pd.concat([joined, added.drop(columns=shared)], axis=1)
    joined.attrs = {**({TEXT: other.attrs[TEXT]} if TEXT in other.attrs else {}), **table.attrs}
    return joined


def _key_columns(table: pd.DataFrame, other: pd.DataFrame, on: str | None) -> tuple[str, str]:
    if on is None:
        shared = [name for name in id_columns(table) if find_column(other, name) and "Unnamed" not in name]
        if len(shared) != 1:
            raise InputError(
                f"Say with --on COLUMN which id joins {table_name(other)} to {table_name(table)}. "
                f"The id columns that they share: {listed(shared) or 'none'}."
            )
        on = shared[0]
        note(f"{table_name(other)} was joined on {on!r}.")
    first, _, second = (on, "", "") if find_column(table, on) else on.partition("=")
    left, right = find_column(table, first), find_column(other, second or first)
    if left is None and right and not second and table.shape[1] == 1:
        left = table.columns[0]  # a matrix's names, which seldom have a title
    if left is None:
        raise missing_column(table, first, "--on")
    if right is None:
        error = missing_column(other, second or first, "--on")
        raise InputError(f"{error} If its ids have another name, write --on {left}=NAME.")
    return left, right


def _keys(column: pd.Series) -> pd.Series:
    """Ids as text, so that 7 in a workbook meets 7 in a column that also holds words."""
    text = column.astype("str").str.strip()
    return text.str.removesuffix(".0") if column.dtype.kind == "f" else text


def _refuse_duplicates(other: pd.DataFrame, name: str, keys: pd.Series) -> None:
    repeated = keys[keys.duplicated() & keys.notna()].unique().tolist()
    if repeated:
        raise InputError(
            f"{table_name(other)} has duplicate ids in column {name!r}: {listed(repeated)}. "
            "Keep one row for each, so that it is clear which to join."
        )


def _report_unmatched(
    table: pd.DataFrame, other: pd.DataFrame, keys: pd.Series, other_keys: pd.Series
) -> None:
    name, other_name = table_name(table), table_name(other)
    ours, theirs = keys.dropna().drop_duplicates(), other_keys.dropna()
    unmatched, unused = ours[~ours.isin(theirs)].tolist(), theirs[~theirs.isin(ours)].tolist()
    lookalikes = {_loosely(key): key for key in unused}
    for key in unmatched:
        if twin := lookalikes.get(_loosely(key)):
            raise InputError(
                f"{name} has the id {key!r} where {other_name} has {twin!r}. They differ only in "
                "leading zeros (which spreadsheets drop), capitals or punctuation. Spell them alike in both."
            )
    if len(unmatched) == len(ours):
        raise InputError(
            f"No id of {name} ({listed(unmatched[:3])}) is in {other_name} ({listed(unused[:3])}). "
            "Check the column given to --on."
        )
    if unmatched:
        ids = listed(unmatched, spell=private_name)
        warn(f"{other_name} has no row for {len(unmatched):,} of the ids in {name}: {ids}.")
    if keys.hasnans:
        warn(f"{name} has no id in {keys.isna().sum():,} of its rows, so nothing was joined to those.")
    if unused:
        ids = listed(unused, spell=private_name)
        note(f"{name} has no row for {len(unused):,} of the ids in {other_name}: {ids}.")


def _loosely(key: str) -> str:
    """The same for `007` and `7`, and for `P-01` and `p1`."""
    parts = re.findall(r"\d+|[^\W\d_]+", key.casefold().removesuffix(".0"))
    return " ".join(part.lstrip("0") or "0" for part in parts) or key


def _refuse_conflict(table: pd.DataFrame, other: pd.DataFrame, name: str, added: pd.Series) -> None:
    differs = (table[name].notna() & added.notna() & (_keys(table[name]) != _keys(added))).to_numpy()
    if differs.any():
        position = int(differs.argmax())
        raise InputError(
            f"{table_name(table)} and {table_name(other)} both have a column {name!r}, and disagree in "
            f"{row_place(table, position)} of the first: {table[name].iloc[position]} against "
            f"{added.iloc[position]}. Rename or delete one of the two."
        )
