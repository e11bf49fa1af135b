"""A short cut for plain text files: pandas parses their numbers several times faster than a `Grid`.

It applies only where the first and last rows leave nothing to decide. Anything unexpected in between sends
the file the long way, which knows how to say what is wrong.
"""

import csv
import io
import os
import warnings
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from voxlearn.runtime.remarks import gather_remarks
from voxlearn.runtime.threads import blocks, map_blocks, thread_count
from voxlearn.tables.contents import check_bytes
from voxlearn.tables.delimiters import find_delimiter
from voxlearn.tables.footers import could_be_footer
from voxlearn.tables.formats import Hints
from voxlearn.tables.frames import text_columns
from voxlearn.tables.grid import Grid, TextRow
from voxlearn.tables.header import find_header, is_units
from voxlearn.tables.ids import is_id_name
from voxlearn.tables.values import ValueReader, is_number, is_word

LEAST_BYTES = 2**13
_SMALL_BYTES = 2**22  # in a larger file, the first rows alone tell whole numbers from codes
_HEAD_ROWS, _LONGEST_LINE = 12, 2**20


def read_bulk(path: Path, hints: Hints) -> tuple[pd.DataFrame, ValueReader] | None:
    """The table with its plain numbers parsed and a reader for its other columns, if the file is suitable."""
    size = path.stat().st_size if os.access(path, os.R_OK) else 0
    if size < LEAST_BYTES or any(getattr(hints, field.name) for field in fields(Hints)):
        return None
    check_bytes(path.name, size)
    try:
        delimiter, head, last = _ends(path, size)
        if delimiter == " " or not _is_plain(head, last):
            return None
        sample = pa.array([cell for row in head[1:] for cell in row[:100]], pa.string())
        reader = ValueReader(Grid(path.name, [sample], np.arange(len(sample)), None, delimiter), hints)
        table = _parse(path, delimiter, head, reader.mark) if reader.mark else None
    except (ValueError, OverflowError, csv.Error):  # pandas' errors and UnicodeError are ValueErrors
        return None
    if table is None or not _is_regular(table, path, delimiter):
        return None
    reader.grid = replace(reader.grid, numbers=np.arange(2, len(table) + 2))
    return table, reader


def _ends(path: Path, size: int) -> tuple[str, list[TextRow], TextRow]:
    """The delimiter, the first rows and the last."""
    with path.open("rb") as file:
        start = b"".join(file.readline(_LONGEST_LINE) for _ in range(_HEAD_ROWS))
        file.seek(max(size - len(start), 0))
        end = file.read().splitlines()[-1]
    text = (start + end).decode("utf-8-sig")
    with gather_remarks(private=True):
        delimiter = find_delimiter(path.name, start)
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    *head, last = [[cell.strip() or None for cell in row] for row in rows]
    return delimiter if ' "' not in text and "\0" not in text else " ", head, last


def _is_plain(head: list[TextRow], last: TextRow) -> bool:
    """Distinct names in the first row, and data from the second to the last."""
    if (
        len(head) < 3
        or set(map(len, head)) != {len(last)}
        or len(last) < 2
        or not all(map(any, [*head, last]))
    ):
        return False
    names = head[0]
    if None in names[1:] or len(set(names)) < len(names) or (names[0] or "").startswith("#"):
        return False
    if is_units(head[1], head[2:]) or could_be_footer(last):
        return False
    return find_header(head, [True] * len(head), None) == (0, True)


def _parse(path: Path, delimiter: str, head: list[TextRow], mark: str) -> pd.DataFrame:
    names = [name or "Unnamed: 0" for name in head[0]]
    columns = zip(names, zip(*head[1:], strict=True), strict=True)
    is_small = path.stat().st_size < _SMALL_BYTES
    zeros_follow = is_small and _has_leading_zero(path, delimiter)
    codes = [name for name, cells in columns if _could_be_codes(name, cells, zeros_follow)]
    with warnings.catch_warnings(), pd.option_context("mode.max_threads", thread_count()):
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        return pd.read_csv(
            path,
            sep=delimiter,
            decimal="." if mark == "point" else ",",
            names=names,
            header=0,
            dtype=dict.fromkeys(codes, "str") or None,
            keep_default_na=False,
            na_values=["", "NA", "NaN", "nan"],
            skip_blank_lines=False,
            compression=None,
            low_memory=not is_small,
        )


def _has_leading_zero(path: Path, delimiter: str) -> bool:
    """Whether any cell starts like `007`. Blocks keep the work within the cache."""
    contents = np.asarray(np.memmap(path, mode="r"))
    for start, stop in blocks(len(contents), 2**16):
        text = contents[start : stop + 2]
        before, first, second = text[:-2], text[1:-1], text[2:]
        starts_cell = (before == ord(delimiter)) | (before <= ord('"'))  # or whitespace
        if (starts_cell & (first == ord("0")) & (second >= ord("0")) & (second <= ord("9"))).any():
            return True
    return False


def _could_be_codes(name: str, cells: tuple[str | None, ...], zeros_follow: bool) -> bool:
    """Digits whose spelling may matter. Codes have one length, so later ones may start with a zero."""
    if is_id_name(name):
        return not any(map(is_word, cells))
    if any(is_number(cell) and not cell.lstrip("+-").isdigit() for cell in filter(None, cells)):
        return False
    digits = [cell for cell in cells if cell and cell.isdigit()]
    lengths = set(map(len, digits))
    has_zeros = zeros_follow or any(cell.startswith("0") and cell != "0" for cell in digits)
    return has_zeros or (len(lengths) == 1 and min(lengths) > 2) or max(lengths, default=0) > 14


def _is_regular(table: pd.DataFrame, path: Path, delimiter: str) -> bool:
    """Pandas pads short and empty rows, and a repeated header turns every column into text."""
    dtypes = set(table.dtypes.tolist())
    if np.dtype(object) in dtypes or not any(dtype.kind in "if" for dtype in dtypes):
        return False
    if any(is_id_name(name) and table[name].hasnans for name in text_columns(table)):
        return False  # someone's initials may be NA
    gaps = table[table.columns[-1]].isna()
    if not gaps.any():
        return True
    contents = np.memmap(path, mode="r")
    counts = map_blocks(
        lambda start, stop: np.count_nonzero(contents[start:stop] == ord(delimiter)), len(contents), 2**18
    )
    return sum(counts) == (len(table) + 1) * (table.shape[1] - 1) and bool(
        table[gaps].notna().any(axis=1).all()
    )
