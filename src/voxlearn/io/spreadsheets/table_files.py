"""Reading and writing tables. A file's format is told from its first bytes, an output's from its name."""

import io
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from isal import igzip, isal_zlib

from voxlearn.io.bids import bids_table, is_bids
from voxlearn.io.spreadsheets.column_types import typed_table
from voxlearn.io.spreadsheets.delimited import DelimitedSheet, write_delimited
from voxlearn.io.spreadsheets.formats import Hints, TableLike, check_table_output, require_pyarrow
from voxlearn.io.spreadsheets.sheets import MOST_BYTES, Sheet, check_bytes
from voxlearn.io.spreadsheets.table_layout import names_and_body, transposed
from voxlearn.io.spreadsheets.workbooks import read_workbook, write_workbook
from voxlearn.runtime.errors import FileFormatError, InputError, OutputError
from voxlearn.runtime.messages import file_name, warn
from voxlearn.runtime.options import with_option_groups
from voxlearn.runtime.outputs import GZIP_LEVEL, PathLike, replacing
from voxlearn.tables.columns import (
    NON_NUMERIC_ADVICE,
    as_text,
    find_non_numeric,
    id_columns,
    non_numeric_message,
)
from voxlearn.tables.origin import remember_path, seal_record, unseal_record, with_origin
from voxlearn.tables.spelling import is_number

_PARQUET_RECORD = b"voxlearn"


@with_option_groups
def read_table(path: PathLike, *, hints: Hints = Hints()) -> pd.DataFrame:
    """Read CSV, TSV, whitespace-separated text, a workbook, Parquet or .npy, gzipped or not.

    The delimiter, decimal mark and encoding are detected, and ids keep their leading zeros. If the file is
    ambiguous, or a column of numbers holds a word, the error names the option to give.

    Parameters
    ----------
    path
        The file.
    hints
        The layout, where it cannot be detected. Give its fields as keywords: `sheet`, `transpose`, `header`,
        `delimiter`, `decimal`, `encoding`, `missing` and `text`.

    Returns
    -------
    pandas.DataFrame
        The table, with its rows numbered from 0.

    Examples
    --------
    >>> vl.write_table(pd.DataFrame({"patient": ["007", "012"], "age": [61, "pending"]}), "clinical.csv")
    >>> read_table("clinical.csv", missing=["pending"])
      patient   age
    0     007  61.0
    1     012   NaN
    """
    table, non_numeric = _read(Path(path), hints)
    if non_numeric:
        raise InputError(f"{non_numeric[0]} {NON_NUMERIC_ADVICE}")
    return table


def as_table(source: TableLike, hints: Hints | None = None) -> pd.DataFrame:
    """A path, DataFrame or array as a DataFrame with text names for its columns and rows numbered from 0.

    A word among numbers is only a warning here, since its column may not be needed. It is refused on use.
    """
    if not isinstance(source, str | os.PathLike):
        return _with_hints(_as_frame(source), hints or Hints())
    table, non_numeric = _read(Path(source), hints or Hints())
    for message in non_numeric:
        warn(message)
    return table


def input_index(source: object, hints: Hints | None = None) -> pd.Index | None:
    """The index that `as_table` replaces, for `with_index`. Files and arrays have none."""
    if isinstance(source, pd.DataFrame | pd.Series) and not (hints and hints.transpose):
        return source.index
    return None


def with_target(table: pd.DataFrame, target: Any, index: pd.Index | None) -> tuple[pd.DataFrame, str]:
    """The table and its target's name, where `target` is a name or the values. A Series goes by `index`."""
    if isinstance(target, str) or np.ndim(target) == 0:
        return table, str(target)
    if np.ndim(target) > 1:
        raise InputError("`target=` is a column's name, or one value for each row.")
    if isinstance(target, pd.Series) and index is not None and not target.index.equals(index):
        if not (target.index.is_unique and index.isin(target.index).all()):
            raise InputError(
                "The index of `target=` does not match the table's. If their rows are in the same order, "
                "give its `.to_numpy()`."
            )
        target = target.reindex(index)
    if len(target) != len(table):
        raise InputError(f"`target=` has {len(target):,} values, and the table has {len(table):,} rows.")
    values = pd.Series(target).set_axis(table.index)
    name = "target" if values.name is None else str(values.name)
    return table.assign(**{name: values}), name


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write a table as .csv or .tsv (gzipped or not), .xlsx or .parquet.

    Text is written so that a spreadsheet program cannot run it as a formula.

    Parameters
    ----------
    table
        The table. An index that names its rows becomes the first column.
    path
        The file, whose ending chooses the format. For a text format, any record of how the features were
        measured goes in a file beside it.

    Examples
    --------
    >>> write_table(pd.DataFrame({"patient": ["ann"], "volume_ml": [4.2]}), "volumes.csv")
    """
    ending, path = check_table_output(path), Path(path)
    try:
        data, record = _file_contents(_as_frame(table), path.name, ending)
    except UnicodeError as error:
        raise OutputError(
            f"{path.name} cannot hold text that is not UTF-8, such as a file name from an old system: "
            f"{error}. Correct the text, or rename the file."
        ) from error
    if ending.endswith(".gz"):
        data = igzip.compress(data, GZIP_LEVEL, mtime=0)
    with replacing(path) as temporary:
        temporary.write_bytes(data)
        if record:
            with replacing(_sidecar(path)) as beside:
                beside.write_text(record, "ascii")
        else:
            _sidecar(path).unlink(missing_ok=True)


def open_table(path: Path, hints: Hints) -> tuple[Sheet | pd.DataFrame, str | bytes | None]:
    """A file's sheet of cells, or a DataFrame if its format has types, and the record stored with it."""
    if is_bids(path):
        return bids_table(path), None
    name, data = file_name(path), _contents(path)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(name, data, hints)
    if hints.sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheet {hints.sheet!r}. Leave `sheet=` out.")
    if data.startswith(b"PAR1\x15"):
        return _read_parquet(name, data)
    if data.startswith(b"\x93NUMPY"):
        try:
            return _as_frame(np.load(io.BytesIO(data), allow_pickle=False)), None
        except (ValueError, MemoryError) as error:
            raise FileFormatError(f"{name} does not hold a table: {error}") from error
    record = _sidecar(path).read_bytes() if os.access(_sidecar(path), os.R_OK) else None
    return DelimitedSheet(name, data, hints), record


def text_columns(table: pd.DataFrame) -> list[str]:
    """The columns that hold neither numbers, booleans nor times."""
    return [name for name, dtype in table.dtypes.items() if dtype.kind == "O"]


def _read(path: Path, hints: Hints) -> tuple[pd.DataFrame, list[str]]:
    """The table, and a message for each column of numbers that holds a word."""
    source, record = open_table(path, hints)
    if isinstance(source, Sheet):
        sheet = transposed(source) if hints.transpose else source
        table = _with_hints(
            typed_table(sheet, *names_and_body(sheet, hints), hints), replace(hints, transpose=False)
        )
    else:
        table = _with_hints(source, hints)
    numbers, table = table.index, table.reset_index(drop=True)
    remember_path(table, path)
    messages = []
    for name in text_columns(table):
        if (position := find_non_numeric(table, name)) is not None:
            place = None
            if isinstance(source, Sheet) and not hints.transpose:
                place = f"row {numbers[position]} (data row {position + 1})"
            messages.append(non_numeric_message(table, name, position, place))
    return unseal_record(table, record), messages


def _contents(path: Path) -> bytes:
    """The file's bytes, unpacked if it is gzipped."""
    if path.is_dir():
        raise FileFormatError(f"{path} is a folder, where a table is needed.")
    try:
        check_bytes(path.name, path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise FileFormatError(f"Cannot read {path}: {error.strerror or error}.") from error
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        # Seeking measures the contents without keeping them. The size that gzip records wraps at 4 GB.
        check_bytes(path.name, igzip.open(io.BytesIO(data)).seek(MOST_BYTES + 1))
        return igzip.decompress(data)
    except (OSError, EOFError, isal_zlib.error) as error:  # type: ignore[misc]
        raise FileFormatError(f"{path.name} is damaged or cut short: {error}.") from error


def _file_contents(table: pd.DataFrame, name: str, ending: str) -> tuple[bytes, str | None]:
    """The file's bytes, and the table's record if the format cannot hold it."""
    record = seal_record(table)
    if ending == ".xlsx":
        return write_workbook(name, table, record), None
    if ending == ".parquet":
        return _write_parquet(name, table, record), None
    return write_delimited(table, "\t" if ".tsv" in ending else ","), record


def _sidecar(path: Path) -> Path:
    return path.with_name(f"{path.name}.voxlearn.json")


def _read_parquet(name: str, data: bytes) -> tuple[pd.DataFrame, bytes | None]:
    arrow, parquet = require_pyarrow(name)
    try:
        file = parquet.ParquetFile(arrow.BufferReader(data))
        layout = file.metadata
        packed = sum(layout.row_group(index).total_byte_size for index in range(layout.num_row_groups))
        check_bytes(name, max(packed, 8 * layout.num_rows * layout.num_columns))
        table = file.read().to_pandas()
    except (arrow.ArrowException, OSError) as error:
        raise FileFormatError(f"{name} is damaged or cut short: {str(error).splitlines()[0]}") from error
    return _as_frame(with_origin(table)), (file.schema_arrow.metadata or {}).get(_PARQUET_RECORD)


def _write_parquet(name: str, table: pd.DataFrame, record: str | None) -> bytes:
    """The table and `record`, without the origin, which names the user's folders."""
    arrow, parquet = require_pyarrow(name)
    buffer = io.BytesIO()
    try:
        columns = arrow.Table.from_pandas(with_origin(table), preserve_index=False)
        if record:
            columns = columns.replace_schema_metadata({**columns.schema.metadata, _PARQUET_RECORD: record})
        parquet.write_table(columns, buffer)
    except (arrow.ArrowException, OverflowError) as error:
        raise OutputError(f"{name} cannot hold mixed or unusual types: {error}. Write .csv.") from error
    return buffer.getvalue()


def _as_frame(source: Any) -> pd.DataFrame:
    """With text for names, and rows numbered from 0. An index that names the rows becomes a column."""
    table = (source if isinstance(source, pd.DataFrame) else _new_frame(source)).infer_objects()
    if not table.index.identical(pd.RangeIndex(len(table))):
        table = _without_index(table)
    table.columns = [
        " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)
        for name in table.columns.tolist()
    ]
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise InputError(f"The table has several columns called {repeated!r}.")
    if any(_usual_type(dtype) != dtype for dtype in set(table.dtypes.tolist())):
        return table.astype({name: _usual_type(dtype) for name, dtype in table.dtypes.items()})
    return table


def _with_hints(table: pd.DataFrame, hints: Hints) -> pd.DataFrame:
    """Apply to a typed table those options that still mean something for it."""
    if hints.transpose:
        has_names = table.dtypes.iloc[0].kind == "O"
        rows = table.set_index(table.columns[0]) if has_names else table.rename(index=_made_up_name)
        table = _as_frame(rows.T.rename_axis(index=None, columns=None))
    if hints.missing:  # the code 999 may be written 999.0
        codes = pd.to_numeric(pd.Series(hints.missing).str.replace(",", "."), errors="coerce").dropna()
        words = [word for word in hints.missing if not is_number(word)]
        may_be_coded = table.dtypes.ne(bool) & ~table.columns.isin(id_columns(table))
        table = table.mask(table.isin(words) | (table.isin([*hints.missing, *codes]) & may_be_coded))
    # The type is what tells later steps that these are no numbers.
    return table.assign(
        **{name: as_text(table[name]).astype("category") for name in hints.text if name in table}
    )


def _usual_type(dtype: Any) -> Any:
    """Dense for sparse, this machine's byte order, and objects for Arrow's text."""
    if isinstance(dtype, pd.SparseDtype):
        return np.result_type(dtype.subtype, type(dtype.fill_value))
    if isinstance(dtype, np.dtype):
        return dtype.newbyteorder("=")
    return object if dtype.kind == "U" else dtype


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
    levels = table.index.names
    if levels == [None] and table.index.dtype.kind not in "iu":
        if "id" in table.columns and table["id"].tolist() == table.index.tolist():
            return table.reset_index(drop=True)
        levels = ["index" if "id" in table.columns else "id"]
    is_new = any(level is not None and level not in table.columns for level in levels)
    return table.rename_axis(levels).reset_index(drop=not is_new, allow_duplicates=True)
