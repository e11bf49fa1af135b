"""Excel and OpenDocument workbooks."""

import datetime
import fnmatch
import io
import math
import re
import zipfile
import zlib
from contextlib import suppress
from typing import Any

import pandas as pd
from python_calamine import CalamineError, MergedCellsNotSupported, SheetTypeEnum, SheetVisibleEnum

from voxlearn.io.spreadsheets.formats import Hints
from voxlearn.io.spreadsheets.sheets import CellSheet, Sheet, check_bytes, check_size
from voxlearn.runtime.errors import FileFormatError, OutputError
from voxlearn.runtime.messages import note

_RECORD_SHEET = "voxlearn record"
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_575, 16_384, 32_767
_CELL_WITH_VALUE = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*+(?<!/)>(?!</c>)')


def read_workbook(name: str, data: bytes, hints: Hints) -> tuple[Sheet, str | None]:
    """The sheet that holds the table, and the record that was stored with it.

    A cell that is merged over several rows, as a patient's id may be, fills them all.
    """
    try:
        if data.startswith(b"PK"):
            _check_archive(name, data)
        file = pd.ExcelFile(io.BytesIO(data), engine="calamine")
        title, sheet = _choose_sheet(name, file, hints.sheet)
        cells = sheet.to_numpy(object, copy=True)
        is_empty = cells == ""
        cells[is_empty] = None
        if is_empty.any():
            with suppress(MergedCellsNotSupported):  # OpenDocument
                merged = file.book.get_sheet_by_name(title, load_merged_cells=True).merged_cell_ranges
                for (top, left), (bottom, right) in merged:
                    if left == right < cells.shape[1] and top < len(cells):
                        cells[top : bottom + 1, left] = cells[top, left]
        record = None
        if _RECORD_SHEET in file.sheet_names:
            record = "".join(map(str, _cells(file, _RECORD_SHEET).to_numpy().ravel()))
    except (CalamineError, OSError, zipfile.BadZipFile, zlib.error) as error:
        raise FileFormatError(
            f"{name} is damaged, locked by a password or not a workbook: {error}."
        ) from error
    return CellSheet(name, cells, None, hints.decimal), record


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
    """Refuse NumPy's archives, and check the sizes: a sheet is one dense block up to its last value."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if any(member.endswith(".npy") for member in archive.namelist()):
            raise FileFormatError(
                f"{name} is a NumPy archive (.npz), not a table. "
                "Save the array that you want with numpy.save, and give that .npy file."
            )
        check_bytes(name, sum(member.file_size for member in archive.infolist()))
        for sheet in fnmatch.filter(archive.namelist(), "xl/worksheets/*.xml"):
            if places := _CELL_WITH_VALUE.findall(archive.read(sheet)):
                last = max({letters.rjust(3, b"@") for letters, _ in places})  # "@" comes before "A"
                width = sum((letter - ord("@")) * 26**place for place, letter in enumerate(reversed(last)))
                check_size(name, int(places[-1][1]), width)


def _choose_sheet(name: str, file: pd.ExcelFile, wanted: str | None) -> tuple[str, pd.DataFrame]:
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    titles = [sheet.name for sheet in file.book.sheets_metadata if (sheet.typ, sheet.visible) == shown]
    if wanted is not None:
        for title in sorted(file.sheet_names, key=lambda title: title != wanted):
            if title.strip().casefold() == wanted.strip().casefold():
                return title, _cells(file, title)
        raise FileFormatError(f"{name} has no sheet {wanted!r}. It has {', '.join(titles)}.")
    sheets = {title: cells for title in titles if not (cells := _cells(file, title)).empty}
    if not sheets:
        raise FileFormatError(f"{name} is empty.")
    if len(sheets) == 1:
        return sheets.popitem()
    tables = [title for title, cells in sheets.items() if _is_table(cells != "")]
    if len(tables) != 1:
        raise FileFormatError(
            f"{name} has several sheets: {', '.join(sheets)}. Choose one with `sheet=`. "
            "If two workbooks are joined, `join_sheet=` chooses in the second."
        )
    note(f"Of the sheets in {name}, only {tables[0]!r} holds a table, so that was read.")
    return tables[0], sheets[tables[0]]


def _is_table(is_filled: pd.DataFrame) -> bool:
    """A sheet of notes has one row or one column."""
    return is_filled.any(axis=0).sum() > 1 and is_filled.any(axis=1).sum() > 1


def _cells(file: pd.ExcelFile, title: str) -> pd.DataFrame:
    """A sheet from A1 on, with "" for an empty cell."""
    return pd.read_excel(file, title, header=None, dtype=object, na_filter=False)
