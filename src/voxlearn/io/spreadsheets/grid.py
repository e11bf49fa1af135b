"""A file's cells before anything is known of names or types.

A `Sheet` offers its first rows as lists of text, from which the layout is worked out. The rows of data are
then read all at once, as a `Grid`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from voxlearn.io.spreadsheets.cells import PADDING, TEXT, Cells, trimmed
from voxlearn.io.spreadsheets.spelling import FRACTION, Decimals, marks_shown
from voxlearn.runtime.errors import FileFormatError, LimitError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import note

Row = list[str | None]
"""Trimmed cells, None where empty."""
Item = TypeVar("Item")

MOST_COLUMNS = 250_000
_HEAD_ROWS, _LONG_HEAD_ROWS = 60, 8


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows of a file, held by column."""

    name: str
    """The file's name, for messages."""
    columns: list[Cells]
    """Trimmed text, or floats where the parser has converted them already. An empty cell is null."""
    numbers: NDArray[np.int64]
    """Each row's number as a spreadsheet shows it."""
    lengths: NDArray[np.int64]
    """How many cells each row has in the file."""

    @classmethod
    def from_columns(cls, name: str, columns: list[Cells], first_number: int) -> Self:
        """From rows that all have one length."""
        numbers = np.arange(first_number, first_number + len(columns[0]))
        return cls(name, columns, numbers, np.broadcast_to(len(columns), len(numbers)))

    @classmethod
    def from_rows(cls, name: str, rows: Sequence[Sequence[str]], first_number: int) -> Self:
        """From rows of any length."""
        lengths = np.array([len(row) for row in rows], dtype=np.int64)
        width = int(lengths.max(initial=0))
        check_size(name, len(rows), width)
        cells = trimmed(pa.array([cell for row in rows for cell in row], TEXT))
        starts = np.cumsum(lengths) - lengths
        columns = [cells.take(pa.array(starts + index, mask=lengths <= index)) for index in range(width)]
        return cls(name, columns, first_number + np.arange(len(rows)), lengths)

    def __len__(self) -> int:
        return len(self.numbers)

    def row(self, position: int) -> Iterator[str | None]:
        """One row's cells as text. They are fetched as needed, since a row may be very long."""
        values = (cells[position].as_py() for cells in self.columns)
        return (None if value is None else str(value) for value in values)

    def select(self, rows: slice | NDArray[np.bool_]) -> Self:
        """Some of the rows."""
        columns = [cells[rows] if isinstance(rows, slice) else cells.filter(rows) for cells in self.columns]
        return replace(self, columns=columns, numbers=self.numbers[rows], lengths=self.lengths[rows])

    def used_columns(self) -> range:
        """The columns between the empty ones at either side."""
        used = [index for index, cells in enumerate(self.columns) if cells.null_count < len(cells)]
        return range(used[0], used[-1] + 1) if used else range(0)

    def without_empty_rows(self) -> Self:
        """The rows that hold anything, or this very grid if all do."""
        if any(cells.null_count == 0 for cells in self.columns):
            return self
        in_use = np.zeros(len(self), dtype=bool)
        for cells in self.columns:
            in_use |= np.asarray(cells.is_valid())
        return self if in_use.all() else self.select(in_use)


class Sheet(ABC):
    """A text file, or one sheet of a workbook.

    Attributes
    ----------
    head
        The first rows that are not empty, each as long as it is in the file.
    numbers
        Their numbers as a spreadsheet shows them.
    margin
        How many columns at the left are empty in the head.
    """

    def __init__(
        self, name: str, rows: Iterable[tuple[int, Iterable[str]]], delimiter: str | None, decimal: str | None
    ) -> None:
        stripped = ((number, [cell.strip(PADDING) or None for cell in row]) for number, row in rows)
        head = take_head((pair for pair in stripped if any(pair[1])), lambda pair: filled(pair[1]) > 20)
        if not head:
            raise FileFormatError(f"{name} is empty.")
        self.name, self.delimiter = name, delimiter
        self.numbers, self.head = [number for number, _ in head], [row for _, row in head]
        self.margin = min(row.index(next(filter(None, row))) for row in self.head)
        shown = marks_shown(cell for row in self.head for cell in row[:200])
        self.decimals = Decimals(delimiter, decimal, shown)

    def body(self, start: int, convertible: Iterable[int] = ()) -> Grid:
        """The rows that are not empty, from `head[start]` to the end of the file.

        Of the columns in `convertible`, those with a plain fraction near the top may come back as floats.
        Fractions further down do not count: they may be a last row's means of whole numbers.
        """
        if start == len(self.head):
            raise FileFormatError(f"{self.name} has column names but no rows.")
        top = self.head[start : (start + len(self.head)) // 2] if self.decimals.mark else []
        is_fraction, columns = FRACTION[self.decimals.mark or "."].fullmatch, enumerate(zip_longest(*top))
        fractions = {index for index, cells in columns if any(map(is_fraction, filter(None, cells)))}
        return self._read(self.numbers[start], fractions & set(convertible)).without_empty_rows()

    @abstractmethod
    def _read(self, number: int, fractions: set[int]) -> Grid:
        """All rows from the one with this number on."""

    def padded_head(self) -> list[Row]:
        """The head as a rectangle, without the empty columns at either side."""
        width = max(map(len, self.head))
        rows = [row + [None] * (width - len(row)) for row in self.head]
        right = next(index for index in reversed(range(width)) if any(row[index] for row in rows))
        return [row[self.margin : right + 1] for row in rows]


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


def note_left_out(name: str, numbers: Sequence[int], why: str) -> None:
    """Say that the rows with these numbers are not data."""
    if len(numbers) == 1:
        note(f"Row {numbers[0]} of {name} was left out, {why}.")
    elif numbers:
        note(f"Rows {numbers[0]} to {numbers[-1]} of {name} were left out, {why}.")


def check_size(name: str, height: int, width: int) -> None:
    """Refuse a grid before it is allocated."""
    if width > MOST_COLUMNS:
        raise LimitError(f"{name} has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")
    require_memory(
        32 * height * width,
        purpose=f"{name}, with {height:,} rows and {width:,} columns,",
        instead="Delete any cells far outside the table, or save it as Parquet.",
    )
