"""From columns of text to numbers, in any spelling: decimal commas, thousands and percentages."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from voxlearn.io.spreadsheets.cells import (
    TEXT,
    Cells,
    all_of,
    any_of,
    end_to_end,
    matches,
    null_where,
    utf8_of,
)
from voxlearn.io.spreadsheets.grid import Grid
from voxlearn.io.spreadsheets.spelling import (
    MISSING_NUMBER,
    THOUSANDS_GAP,
    WITH_COMMA,
    WITH_POINT,
    Decimals,
    is_word,
    marks_shown,
)
from voxlearn.runtime.errors import FileFormatError


class NumberReader:
    """Reads a grid's columns as floats. The decimal mark that one column shows serves the others."""

    def __init__(self, grid: Grid, decimals: Decimals) -> None:
        self.grid, self.decimals = grid, decimals

    def floats(self, name: str, cells: Cells) -> NDArray[np.float64] | None:
        """A column as floats, NaN where missing, or None if it holds a word."""
        if cells.type != TEXT:
            return np.asarray(cells)
        cells = end_to_end([cells])
        if not utf8_of(cells).isascii() and any_of(pc.match_substring_regex(cells, "[０-９]")):
            cells = pc.utf8_normalize(cells, "NFKC")
        if any(map(is_word, cells[:3].to_pylist())):
            return None
        if (values := plain_floats(cells, self.decimals.mark)) is not None:
            return np.asarray(values)
        cells = null_where(matches(cells, MISSING_NUMBER), cells)
        is_percent = all_of(pc.ends_with(cells, "%"))
        values = self._respelled(name, pc.utf8_rtrim(cells, " %") if is_percent else cells)
        return None if values is None else np.asarray(values) / (100 if is_percent else 1)

    def _respelled(self, name: str, cells: pa.Array) -> pa.Array | None:
        """Floats from cells that may mix decimal marks and have separators of thousands."""
        fits_point, fits_comma = matches(cells, WITH_POINT), matches(cells, WITH_COMMA)
        if any_of(pc.invert(pc.or_(fits_point, fits_comma))):
            return None
        uses_comma = pc.invert(fits_point)
        for sign in ".,":
            doubtful = pc.and_(pc.and_(fits_point, fits_comma), pc.match_substring(cells, sign))
            if any_of(doubtful) and self._mark_for(name, cells, sign, doubtful) == ",":
                uses_comma = pc.or_(uses_comma, doubtful)
        swapped = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
        plain = pc.if_else(uses_comma, swapped, pc.replace_substring(cells, ",", ""))
        plain = pc.replace_substring_regex(pc.replace_substring(plain, "−", "-"), THOUSANDS_GAP, "")
        return _cast(plain, pa.float64())

    def _mark_for(self, name: str, cells: pa.Array, sign: str, doubtful: pa.Array) -> str:
        """The decimal mark for the `doubtful` cells, which are numbers whichever mark is meant."""
        shown = marks_shown(cells.to_pylist())
        if mark := self.decimals.mark_for(sign, shown) or self._later_decimals.mark_for(sign, shown):
            return mark
        position = pc.index(doubtful, True).as_py()
        cell = cells[position].as_py()
        raise FileFormatError(
            f"{self.grid.name}, row {self.grid.numbers[position]}, column {name!r}: {cell} could be "
            f"{cell.replace(',', '.')} or {cell.replace(sign, '')}. "
            "Name the decimal mark with --decimal point or --decimal comma."
        )

    @cached_property
    def _later_decimals(self) -> Decimals:
        """With the marks that rows below the head show."""
        rows = 50_000 // len(self.grid.columns) + 1
        text = end_to_end([cells[:rows] for cells in self.grid.columns if cells.type == TEXT])
        return replace(self.decimals, shown=self.decimals.shown or marks_shown(text.to_pylist()))


def plain_floats(cells: pa.Array, mark: str | None) -> pa.Array | None:
    """The cells as floats, if all are written as programs write them."""
    if mark == "," and b"." not in utf8_of(cells):
        return _cast(pc.replace_substring(cells, ",", "."), pa.float64())
    return _cast(cells, pa.float64()) if mark == "." else None


def plain_integers(cells: pa.Array) -> pa.Array | None:
    """The cells as integers, if these print the same and lose nothing where gaps turn them into floats."""
    if utf8_of(cells).translate(None, b"-0123456789") or has_leading_zeros(cells):
        return None
    if cells.null_count and (pc.max(pc.binary_length(cells)).as_py() or 0) > 15:
        return None
    return _cast(cells, pa.int64())


def has_leading_zeros(cells: pa.Array) -> bool:
    """Whether any cell is digits that start like `007`."""
    suspects = pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))
    return any_of(suspects) and any_of(pc.ascii_is_decimal(cells.filter(suspects)))


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        cells[:100].cast(kind)  # a cast runs to the end even when it fails, and slowly
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None
