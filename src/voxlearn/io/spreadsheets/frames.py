"""The DataFrames that jobs work on, from a file's cells or from the user's own objects."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from voxlearn.io.spreadsheets.cells import TEXT
from voxlearn.io.spreadsheets.formats import Hints
from voxlearn.io.spreadsheets.grid import Sheet
from voxlearn.io.spreadsheets.layout import TransposedSheet, names_and_body
from voxlearn.io.spreadsheets.values import plain_text, typed_columns
from voxlearn.runtime.errors import InputError
from voxlearn.tables.origin import declare_text, forget_rows, remember_rows


def table_of_sheet(sheet: Sheet, hints: Hints) -> pd.DataFrame:
    """Find a sheet's names and data, and give each column its type."""
    sheet = TransposedSheet(sheet) if hints.transpose else sheet
    names, body = names_and_body(sheet, hints)
    names = plain_text(pa.array(names, TEXT), is_escaped=sheet.delimiter is not None).to_pylist()
    table = pa.table(typed_columns(names, body, sheet.decimals, hints), names).to_pandas(use_threads=False)
    if not hints.transpose:
        remember_rows(table, body.numbers)
    return with_hints(table, replace(hints, transpose=False))


def as_frame(source: Any) -> pd.DataFrame:
    """With text for names, and rows numbered from 0. An index that names the rows becomes a column."""
    table = (source if isinstance(source, pd.DataFrame) else _new_frame(source)).infer_objects()
    if not table.index.identical(pd.RangeIndex(len(table))):
        table = _without_index(table)
    if table.columns.dtype != "str" or table.columns.hasnans:
        table.columns = [
            " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in table
        ]
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise InputError(f"The table has several columns called {repeated!r}.")
    if any(_usual_type(dtype) != dtype for dtype in set(table.dtypes.tolist())):
        return table.astype({name: _usual_type(dtype) for name, dtype in table.dtypes.items()})
    return table


def with_hints(table: pd.DataFrame, hints: Hints) -> pd.DataFrame:
    """Apply to a typed table those options that still mean something for it."""
    if hints.transpose:
        has_names = table.dtypes.iloc[0].kind == "O"
        rows = table.set_index(table.columns[0]) if has_names else table.rename(index=_made_up_name)
        table = as_frame(rows.T.rename_axis(index=None, columns=None))
    if hints.missing:  # the code 999 may be written 999.0
        codes = pd.to_numeric(pd.Series(hints.missing).str.replace(",", "."), errors="coerce").dropna()
        table = table.mask(table.isin([*hints.missing, *codes]) & table.dtypes.ne(bool))
    if hints.text:
        table = table.astype({name: "str" for name in hints.text if name in table})
        declare_text(table, hints.text)
    return table


def text_columns(table: pd.DataFrame) -> list[str]:
    """The columns that hold neither numbers, booleans nor times."""
    return [name for name, dtype in table.dtypes.items() if dtype.kind == "O"]


def _usual_type(dtype: Any) -> Any:
    """Dense for sparse, this machine's byte order, and pandas' type of text for Arrow's."""
    if isinstance(dtype, pd.SparseDtype):
        return np.result_type(dtype.subtype, type(dtype.fill_value))
    if isinstance(dtype, np.dtype):
        return dtype.newbyteorder("=")
    return "str" if dtype.kind == "U" else dtype


def _new_frame(source: Any) -> pd.DataFrame:
    if isinstance(source, pd.Series | dict):
        return pd.DataFrame(source)
    array = np.asarray(source)
    if array.ndim not in (1, 2):
        raise InputError(f"A table needs rows and columns; got an array of shape {array.shape}.")
    table = pd.DataFrame(array)
    return table if array.dtype.names else table.rename(columns=_made_up_name)


def _made_up_name(index: int) -> str:
    return f"column_{index + 1}"


def _without_index(table: pd.DataFrame) -> pd.DataFrame:
    """Drop an index that only counts rows or repeats a column, and make any other a column."""
    if not table.index.equals(pd.RangeIndex(len(table))):
        forget_rows(table)
    levels = table.index.names
    if levels == [None] and table.index.dtype.kind not in "iu":
        levels = ["index" if "id" in table.columns else "id"]
    is_new = any(level is not None and level not in table.columns for level in levels)
    return table.rename_axis(levels).reset_index(drop=not is_new, allow_duplicates=True)
