"""From text to numbers: missing values, decimal marks, thousands and leading zeros."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.remarks import warn
from voxlearn.tables.formats import Hints
from voxlearn.tables.grid import Cells, Grid, blank_where, bytes_of

_MISSING_ANYWHERE = pa.array(
    ["NA", "N/A", "n/a", "N/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?"]
)
# Among text these may be meant: "-" is a negative test, and "None" a treatment.
_MISSING_NUMBER = r"None|(?i:n[./]?a\.?|[-+]?nan|null|missing|not available|#n/a|#nv|<na>)|\\N|[-–—]+|[.?]"
_GAP = "[ '’\xa0\u2009\u202f]"
_EXPONENT = r"(?:[eE][-+]?[0-9]+)?"


def _spelling(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:(?:{thousands}[0-9]{{3}})+|(?:{_GAP}[0-9]{{3}})+)"
    return rf"[-+−]?(?:(?:[0-9]+|{grouped})(?:{decimal}[0-9]*)?|{decimal}[0-9]+){_EXPONENT}"


_WITH_POINT = _spelling(r"\.", ",") + "|[-+]?(?i:inf|infinity)"
_WITH_COMMA = _spelling(",", r"\.") + "|[-+]?(?i:inf|infinity)"
_NUMBER = re.compile(f"(?:{_WITH_POINT}|{_WITH_COMMA})(?: ?%)?")
_MISSING = re.compile(_MISSING_NUMBER)
_SHORTENED = r"[1-9](?:[.,][0-9]{1,5})?E\+[12][0-9]"
_MEASURED = r"-?0[.,][0-9]+|-?[0-9]+[.,][0-9]{4,}(?:[eE][-+]?[0-9]+)?|-[0-9]+[.,][0-9]+"


def is_number(cell: str | None) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return cell is not None and _NUMBER.fullmatch(cell) is not None


def is_word(cell: str | None) -> bool:
    """Whether a cell is neither a number nor a way of saying that one is missing."""
    return cell is not None and not is_number(cell) and not _MISSING.fullmatch(cell)


def holds_numbers(cells: Sequence[str | None]) -> bool:
    """Whether there are more numbers than words."""
    others = list(filterfalse(is_number, cells))
    return len(cells) - len(others) > sum(map(is_word, others))


class ValueReader:
    """Gives the columns of one grid their types. One column's decimal mark serves the others."""

    def __init__(self, grid: Grid, hints: Hints) -> None:
        self.grid, self.hints = grid, hints
        rows = max(10, 5000 // len(grid.columns))
        sample = pa.chunked_array([cells[:rows] for cells in grid.columns], pa.string()).combine_chunks()
        self._table_marks = _marks(_matches(sample, _WITH_POINT), _matches(sample, _WITH_COMMA))
        self.mark = self._mark_for(".", set())
        """The decimal mark, if the table as a whole settles what `1.234` is."""

    def column(self, name: str, cells: Cells) -> Any:
        """Integers, floats or booleans if every cell allows, else text."""
        cells = self._without_declared(cells)
        values = self.floats(name, cells)
        if values is None:
            return _text_or_booleans(_without_missing(cells))
        if not np.array_equal(values, np.floor(values), equal_nan=True):
            return values
        if _has_leading_zeros(cells):
            return as_text(blank_where(pa.array(np.isnan(values)), cells))
        if (np.abs(values) >= 2**53).any() and _all(_matches(cells, "-?[0-9]+")):
            return _integers_or_text(cells)  # floats would merge neighbouring codes
        written_whole = not _any(pc.match_substring_regex(cells[:100], "[.eE]"))
        return values.astype(np.int64) if written_whole and (np.abs(values) < 2**53).all() else values

    def ids(self, name: str, cells: Cells) -> Any:
        """Ids as they were written: integers only if these print the same."""
        cells = self._without_declared(cells)
        if _any(_matches(cells[:100], _SHORTENED)):
            warn(f"Column {name!r} of {self.grid.name} holds ids that Excel has rounded, like 1.23E+11.")
        if _any(_matches(cells[:100], _MEASURED)) and (values := self.floats(name, cells)) is not None:
            return values  # named like an id, as the texture feature `glcm_Id` is
        if any(map(is_word, cells[:3].to_pylist())):
            return as_text(cells)
        known = _without_missing(cells)
        if _all(_matches(known, r"(?:0|[1-9][0-9]*)\.0")):  # integers that were once in a column with gaps
            known = pc.utf8_slice_codeunits(known, 0, -2)
        return _integers_or_text(known) if _all(_matches(known, "0|[1-9][0-9]*")) else as_text(cells)

    def text(self, cells: Cells) -> pd.Series:
        """Text, whatever it looks like."""
        return as_text(_without_missing(self._without_declared(cells)))

    def floats(self, name: str, cells: Cells) -> NDArray[np.float64] | None:
        """The column as floats, or None if it holds a word."""
        if self.mark == "point" and (values := _cast(cells)) is not None:
            return values
        if any(map(is_word, _narrowed(cells[:3]).to_pylist())):
            return None
        cells = _narrowed(self._without_declared(cells))
        cells = blank_where(_matches(cells, _MISSING_NUMBER), cells)
        if _all(pc.ends_with(cells, "%")):
            values = self._respelled(name, pc.utf8_rtrim(cells, " %"))
            return None if values is None else values / 100
        return self._respelled(name, cells)

    def _respelled(self, name: str, cells: Cells) -> NDArray[np.float64] | None:
        point, comma = _matches(cells, _WITH_POINT), _matches(cells, _WITH_COMMA)
        if pc.all(pc.or_(point, comma), min_count=0).as_py() is False:
            return None
        uses_comma = pc.invert(point)
        for sign in ".,":
            doubtful = pc.and_(pc.and_(point, comma), pc.match_substring(cells, sign))
            if not _any(doubtful):
                continue
            mark = self._mark_for(sign, _marks(point, comma))
            if mark is None:
                raise self._ambiguity(name, cells, pc.index(doubtful, True).as_py())
            if mark == "comma":
                uses_comma = pc.or_(uses_comma, doubtful)
        swapped = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
        plain = pc.if_else(uses_comma, swapped, pc.replace_substring(cells, ",", ""))
        if (values := _cast(plain)) is not None:
            return values
        return _cast(pc.replace_substring_regex(pc.replace_substring(plain, "−", "-"), _GAP, ""))

    def _mark_for(self, sign: str, column_marks: set[str]) -> str | None:
        """The decimal mark by which to read `1.234` or `1,234`, or None if nothing settles it."""
        delimiter = self.grid.delimiter
        if sign == "." and delimiter is None:  # a workbook's numbers, which have no spelling of their own
            return "point"
        if self.hints.decimal:
            return self.hints.decimal
        marks = column_marks or self._table_marks
        if marks == {"comma"} and sign == "." and delimiter != ";" and not column_marks:
            return None  # the other column's `1,2` may be a list
        if len(marks) == 1:
            return next(iter(marks))
        return "point" if sign == "." and delimiter != ";" else None

    def _ambiguity(self, name: str, cells: Cells, position: int) -> FileFormatError:
        cell = cells[position].as_py()
        return FileFormatError(
            f"{self.grid.name}, row {self.grid.numbers[position]}, column {name!r}: {cell} could be "
            f"{cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}. "
            "Name the decimal mark with --decimal point or --decimal comma."
        )

    def _without_declared(self, cells: Cells) -> Cells:
        words = self.hints.missing
        return blank_where(pc.is_in(cells, pa.array(words)), cells) if words else cells


def as_text(cells: Cells) -> pd.Series:
    """The cells as pandas text, with accents in one piece as everywhere but on a Mac."""
    text = pd.Series(pd.array(cells, dtype="str"))
    return text if _is_ascii(cells) else text.str.normalize("NFC")


def _has_leading_zeros(cells: Cells) -> bool:
    starts = pc.starts_with(cells, "0")
    return _any(starts) and _any(_matches(cells.filter(starts), "0[0-9]+"))


def _without_missing(cells: Cells) -> Cells:
    return blank_where(pc.is_in(cells, _MISSING_ANYWHERE), cells)


def _text_or_booleans(cells: Cells) -> Any:
    truths = pa.array(["True", "TRUE", "true"])
    either = pa.array([*truths.to_pylist(), "False", "FALSE", "false"])
    if not cells.null_count and _all(pc.is_in(cells[:1], either)) and _all(pc.is_in(cells, either)):
        return np.array(pc.is_in(cells, truths))
    return as_text(cells)


def _integers_or_text(cells: Cells) -> Any:
    try:
        return as_text(cells) if cells.null_count else np.array(cells.cast(pa.int64()))
    except pa.ArrowInvalid:  # past 64 bits
        return as_text(cells)


def _cast(cells: Cells) -> NDArray[np.float64] | None:
    try:
        cells[:100].cast(pa.float64())  # a cast runs to the end even when it fails, and slowly
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _narrowed(cells: Cells) -> Cells:
    """With full-width digits as ordinary ones."""
    if _is_ascii(cells) or not _any(pc.match_substring_regex(cells, "[０-９]")):
        return cells
    return pc.utf8_normalize(cells, "NFKC")


def _marks(point: Cells, comma: Cells) -> set[str]:
    """The decimal marks that some cell cannot do without."""
    needs = {"point": pc.and_not(point, comma), "comma": pc.and_not(comma, point)}
    return {mark for mark, cells in needs.items() if _any(cells)}


def _matches(cells: Cells, pattern: str) -> Cells:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$")


def _is_ascii(cells: Cells) -> bool:
    return bytes_of(cells).max(initial=0) < 128


def _any(flags: Cells) -> bool:
    return bool(pc.any(flags).as_py())


def _all(flags: Cells) -> bool:
    """False if there is nothing but nulls."""
    return bool(pc.all(flags).as_py())
