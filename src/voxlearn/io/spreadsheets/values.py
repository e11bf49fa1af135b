"""Giving each column of a grid its type: integers, floats, booleans or text."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voxlearn.io.spreadsheets.cells import (
    TEXT,
    Cells,
    all_of,
    end_to_end,
    map_together,
    matches,
    null_where,
    utf8_of,
)
from voxlearn.io.spreadsheets.delimited_writing import unescaped
from voxlearn.io.spreadsheets.formats import Hints
from voxlearn.io.spreadsheets.grid import Grid
from voxlearn.io.spreadsheets.numerals import NumberReader, has_leading_zeros, plain_floats, plain_integers
from voxlearn.io.spreadsheets.spelling import FRACTION, MISSING, Decimals, is_word
from voxlearn.runtime.messages import warn
from voxlearn.tables.categories import unified
from voxlearn.tables.ids import is_id_name

_MISSING = pa.array(MISSING, TEXT)
_BOOLEANS = {"True", "TRUE", "true", "False", "FALSE", "false"}
_ROUNDED_BY_EXCEL = re.compile(r"[1-9](?:[.,][0-9]{1,5})?E\+[12][0-9]")
_MEASURED = re.compile(r"-?0[.,][0-9]+|-?[0-9]+[.,][0-9]{4,}(?:[eE][-+]?[0-9]+)?|-[0-9]+[.,][0-9]+")
_CASE_LIST_COLUMNS = ("image", "mask", "roi", "series")  # names of files and their parts must stay exact


def typed_columns(names: list[str], body: Grid, decimals: Decimals, hints: Hints) -> list[Cells]:
    """Each of the body's columns in the type that its name and all its cells allow."""
    body = without_declared_missing(body, hints.missing)
    columns = _with_plain_numbers(names, body, decimals.mark, hints)
    reader = NumberReader(body, decimals)
    for index, name in enumerate(names):
        if columns[index].type == TEXT:
            columns[index] = _typed(name, end_to_end([columns[index]]), reader, hints)
    return columns


def without_declared_missing(body: Grid, missing: tuple[str, ...]) -> Grid:
    """The grid with null for the user's own spellings of a missing value."""
    if not missing:
        return body
    blanked = map_together(partial(_without_missing, words=pa.array(missing, TEXT)), body.columns)
    return replace(body, columns=blanked)


def plain_text(cells: pa.Array, *, is_escaped: bool) -> pa.Array:
    """Text with each accent in one piece, as everywhere but on a Mac, and without a text file's escapes."""
    contents = utf8_of(cells)
    if not contents.isascii():
        cells = pc.utf8_normalize(cells, "NFC")
    return unescaped(cells) if is_escaped and (b"'" in contents or b"=" in contents) else cells


def _with_plain_numbers(names: list[str], body: Grid, mark: str | None, hints: Hints) -> list[Cells]:
    """Convert the columns that are throughout what their first cell is: a plain integer or fraction."""
    first_cells = {
        index: cells[0].as_py() or ""
        for index, (name, cells) in enumerate(zip(names, body.columns, strict=True))
        if cells.type == TEXT and name not in hints.text and not is_id_name(name)
    }
    integers = [index for index, cell in first_cells.items() if cell.removeprefix("-").isdigit()]
    fractions = [index for index, cell in first_cells.items() if FRACTION[mark or "."].fullmatch(cell)]
    columns = map_together(plain_integers, body.columns, integers)
    return map_together(partial(plain_floats, mark=mark), columns, fractions)


def _typed(name: str, cells: pa.Array, reader: NumberReader, hints: Hints) -> pa.Array:
    is_declared, is_id = name in hints.text, is_id_name(name)
    values = _without_missing(cells) if is_declared else (_ids if is_id else _values)(name, cells, reader)
    if values.type != TEXT:
        return values
    values = plain_text(values, is_escaped=reader.decimals.delimiter is not None)
    is_exact = is_declared or is_id or name.lower() in _CASE_LIST_COLUMNS
    return values if is_exact else unified(reader.grid.name, name, values)


def _values(name: str, cells: pa.Array, reader: NumberReader) -> pa.Array:
    """Numbers if every cell allows and none is a code like `007`, else booleans or text."""
    values = reader.floats(name, cells)
    if values is None:
        return _booleans_or_text(_without_missing(cells))
    if not np.array_equal(values, np.floor(values), equal_nan=True):
        return pa.array(values)
    known = null_where(pa.array(np.isnan(values)), cells)
    if has_leading_zeros(known):
        return known
    if (np.abs(values) >= 2**53).any():  # as floats, neighbouring codes would merge
        return (plain_integers(known) or known) if all_of(matches(known, "-?[0-9]+")) else pa.array(values)
    is_float = known.null_count or re.search(b"[.eE]", utf8_of(cells[:100]))
    return pa.array(values if is_float else values.astype(np.int64))


def _ids(name: str, cells: pa.Array, reader: NumberReader) -> pa.Array:
    """Ids as they were written: integers only if these print the same and none is missing."""
    first = cells[:100].drop_null().to_pylist()
    if any(map(_ROUNDED_BY_EXCEL.fullmatch, first)):
        warn(f"Column {name!r} of {reader.grid.name} holds ids that Excel has rounded, like 1.23E+11.")
    if any(map(is_word, first[:3])):
        return cells
    if any(map(_MEASURED.fullmatch, first)) and (values := reader.floats(name, cells)) is not None:
        return pa.array(values)  # only named like an id, as the texture feature `glcm_Id` is
    known = _without_missing(cells)
    if b"." in utf8_of(known) and all_of(matches(known, r"(?:0|[1-9][0-9]*)\.0")):
        known = pc.utf8_slice_codeunits(known, 0, -2)  # integers that were once in a column with gaps
    if not all_of(pc.ascii_is_decimal(known)) or has_leading_zeros(known):
        return cells
    return known if known.null_count else plain_integers(known) or known


def _without_missing(cells: pa.Array, words: pa.Array = _MISSING) -> pa.Array:
    return null_where(pc.is_in(cells, words), cells)


def _booleans_or_text(cells: pa.Array) -> pa.Array:
    if cells[0].as_py() in _BOOLEANS and _BOOLEANS.issuperset(cells.unique().to_pylist()):
        return cells.cast(pa.bool_())
    return cells
