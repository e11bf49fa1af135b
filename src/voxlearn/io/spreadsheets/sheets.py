"""A file's cells before anything is known of names or types.

A `Sheet` offers its first rows as lists of text, from which the layout is worked out. The rows of data are
then read all at once, as a DataFrame whose index holds the rows' numbers as a spreadsheet shows them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.runtime.errors import FileFormatError, LimitError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import note
from voxlearn.tables.spelling import FRACTION, Decimals, marks_shown

Row = list[str | None]
"""Trimmed cells, None where empty."""
Item = TypeVar("Item")

MOST_BYTES, MOST_COLUMNS = 2_000_000_000, 250_000
MOST_FOOTER_ROWS = 8
_HEAD_ROWS, _LONG_HEAD_ROWS = 60, 8
_PADDING = " \t\r\n\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"


class Sheet(ABC):
    """A text file, or one sheet of a workbook.

    Attributes
    ----------
    head, numbers
        The first rows that are not empty, each as long as it is in the file, and their numbers.
    lengths
        How many cells each row has in the file, by its number.
    margin
        How many columns at the left are empty in the head.
    delimiter
        None for a workbook.
    """

    lengths: NDArray[np.intp]

    def __init__(
        self, name: str, rows: Iterable[Iterable[str]], delimiter: str | None, decimal: str | None
    ) -> None:
        trimmed = enumerate((list(map(trimmed_cell, row)) for row in rows), 1)
        head = take_head((pair for pair in trimmed if any(pair[1])), lambda pair: filled(pair[1]) > 20)
        if not head:
            raise FileFormatError(f"{name} is empty.")
        self.name, self.delimiter = name, delimiter
        self.numbers, self.head = [number for number, _ in head], [row for _, row in head]
        self.margin = min(row.index(next(filter(None, row))) for row in self.head)
        shown = marks_shown(cell for row in self.head for cell in row[:200])
        self.decimals = Decimals(delimiter, decimal, shown)

    def body(self, start: int, convertible: Iterable[int] = ()) -> pd.DataFrame:
        """The rows that are not empty, from `head[start]` to the end of the file, as trimmed text or None.

        Of the columns in `convertible`, those with a plain fraction near the top may come back as floats.
        Fractions further down do not count: they may be a last row's means of whole numbers. Those that
        start with whole numbers may come back as numbers too.
        """
        if start == len(self.head):
            raise FileFormatError(f"{self.name} has column names but no rows.")
        fractions, wholes, wanted = set(), set(), set(convertible)
        mark = self.decimals.mark
        for index, column in enumerate(zip_longest(*self.head[start : (start + len(self.head)) // 2])):
            top = list(filter(None, column))
            if mark and any(map(FRACTION[mark].fullmatch, top)):
                fractions.add(index)
            elif mark and top and all(cell.removeprefix("-").isdecimal() for cell in top):
                wholes.add(index)
        first = self.numbers[start]
        cells = self._read(first, fractions & wanted, wholes & wanted)
        body = cells.set_axis(cells.index + first)
        if body.iloc[:, 0].hasnans:
            return body.dropna(how="all")
        return body

    def padded_head(self) -> list[Row]:
        """The head as a rectangle, without the empty columns at either side."""
        width = max(map(len, self.head))
        rows = [row + [None] * (width - len(row)) for row in self.head]
        right = next(index for index in reversed(range(width)) if any(row[index] for row in rows))
        return [row[self.margin : right + 1] for row in rows]

    @abstractmethod
    def _read(self, first: int, fractions: set[int], wholes: set[int]) -> pd.DataFrame:
        """The trimmed rows from number `first` on. Only `fractions` and `wholes` may be numbers."""


class CellSheet(Sheet):
    """Cells that are in memory, as an array of objects: a workbook's, or those of a transposed file."""

    def __init__(self, name: str, cells: NDArray[Any], delimiter: str | None, decimal: str | None) -> None:
        self._cells, self.lengths = cells, np.full(len(cells) + 1, cells.shape[1])
        super().__init__(name, (map(_cell_text, row) for row in cells), delimiter, decimal)

    def _read(self, first: int, fractions: set[int], wholes: set[int]) -> pd.DataFrame:
        columns = {}
        for index, cells in enumerate(self._cells[first - 1 :].T):
            if index in fractions and set(map(type, cells)) <= {float, int, type(None)}:
                columns[index] = cells.astype(np.float64)
            else:
                columns[index] = pd.Series([trimmed_cell(_cell_text(cell)) for cell in cells], dtype=object)
        return pd.DataFrame(columns)


def take_head(rows: Iterable[Item], is_long: Callable[[Item], bool]) -> list[Item]:
    """Enough rows to get past any titles, which are short: a few long ones show the data well enough."""
    head, long_rows = [], 0
    for row in rows:
        head.append(row)
        long_rows += is_long(row)
        if len(head) == _HEAD_ROWS or long_rows == _LONG_HEAD_ROWS:
            break
    return head


def filled(row: Row) -> int:
    """How many of a row's cells are not empty."""
    return len(row) - row.count(None)


def holds_text(body: pd.DataFrame) -> NDArray[np.bool_]:
    """Which columns are still to be parsed."""
    return np.array([dtype.kind not in "fi" for dtype in body.dtypes.tolist()], bool)


def used_columns(body: pd.DataFrame) -> range:
    """The columns between the empty ones at either side."""
    used = np.flatnonzero(body.notna().any())
    return range(used[0], used[-1] + 1) if used.size else range(0)


def note_left_out(name: str, numbers: Sequence[int], why: str) -> None:
    """Say that the rows with these numbers are not data."""
    if len(numbers) == 1:
        note(f"Row {numbers[0]} of {name} was left out, {why}.")
    elif numbers:
        note(f"Rows {numbers[0]} to {numbers[-1]} of {name} were left out, {why}.")


def check_bytes(name: str, size: int) -> None:
    """Refuse contents that are past the limit or would not fit in memory once parsed."""
    if size > MOST_BYTES:
        raise LimitError(f"{name} holds more than {MOST_BYTES / 1e9:g} GB, the limit for a table. Split it.")
    require_memory(6 * size, purpose=f"Reading {name}", instead="Split it, or leave out some columns.")


def check_size(name: str, height: int, width: int) -> None:
    """Refuse a grid of cells before it is allocated."""
    if width > MOST_COLUMNS:
        raise LimitError(f"{name} has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")
    require_memory(
        32 * height * width,
        purpose=f"{name}, with {height:,} rows and {width:,} columns,",
        instead="Delete any cells far outside the table, or save it as Parquet.",
    )


def trimmed_cell(cell: str) -> str | None:
    """The cell without padding, or None if that is all it holds."""
    return cell.strip(_PADDING) or None


def _cell_text(cell: object) -> str:
    if cell is None:
        return ""
    return cell if isinstance(cell, str) else str(cell).removesuffix(" 00:00:00")  # pandas gives dates a time
