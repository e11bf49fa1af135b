"""Excel and OpenDocument workbooks."""

import datetime
import fnmatch
import io
import math
import re
import zipfile
import zlib
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from voxlearn.io.spreadsheets.cells import TEXT, trimmed
from voxlearn.io.spreadsheets.contents import check_bytes
from voxlearn.io.spreadsheets.formats import Hints
from voxlearn.io.spreadsheets.grid import Grid, Sheet, check_size
from voxlearn.runtime.errors import FileFormatError, OutputError
from voxlearn.runtime.messages import note

_OPEN_DOCUMENT = b"vnd.oasis.opendocument"  # the one kind whose merged cells calamine cannot list
_RECORD_SHEET = "voxlearn record"
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_575, 16_384, 32_767
_LAST_CELL = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')


class WorkbookSheet(Sheet):
    """One sheet's cells. One merged over several rows, as a patient's id may be, fills them all."""

    def __init__(self, name: str, sheet: CalamineSheet, hints: Hints) -> None:
        self._rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
        for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
            for row in self._rows[top + 1 : bottom + 1]:
                if left == right < len(row):
                    row[left] = self._rows[top][left]
        super().__init__(name, enumerate((map(_text, row) for row in self._rows), 1), None, hints.decimal)

    def _read(self, number: int, fractions: set[int]) -> Grid:
        columns = []
        for index, cells in enumerate(zip(*self._rows[number - 1 :], strict=True)):
            if index in fractions and set(map(type, cells)) <= {float, type(None)}:
                columns.append(pa.array(cells, pa.float64()))
            else:
                columns.append(trimmed(pa.array(list(map(_text, cells)), TEXT)))
        return Grid.from_columns(self.name, columns, number)


def read_workbook(name: str, data: bytes, hints: Hints) -> tuple[Sheet, str | None]:
    """The sheet that holds the table, and the record that was stored with it."""
    try:
        if data.startswith(b"PK"):
            _check_archive(name, data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        chosen = _choose_sheet(name, book, hints.sheet, merged=_OPEN_DOCUMENT not in data[:100])
        sheet = WorkbookSheet(name, chosen, hints)
        if _RECORD_SHEET not in book.sheet_names:
            return sheet, None
        record = book.get_sheet_by_name(_RECORD_SHEET, load_merged_cells=False)
        return sheet, "".join(str(row[0]) for row in record.to_python())
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise FileFormatError(
            f"{name} is damaged, locked by a password or not a workbook: {error}."
        ) from error


def write_workbook(name: str, table: pd.DataFrame, record: str | None) -> bytes:
    """The table as .xlsx, its text in text cells, and `record` on a hidden sheet."""
    import xlsxwriter

    if len(table) > _MOST_ROWS or table.shape[1] > _MOST_COLUMNS:
        raise OutputError(
            f"{name} cannot hold {len(table):,} rows of {table.shape[1]:,} columns: a sheet ends at "
            f"{_MOST_ROWS:,} and {_MOST_COLUMNS:,}. Write .csv or .parquet."
        )
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        book.set_properties({"created": datetime.datetime(2000, 1, 1)})  # the same table gives the same bytes
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        sheet.freeze_panes(1, 0)
        for column, (title, cells) in enumerate(table.items()):
            sheet.write_string(0, column, title, bold)
            sheet.set_column(column, column, min(max(len(title) + 2, 12), 40))
            for row, cell in enumerate(cells.astype(object).where(cells.notna(), None), 1):
                if _write_cell(sheet, row, column, cell):
                    raise OutputError(f"{name} cannot hold the long text in column {title!r}. Write .csv.")
        if record:
            hidden = book.add_worksheet(_RECORD_SHEET)
            hidden.very_hidden()
            for row, start in enumerate(range(0, len(record), _LONGEST_TEXT)):
                hidden.write_string(row, 0, record[start : start + _LONGEST_TEXT])
    return buffer.getvalue()


def _write_cell(sheet: Any, row: int, column: int, cell: Any) -> int:
    """Returns XlsxWriter's status. Whole numbers past 15 digits are text, since Excel would round them."""
    if cell is None:
        return 0
    if pd.api.types.is_bool(cell):
        return sheet.write_boolean(row, column, cell)
    if pd.api.types.is_float(cell) and math.isfinite(cell):
        return sheet.write_number(row, column, cell)
    if pd.api.types.is_integer(cell) and abs(cell) < 1e15:
        return sheet.write_number(row, column, cell)
    return sheet.write_string(row, column, str(cell))


def _check_archive(name: str, data: bytes) -> None:
    """Refuse NumPy's archives, and check the declared sizes: a sheet is allocated as one dense block."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if any(member.endswith(".npy") for member in archive.namelist()):
            raise FileFormatError(
                f"{name} is a NumPy archive (.npz), not a table. "
                "Save the array that you want with numpy.save, and give that .npy file."
            )
        check_bytes(name, sum(member.file_size for member in archive.infolist()))
        for sheet in fnmatch.filter(archive.namelist(), "xl/worksheets/*"):
            if last := _LAST_CELL.search(archive.open(sheet).read(4096)):
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last[1])))
                check_size(name, int(last[2]), width)


def _choose_sheet(name: str, book: CalamineWorkbook, wanted: str | None, *, merged: bool) -> CalamineSheet:
    load = partial(book.get_sheet_by_name, load_merged_cells=merged)
    names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if wanted is not None:
        for title in sorted(book.sheet_names, key=lambda title: title != wanted):
            if title.strip().casefold() == wanted.strip().casefold():
                return load(title)
        raise FileFormatError(f"{name} has no sheet {wanted!r}. It has {', '.join(names)}.")
    sheets = [sheet for sheet in map(load, names) if sheet.start is not None]
    if not sheets:
        raise FileFormatError(f"{name} is empty.")
    tables = [sheet for sheet in sheets if sheet.width > 1 and sheet.height > 1]
    if len(tables) == 1 < len(sheets):  # the others hold notes
        note(f"Of the sheets in {name}, only {tables[0].name!r} holds a table, so that was read.")
        return tables[0]
    if len(sheets) > 1:
        raise FileFormatError(
            f"{name} has several sheets: {', '.join(sheet.name for sheet in sheets)}. Choose one with "
            "--sheet. If two workbooks are joined, --join-sheet chooses in the second."
        )
    return sheets[0]


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    return "" if cell is None else str(cell)
