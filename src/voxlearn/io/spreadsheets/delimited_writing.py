"""Writing CSV and TSV in which no cell can become a formula in a spreadsheet."""

import codecs

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from voxlearn.io.spreadsheets.cells import TEXT, end_to_end, utf8_of
from voxlearn.runtime.threads import map_blocks

# What a spreadsheet would run, and what would look like that once escaped.
_FORMULA = r"['\s]*[=+\-@]|'*[\t\r]"
_PLAIN_NUMBERS = {np.dtype(name) for name in ("int32", "int64", "float32", "float64")}
_BLOCK_CELLS = 2**16


def write_delimited(table: pd.DataFrame, delimiter: str) -> bytes:
    """The table as UTF-8. Text is quoted throughout if any of it needs quotes."""
    names = _escaped(pa.array(table.columns.tolist(), TEXT))
    columns = [_written(column) for _, column in table.items()]
    text = b"".join(utf8_of(cells) for cells in columns if cells.type == TEXT)
    is_lone = len(columns) == 1  # then a space could be taken for the delimiter
    has_empty_row = all(cells.null_count for cells in columns) and table.isna().all(axis=1).any()
    options = {
        "delimiter": delimiter,
        "quoting_header": _quoting(utf8_of(names), is_lone),
        "quoting_style": _quoting(text, is_lone),
        "null_string": "NA" if has_empty_row else "",  # readers drop a row of empty cells
    }
    rows = pa.table(columns, names.to_pylist())

    def write_block(start: int, stop: int) -> pa.Buffer:
        block = pa.BufferOutputStream()
        pyarrow.csv.write_csv(
            rows[start:stop], block, pyarrow.csv.WriteOptions(include_header=start == 0, **options)
        )
        return block.getvalue()

    parts = map_blocks(write_block, max(len(rows), 1), max(_BLOCK_CELLS // (len(columns) or 1), 256))
    mark = b"" if text.isascii() and utf8_of(names).isascii() else codecs.BOM_UTF8  # Excel needs it
    return b"".join([mark, *parts])


def unescaped(cells: pa.Array) -> pa.Array:
    """Undo our escapes, and the `="007"` by which other programs keep Excel from dropping zeros."""
    return pc.replace_substring_regex(cells, f'^\'({_FORMULA})|^="([0-9]+)"$', r"\1\2")


def _escaped(cells: pa.Array) -> pa.Array:
    contents = utf8_of(cells)
    if b"\r" in contents:
        cells = pc.replace_substring_regex(cells, r"\r\n?", "\n")
    if any(sign in contents for sign in b"=+-@\t"):
        cells = pc.replace_substring_regex(cells, f"^({_FORMULA})", r"'\1")
    return cells


def _written(column: pd.Series) -> pa.Array:
    """The column as numbers that Arrow can print, or else as escaped text."""
    if column.dtype in _PLAIN_NUMBERS and (column.dtype.kind == "i" or _has_fractions(column)):
        return pa.array(column)
    text = end_to_end([pa.array(column.astype("str"), TEXT)])
    if column.dtype.kind in "biuf":
        return pc.ascii_upper(text) if column.dtype == bool else text  # R reads `True` as text
    if column.dtype == "str":
        return _escaped(text)
    is_number = column.astype(object).map(pd.api.types.is_number).to_numpy(bool)
    return pc.if_else(is_number, text, _escaped(text))


def _has_fractions(column: pd.Series) -> bool:
    """Arrow prints 2.0 as 2, so that a column of whole floats would come back as integers."""
    values = column.to_numpy()
    return bool((np.floor(values) < values).any())


def _quoting(text: bytes, is_lone: bool) -> str:
    """Arrow's "needed" quotes all text. Unquoted, a semicolon in most rows could pass for the delimiter."""
    has_delimiter = any(sign in text for sign in b'",;|\t\n' + b" " * is_lone)
    return "needed" if has_delimiter or text.startswith((b"#", b"<")) else "none"  # like a comment, or HTML
