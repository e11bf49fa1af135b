"""A file's cells as text, before anything is known of names or types."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from voxlearn.runtime.errors import FileFormatError, LimitError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.remarks import note

Cells: TypeAlias = pa.Array | pa.ChunkedArray
TextRow = list[str | None]

MOST_COLUMNS = 250_000
_PADDING = " \t\r\n\0\x1a\xa0\u2009\u200b\u202f\u3000\ufeff"


@dataclass(frozen=True, eq=False)
class Grid:
    """Columns of trimmed text, null where a cell is empty."""

    name: str
    """The file's name, for messages."""
    columns: list[Cells]
    numbers: NDArray[np.int64]
    """Each row's number as a spreadsheet shows it."""
    lengths: NDArray[np.int64] | None = None
    """How many cells each row had, for a text file whose rows differ in that."""
    delimiter: str | None = None
    """None for a workbook."""

    @classmethod
    def from_rows(cls, name: str, rows: Sequence[Sequence[str]], delimiter: str | None = None) -> Self:
        """Pad the rows to one length."""
        lengths = np.array([len(row) for row in rows], dtype=np.int64)
        width = int(lengths.max(initial=0))
        check_size(name, len(rows), width)
        cells = tidy(pa.array([cell for row in rows for cell in row], pa.string()))
        starts = np.cumsum(lengths) - lengths
        columns = [cells.take(pa.array(starts + index, mask=lengths <= index)) for index in range(width)]
        return cls(name, columns, np.arange(1, len(rows) + 1), lengths if delimiter else None, delimiter)

    def __len__(self) -> int:
        return len(self.numbers)

    def rows(self, start: int, stop: int) -> list[TextRow]:
        """A few rows as lists."""
        parts = (column[start:stop].to_pylist() for column in self.columns)
        return [list(row) for row in zip(*parts, strict=True)]

    def select(self, rows: slice | NDArray[np.bool_]) -> Self:
        """Some of the rows."""
        return replace(
            self,
            columns=[
                cells[rows] if isinstance(rows, slice) else cells.filter(rows) for cells in self.columns
            ],
            numbers=self.numbers[rows],
            lengths=None if self.lengths is None else self.lengths[rows],
        )

    def without_blanks(self) -> Self:
        """Leave out the empty rows, and the empty columns at either side."""
        used = [index for index, cells in enumerate(self.columns) if cells.null_count < len(self)]
        if not used:
            raise FileFormatError(f"{self.name} is empty.")
        lengths = None if self.lengths is None else self.lengths - used[0]
        grid = replace(self, columns=self.columns[used[0] : used[-1] + 1], lengths=lengths)
        if any(cells.null_count == 0 for cells in grid.columns):
            return grid
        in_use = np.zeros(len(grid), dtype=bool)
        for cells in grid.columns:
            in_use |= np.asarray(cells.is_valid())
        return grid if in_use.all() else grid.select(in_use)

    def note_left_out(self, rows: range, why: str) -> None:
        """Say that the rows at these positions are not data."""
        if len(rows) == 1:
            note(f"Row {self.numbers[rows[0]]} of {self.name} was left out, {why}.")
        elif rows:
            first, last = self.numbers[[rows[0], rows[-1]]]
            note(f"Rows {first} to {last} of {self.name} were left out, {why}.")

    def transposed(self) -> Self:
        """Rows for columns."""
        height, width = len(self), len(self.columns)
        check_size(self.name, width, height)
        cells = pa.chunked_array(self.columns, pa.string()).combine_chunks()
        columns = [cells.take(np.arange(width) * height + row) for row in range(height)]
        return replace(self, columns=columns, numbers=np.arange(1, width + 1), lengths=None)


def filled(row: TextRow) -> int:
    """How many of a row's cells are not empty."""
    return len(row) - row.count(None)


def tidy(cells: Cells) -> Cells:
    """Trim the cells, and make the empty ones null."""
    contents = bytes_of(cells)
    if contents.min(initial=255) <= ord(" ") or contents.max(initial=0) >= 128:
        cells = pc.utf8_trim(cells, _PADDING)
    if pc.min(pc.binary_length(cells)).as_py() == 0:
        return blank_where(pc.equal(cells, ""), cells)
    return cells


def bytes_of(cells: Cells) -> NDArray[np.uint8]:
    """The UTF-8 behind the cells, and perhaps their neighbours: a quick way to rule a character out."""
    chunks = cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]
    return np.frombuffer(b"".join(chunk.buffers()[2] or b"" for chunk in chunks), np.uint8)


def blank_where(condition: Cells, cells: Cells) -> Cells:
    """The cells, null where `condition` holds."""
    return pc.if_else(condition, pa.scalar(None, cells.type), cells) if pc.any(condition).as_py() else cells


def check_size(name: str, height: int, width: int) -> None:
    """Refuse a grid before it is allocated."""
    if width > MOST_COLUMNS:
        raise LimitError(f"{name} has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")
    require_memory(
        32 * height * width,
        purpose=f"{name}, with {height:,} rows and {width:,} columns,",
        instead="Delete any cells far outside the table, or save it as Parquet.",
    )
