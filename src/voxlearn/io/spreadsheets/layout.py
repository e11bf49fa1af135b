"""Finding the names and the data among titles, units, totals and footnotes.

Whatever is left out is named in a note, and a row that does not fit the names is an error.
"""

import re
from collections import Counter
from dataclasses import replace
from itertools import chain, pairwise, repeat, takewhile, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voxlearn.io.spreadsheets.cells import TEXT, end_to_end, split_evenly
from voxlearn.io.spreadsheets.footers import without_footnotes, without_totals
from voxlearn.io.spreadsheets.formats import Hints
from voxlearn.io.spreadsheets.grid import Grid, Row, Sheet, check_size, filled, note_left_out
from voxlearn.io.spreadsheets.header import find_header, is_title, is_units, without_last_titles
from voxlearn.io.spreadsheets.spelling import holds_numbers, is_word
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.messages import note
from voxlearn.tables.ids import is_id_name

_ABOVE_FEATURE_NAMES = re.compile(r"(?i)(feature|variable|gene|measure|parameter)s?[ _]?(name)?")


class TransposedSheet(Sheet):
    """Another sheet's columns as rows, without its titles and footnotes."""

    def __init__(self, sheet: Sheet) -> None:
        start = len(list(takewhile(is_title, sheet.padded_head()[:-1])))
        note_left_out(sheet.name, sheet.numbers[:start], "above the table")
        top, below = sheet.head[start], without_footnotes(sheet.body(start)).select(slice(1, None))
        if _has_row_names(below, len(top), sheet.delimiter):
            top = ["id", *top]
        top, below = _lined_up(top, below, sheet.delimiter)
        if _ABOVE_FEATURE_NAMES.fullmatch(top[0] or ""):
            top[0] = "id"
        check_size(sheet.name, len(top), len(below) + 1)
        pairs = zip(top, below.columns, strict=True)
        self._rows = [end_to_end([pa.array([first], TEXT), cells]) for first, cells in pairs]
        text = (cells.fill_null("").to_pylist() for cells in self._rows)
        super().__init__(sheet.name, enumerate(text, 1), sheet.delimiter, sheet.decimals.declared)

    def _read(self, number: int, fractions: set[int]) -> Grid:
        cells, width = end_to_end(self._rows[number - 1 :]), len(self._rows[0])
        by_column = np.arange(len(cells)).reshape(-1, width).T.ravel()
        return Grid.from_columns(self.name, split_evenly(cells.take(by_column), width), number)


def names_and_body(sheet: Sheet, hints: Hints) -> tuple[list[str], Grid]:
    """Split a sheet into its columns' names and its rows of data."""
    head = without_last_titles(sheet.padded_head())
    start, has_names = find_header(head, _attached(sheet, len(head)), hints.header)
    note_left_out(sheet.name, sheet.numbers[:start], "above the table")
    if not has_names:
        if hints.header is None and any(map(is_word, head[start])):
            note(f"The first row of {sheet.name} was read as data. If it holds names, add --header yes.")
        return _unnamed_body(sheet, start, hints)
    if hints.header is None and holds_numbers(head[start][1:]):
        note(f"The first row of {sheet.name} was read as names. If it is data, add --header no.")
    names = _with_groups(sheet.head[start], sheet.head[start - 1] if start else [])
    if len(head) > start + 2 and is_units(head[start + 1], head[start + 2 :]):
        start += 1
        note_left_out(sheet.name, [sheet.numbers[start]], "as units")
    return _named_body(sheet, start + 1, names, hints)


def _unnamed_body(sheet: Sheet, start: int, hints: Hints) -> tuple[list[str], Grid]:
    convertible = () if hints.text else range(len(sheet.head[start]))
    body = without_footnotes(sheet.body(start, convertible))
    used = body.used_columns()
    usual_length = int(np.bincount(np.minimum(body.lengths, used.stop)).argmax())
    _check_lengths(body, usual_length, sheet.delimiter)
    names = [f"column_{index + 1}" for index in range(len(used))]
    return names, replace(body, columns=body.columns[used.start : used.stop])


def _named_body(sheet: Sheet, start: int, names: Row, hints: Hints) -> tuple[list[str], Grid]:
    convertible: list[int] = []  # ids such as 1.1 and 1.10 must stay text, so each column's name must be sure
    if not hints.text and all(len(row) == len(names) for row in sheet.head[start : start + 1]):
        convertible = [index for index, name in enumerate(names) if name and not is_id_name(name)]
    body = without_footnotes(sheet.body(start, convertible))
    if not hints.transpose:
        body = without_totals(_without_repeats(body, names))
    if not len(body):
        raise FileFormatError(f"{sheet.name} has column names but no rows.")
    if _has_row_names(body, len(names), sheet.delimiter):
        names = [None, *names]
    names, body = _lined_up(names, body, sheet.delimiter)
    return _distinct(sheet.name, [name or f"Unnamed: {index}" for index, name in enumerate(names)]), body


def _attached(sheet: Sheet, count: int) -> list[bool]:
    """Which of the first rows are as long as the data, and have no empty row below them."""
    rows, numbers = sheet.head[:count], sheet.numbers[:count]
    steps = [below - number for number, below in pairwise(numbers)] + [1]
    return [step == 1 and len(row) == len(rows[-1]) for row, step in zip(rows, steps, strict=True)]


def _has_row_names(body: Grid, header_length: int, delimiter: str | None) -> bool:
    """R writes no name above its row names, so that every row is one longer than the header."""
    if len(body.columns) != header_length + 1 or body.used_columns().stop <= header_length:
        return False
    first = body.columns[0]
    if (body.lengths <= header_length).any() or pc.count_distinct(first).as_py() < len(body):
        return False
    # Between commas, an unquoted decimal comma in each row looks the same. So the rows must be numbered.
    names = first[:60].to_pylist()
    return delimiter != "," or (
        names[0] == "1" and all(map(str.isdigit, names)) and names == sorted(names, key=int)
    )


def _lined_up(names: Row, body: Grid, delimiter: str | None) -> tuple[Row, Grid]:
    """A column for each name and the reverse, less those that have neither a name nor a value."""
    last_named = max(index for index, name in enumerate(names) if name)
    _check_lengths(body, max(last_named + 1, min(len(names), body.used_columns().stop)), delimiter)
    pairs = zip(chain(names, repeat(None)), body.columns, strict=False)
    kept = [(name, cells) for name, cells in pairs if name or cells.null_count < len(body)]
    return [name for name, _ in kept], replace(body, columns=[cells for _, cells in kept])


def _check_lengths(body: Grid, expected: int, delimiter: str | None) -> None:
    """Refuse a row that is short, or has values past the last name: its cells may have slipped."""
    if delimiter is None:  # a workbook's cells cannot slip
        return
    wrong = body.lengths < expected
    for cells in body.columns[expected:]:
        wrong |= np.asarray(cells.is_valid())
    if not wrong.any():
        return
    row = int(np.argmax(wrong))
    if len(body) > 2 and (np.diff(body.lengths[-3:]) == 1).all():
        advice = "If it is one triangle of a dissimilarity matrix, add --distances."
    elif body.lengths[row] < expected:
        advice = "A value is missing with its delimiter, or the file is cut short."
    else:
        advice = f"A value that holds {delimiter!r} must be in quotes."
    raise FileFormatError(
        f"{body.name}, row {body.numbers[row]} has {body.lengths[row]} values "
        f"where {expected} are expected. {advice}"
    )


def _without_repeats(body: Grid, names: Row) -> Grid:
    """Leave out the further headers of files that were put end to end."""
    named = [(name, cells) for name, cells in zip(names, body.columns, strict=False) if name]
    if any(cells.type != TEXT and is_word(name) for name, cells in named):
        return body
    repeats = np.ones(len(body), dtype=bool)
    for name, cells in named:
        if cells.type == TEXT:
            repeats &= np.asarray(pc.equal(cells, name).fill_null(False))
        if not repeats.any():
            return body
    if sum(map(is_word, names)) < 2:
        return body
    first = body.numbers[repeats][0]
    note(f"{body.name} repeats its header, first in row {first}. The repeats were left out.")
    return body.select(~repeats)


def _with_groups(names: Row, above: Row) -> Row:
    """Tell repeated names apart by the row of groups above them: `T1 mean`, `T2 mean`."""
    if filled(above) < 2:
        return names
    counts, group, grouped = Counter(names), None, []
    for name, cell in zip_longest(names, above[: len(names)]):
        group = cell or group
        grouped.append(f"{group} {name}" if name and group and counts[name] > 1 else name)
    return grouped


def _distinct(file: str, names: list[str]) -> list[str]:
    ((name, count),) = Counter(names).most_common(1)
    if count > 1:
        raise FileFormatError(
            f"{file} has several columns called {name!r}. Give each its own name, "
            "or add --header no if the first row is data."
        )
    return names
