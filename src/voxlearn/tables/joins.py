"""Joining a second table, such as labels, by id."""

import pandas as pd


def join_tables(table: pd.DataFrame, other: pd.DataFrame, on: str | None = None) -> pd.DataFrame:
    """Add the columns of `other` to the rows of `table` that have the same id. Every row stays, in order."""
    joined = table.merge(other, on=on, how="left", validate="many_to_one")
    joined.attrs = table.attrs
    return joined
