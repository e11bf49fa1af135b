"""Reading and writing tables. A file's format is told from its first bytes, an output's from its name."""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from isal import igzip

from voxlearn.io.spreadsheets.contents import read_contents, to_utf8
from voxlearn.io.spreadsheets.delimited import DelimitedSheet
from voxlearn.io.spreadsheets.delimited_writing import write_delimited
from voxlearn.io.spreadsheets.formats import Hints, TableLike, check_table_output
from voxlearn.io.spreadsheets.frames import as_frame, table_of_sheet, text_columns, with_hints
from voxlearn.io.spreadsheets.grid import Sheet
from voxlearn.io.spreadsheets.workbooks import read_workbook, write_workbook
from voxlearn.runtime.errors import FileFormatError, InputError, OutputError
from voxlearn.runtime.messages import warn
from voxlearn.runtime.outputs import GZIP_LEVEL, PathLike, replacing
from voxlearn.tables.non_numeric import find_stray, refuse_stray, stray_message
from voxlearn.tables.origin import remember_path
from voxlearn.tables.record import seal_record, unseal_record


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
    for name in text_columns(table):
        refuse_stray(table, name)
    return table


def as_table(source: TableLike, hints: Hints | None = None) -> pd.DataFrame:
    """A path, DataFrame or array as a DataFrame with text names for its columns and rows numbered from 0.

    A stray word is only a warning here, since its column may not be needed. `columns` refuses it on use.
    """
    hints = hints or Hints()
    if not isinstance(source, str | os.PathLike):
        return with_hints(as_frame(source), hints)
    table = _read(Path(source), hints)
    for name in text_columns(table):
        if (position := find_stray(table, name)) is not None:
            warn(stray_message(table, name, position))
    return table


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write .csv, .tsv (gzipped or not), .xlsx or .parquet. No text in it can become a formula.

    An index that names the rows becomes the first column. A text file's record goes in a file beside it.
    """
    ending, path = check_table_output(path), Path(path)
    try:
        data, record = _file_contents(as_frame(table), path.name, ending)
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
    name, data = path.name, read_contents(path)
    signature = bytes(data[:8])
    if signature.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return read_workbook(name, bytes(data), hints)
    if hints.sheet is not None:
        raise InputError(f"{name} is not a workbook, so it has no sheet {hints.sheet!r}. Leave --sheet out.")
    if signature.startswith(b"PAR1\x15"):
        from voxlearn.io.spreadsheets.parquet import read_parquet

        table, stored = read_parquet(name, data)
        return as_frame(table), stored
    if signature.startswith(b"\x93NUMPY"):
        try:
            return as_frame(np.load(io.BytesIO(data), allow_pickle=False)), None
        except (ValueError, MemoryError) as error:
            raise FileFormatError(f"{name} does not hold a table: {error}") from error
    record = _sidecar(path).read_bytes() if os.access(_sidecar(path), os.R_OK) else None
    return DelimitedSheet(name, to_utf8(name, data, hints.encoding), hints), record


def _file_contents(table: pd.DataFrame, name: str, ending: str) -> tuple[bytes, str | None]:
    """The file's bytes, and the table's record if the format cannot hold it."""
    record = seal_record(table)
    if ending == ".xlsx":
        return write_workbook(name, table, record), None
    if ending == ".parquet":
        from voxlearn.io.spreadsheets.parquet import write_parquet

        return write_parquet(name, table, record), None
    return write_delimited(table, "\t" if ".tsv" in ending else ","), record


def _read(path: Path, hints: Hints) -> pd.DataFrame:
    source, record = open_table(path, hints)
    table = table_of_sheet(source, hints) if isinstance(source, Sheet) else with_hints(source, hints)
    remember_path(table, path)
    return unseal_record(table, record)


def _as_words(words: Sequence[str]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(map(str, words))


def _sidecar(path: Path) -> Path:
    return path.with_name(f"{path.name}.voxlearn.json")
