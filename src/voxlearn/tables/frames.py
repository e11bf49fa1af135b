"""The DataFrames that jobs work on, from a file's cells or from the user's own objects."""

import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from voxlearn.runtime.errors import InputError
from voxlearn.runtime.threads import map_threads, use_threads
from voxlearn.tables.categories import unified
from voxlearn.tables.delimited import unescaped
from voxlearn.tables.formats import Hints
from voxlearn.tables.grid import Cells, Grid, tidy
from voxlearn.tables.ids import is_id_name
from voxlearn.tables.layout import names_and_body
from voxlearn.tables.origin import ROWS, TEXT, remember_rows
from voxlearn.tables.values import ValueReader, as_text

_ROWS_WORTH_THREADS = 5000
_LITERAL = ("image", "mask", "roi", "series")  # in a case list these name files, and what is in them


def table_of_grid(grid: Grid, hints: Hints) -> pd.DataFrame:
    """Find a grid's names, and give each column its type."""
    names, body = names_and_body(grid, hints)
    names, reader = _plain_names(names, body), ValueReader(body, hints)
    with use_threads(None if len(body) > _ROWS_WORTH_THREADS else 1):
        columns = map_threads(lambda named: _typed(reader, *named), zip(names, body.columns, strict=True))
    table = pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)
    if not hints.transpose:
        remember_rows(table, body.numbers)
    if hints.text:
        table.attrs[TEXT] = json.dumps(hints.text)
    return table


def table_of_bulk(table: pd.DataFrame, reader: ValueReader) -> pd.DataFrame:
    """Treat the columns that pandas left as text like those of a grid."""
    table.columns = _plain_names(table.columns.tolist(), reader.grid)
    cells = {name: pa.array(table[name]) for name in text_columns(table)}
    with use_threads(None if len(table) > _ROWS_WORTH_THREADS else 1):
        columns = map_threads(lambda name: _typed(reader, name, tidy(cells[name])), cells)
    for name, values in zip(cells, columns, strict=True):
        table[name] = values
    remember_rows(table, reader.grid.numbers)
    return table


def as_frame(source: Any) -> pd.DataFrame:
    """Names as text, and an index that names the rows as a column."""
    if not isinstance(source, pd.DataFrame | pd.Series | dict):
        array = np.asarray(source)
        if array.ndim not in (1, 2):
            raise InputError(f"A table needs rows and columns; got an array of shape {array.shape}.")
        table = pd.DataFrame(array)
        source = table if array.dtype.names else table.rename(columns=lambda index: f"column_{index + 1}")
    table = pd.DataFrame(source).infer_objects()
    table.attrs = dict(getattr(source, "attrs", {}))
    if not table.index.equals(pd.RangeIndex(len(table))):
        table.attrs.pop(ROWS, None)
    levels = table.index.names
    if levels == [None] and table.index.dtype.kind not in "iu":
        levels = ["index" if "id" in table.columns else "id"]
    is_new = any(level is not None and level not in table.columns for level in levels)
    table = table.rename_axis(levels).reset_index(drop=not is_new, allow_duplicates=True)
    table.columns = [
        " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in table
    ]
    if table.columns.has_duplicates:
        raise InputError(
            f"The table has several columns called {table.columns[table.columns.duplicated()][0]!r}."
        )
    return table


def with_hints(table: pd.DataFrame, hints: Hints) -> pd.DataFrame:
    """Apply to a typed table those options that still mean something for it."""
    if hints.transpose:
        named = table.dtypes.iloc[0].kind == "O"
        turned = (table.set_index(table.columns[0]) if named else table).T.rename_axis(
            index=None, columns=None
        )
        table = as_frame(turned if named else turned.rename(columns=lambda index: f"column_{index + 1}"))
    if hints.missing:
        codes = pd.to_numeric(pd.Series(hints.missing), errors="coerce").dropna().tolist()
        table = table.mask(table.isin([*hints.missing, *codes]))
    if hints.text:
        table = table.astype({name: "str" for name in hints.text if name in table})
        table.attrs[TEXT] = json.dumps(hints.text)
    return table


def text_columns(table: pd.DataFrame) -> list[str]:
    """The columns that hold neither numbers, booleans nor times."""
    return table.columns[[dtype.kind == "O" for dtype in table.dtypes.tolist()]].tolist()


def _plain_names(names: list[str], grid: Grid) -> list[str]:
    text = as_text(pa.array(names, pa.string()))
    return (unescaped(text) if grid.delimiter else text).tolist()


def _typed(reader: ValueReader, name: str, cells: Cells) -> Any:
    is_declared, is_id = name in reader.hints.text, is_id_name(name)
    values = reader.text(cells) if is_declared else (reader.ids if is_id else reader.column)(name, cells)
    if not isinstance(values, pd.Series):
        return values
    text = unescaped(values) if reader.grid.delimiter else values
    return text if is_declared or is_id or name.lower() in _LITERAL else unified(reader.grid.name, name, text)
