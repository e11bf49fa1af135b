"""Reading and writing tables. A file's format is told from its first bytes, an output's from its name."""

import io
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from voxlearn.runtime.errors import FileFormatError, InputError
from voxlearn.runtime.outputs import PathLike, replacing
from voxlearn.runtime.remarks import warn
from voxlearn.runtime.threads import map_threads
from voxlearn.tables.categories import unified
from voxlearn.tables.contents import read_contents, to_utf8
from voxlearn.tables.delimited import read_delimited, unescaped, write_delimited
from voxlearn.tables.formats import Hints, TableLike, check_table_output
from voxlearn.tables.grid import Cells, Grid
from voxlearn.tables.ids import is_id_name
from voxlearn.tables.layout import names_and_body
from voxlearn.tables.origin import PATH, ROWS, TEXT, remember_rows
from voxlearn.tables.record import seal_record, unseal_record
from voxlearn.tables.strays import find_stray, refuse_stray, stray_message
from voxlearn.tables.values import ValueReader, as_text


def read_table(
    path: PathLike,
    *,
    sheet: str | None = None,
    transpose: bool = False,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    encoding: str | None = None,
    missing: Sequence[str] = (),
    text: Sequence[str] = (),
) -> pd.DataFrame:
    """Read CSV, TSV, whitespace-separated text, a workbook, Parquet or .npy, gzipped or not.

    The content decides the dialect, and ids keep their leading zeros. An ambiguous file is an error that
    names the option to give, and so is a word in a column of numbers. `Hints` describes the options.
    """
    hints = Hints(
        sheet=sheet,
        transpose=transpose,
        header=None if header is None else "yes" if header else "no",
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        missing=_as_words(missing),
        text=_as_words(text),
    )
    table = _read(Path(path), hints)
    for name in _text_columns(table):
        refuse_stray(table, name)
    return table


def as_table(source: TableLike, hints: Hints | None = None) -> pd.DataFrame:
    """A path, DataFrame or array as a DataFrame with text names for its columns and rows numbered from 0.

    A stray word is only a warning here, since its column may not be needed. `columns` refuses it on use.
    """
    hints = hints or Hints()
    if not isinstance(source, str | os.PathLike):
        return _with_hints(_as_frame(source), hints)
    table = _read(Path(source), hints)
    for name in _text_columns(table):
        if (position := find_stray(table, name)) is not None:
            warn(stray_message(table, name, position))
    return table


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write .csv, .tsv (gzipped or not), .xlsx or .parquet. No text in it can become a formula.

    An index that names the rows becomes the first column. A text file's record goes in a file beside it.
    """
    ending, path, table = check_table_output(path), Path(path), _as_frame(table)
    record = seal_record(table)
    if ending == ".xlsx":
        from voxlearn.tables.workbooks import write_workbook

        data, record = write_workbook(path.name, table, record), None
    elif ending == ".parquet":
        from voxlearn.tables.parquet import write_parquet

        data, record = write_parquet(path.name, table, record), None
    else:
        data = write_delimited(table, "\t" if ".tsv" in ending else ",")
    if ending.endswith(".gz"):
        from isal import igzip

        data = igzip.compress(data, mtime=0)
    with replacing(path) as temporary:
        temporary.write_bytes(data)
        if record:
            with replacing(_sidecar(path)) as beside:
                beside.write_text(record, "ascii")
        else:
            _sidecar(path).unlink(missing_ok=True)


def open_table(path: Path, hints: Hints) -> tuple[Grid | pd.DataFrame, str | bytes | None]:
    """A file's cells as text, or a DataFrame if its format has types, and the record stored with it."""
    name, data = path.name, read_contents(path)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from voxlearn.tables.workbooks import read_workbook

        return read_workbook(name, data, hints.sheet)
    if hints.sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheet {hints.sheet!r}. Leave --sheet out.")
    if data.startswith(b"PAR1\x15"):
        from voxlearn.tables.parquet import read_parquet

        return read_parquet(name, data)
    if data.startswith(b"\x93NUMPY"):
        try:
            return _as_frame(np.load(io.BytesIO(data), allow_pickle=False)), None
        except (ValueError, MemoryError) as error:
            raise FileFormatError(f"{name} does not hold a table: {error}") from error
    grid = read_delimited(name, to_utf8(name, data, hints.encoding), hints.delimiter)
    return grid, _sidecar(path).read_bytes() if os.access(_sidecar(path), os.R_OK) else None


def _read(path: Path, hints: Hints) -> pd.DataFrame:
    cells, record = open_table(path, hints)
    table = _typed(cells, hints) if isinstance(cells, Grid) else _with_hints(_as_frame(cells), hints)
    table.attrs[PATH] = str(path.absolute())
    return unseal_record(table, record)


def _typed(grid: Grid, hints: Hints) -> pd.DataFrame:
    names, body = names_and_body(grid, hints)
    titles = as_text(Grid.from_rows(grid.name, [[name] for name in names]).columns[0])
    names = (unescaped(titles) if grid.delimiter else titles).tolist()
    reader = ValueReader(body, hints)

    def convert(named: tuple[str, Cells]) -> Any:
        name, cells = named
        read = reader.text if name in hints.text else reader.ids if is_id_name(name) else reader.column
        values = read(name, cells)
        return unescaped(values) if grid.delimiter and isinstance(values, pd.Series) else values

    columns = map_threads(convert, zip(names, body.columns, strict=True))
    table = pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)
    for name in _text_columns(table):
        if not is_id_name(name) and name not in (*hints.text, "image", "mask", "roi", "series"):
            table[name] = unified(grid.name, name, table[name])
    if not hints.transpose:
        remember_rows(table, body.numbers)
    if hints.text:
        table.attrs[TEXT] = json.dumps(hints.text)
    return table


def _as_frame(source: Any) -> pd.DataFrame:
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


def _with_hints(table: pd.DataFrame, hints: Hints) -> pd.DataFrame:
    """Apply to a typed table those options that still mean something for it."""
    if hints.transpose:
        named = table.dtypes.iloc[0].kind == "O"
        turned = (table.set_index(table.columns[0]) if named else table).T.rename_axis(
            index=None, columns=None
        )
        table = _as_frame(turned if named else turned.rename(columns=lambda index: f"column_{index + 1}"))
    if hints.missing:
        codes = pd.to_numeric(pd.Series(hints.missing), errors="coerce").dropna().tolist()
        table = table.mask(table.isin([*hints.missing, *codes]))
    if hints.text:
        table = table.astype({name: "str" for name in hints.text if name in table})
        table.attrs[TEXT] = json.dumps(hints.text)
    return table


def _text_columns(table: pd.DataFrame) -> list[str]:
    return [name for name, dtype in table.dtypes.items() if dtype.kind == "O"]


def _as_words(words: Sequence[str]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(map(str, words))


def _sidecar(path: Path) -> Path:
    return path.with_name(f"{path.name}.voxlearn.json")
