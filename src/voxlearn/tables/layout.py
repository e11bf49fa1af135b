"""Finding the names and the data among titles, units, totals and footnotes.

Whatever is left out is named in a note, and a row that does not fit the names is an error.
"""

import itertools
import re
import statistics
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.remarks import note
from voxlearn.tables.footers import without_footnotes, without_totals
from voxlearn.tables.formats import Hints
from voxlearn.tables.grid import Grid, TextRow, filled
from voxlearn.tables.header import find_header, is_lone_text, is_units
from voxlearn.tables.values import holds_numbers, is_word

_HEAD_ROWS, _FEW_ROWS = 60, 12
_CORNER = re.compile(r"(?i)(feature|variable|gene|measure|parameter)s?[ _]?(name)?")


def names_and_body(grid: Grid, hints: Hints) -> tuple[list[str], Grid]:
    """Split a grid into its columns' names and its rows of data."""
    grid = without_footnotes(grid.without_blanks())
    if hints.transpose:
        grid = _turned(grid)
    head = grid.rows(0, _HEAD_ROWS if len(grid.columns) < 1000 else _FEW_ROWS)
    start, named = find_header(head, _attached(grid), hints.header)
    grid.note_left_out(range(start), "above the table")
    if not named:
        if hints.header is None and any(map(is_word, head[start])):
            note(f"The first row of {grid.name} was read as data. If it holds names, add --header yes.")
        body = _checked(grid.select(slice(start, None)), None).without_blanks()
        return [f"column_{index + 1}" for index in range(len(body.columns))], body

    names, body = head[start], grid.select(slice(start + 1, None))
    if hints.header is None and holds_numbers(names[1:]):
        note(f"The first row of {grid.name} was read as names. If it is data, add --header no.")
    if len(head) > start + 2 and is_units(head[start + 1], head[start + 2 :]):
        body.note_left_out(range(1), "as units")
        body = body.select(slice(1, None))
    if not hints.transpose:
        body = without_totals(_without_repeats(body, names))
    if not len(body):
        raise FileFormatError(f"{grid.name} has column names but no rows.")
    if grid.lengths is not None:
        length = int(grid.lengths[start])
        if _has_row_names(body, length):
            names, length = [None, *names[:-1]], length + 1
        body = _checked(body, min(length, len(names)))
    if hints.transpose and _CORNER.fullmatch(names[0] or ""):
        names = ["id", *names[1:]]
    names = _with_groups(names, head[start - 1]) if start else names
    kept = [index for index, name in enumerate(names) if name or body.columns[index].null_count < len(body)]
    return (
        _distinct(grid.name, [names[index] or f"Unnamed: {index}" for index in kept]),
        replace(body, columns=[body.columns[index] for index in kept]),
    )


def _attached(grid: Grid) -> list[bool]:
    numbers = grid.numbers[: _HEAD_ROWS + 1]
    attached = np.diff(numbers, append=numbers[-1] + 1) == 1
    if grid.lengths is not None:
        attached &= grid.lengths[: len(numbers)] == grid.lengths[len(numbers) - 1]
    return attached.tolist()


def _turned(grid: Grid) -> Grid:
    """Transpose, once the titles are gone and the top row is over the right columns."""
    head = grid.rows(0, _FEW_ROWS)
    start = sum(1 for _ in itertools.takewhile(is_lone_text, head[:-1]))
    grid.note_left_out(range(start), "above the table")
    grid = grid.select(slice(start, None))
    if grid.lengths is not None and _has_row_names(grid.select(slice(1, None)), int(grid.lengths[0])):
        turned = _checked(grid.select(slice(1, None)), None).transposed()
        ids = Grid.from_rows(grid.name, [[cell or ""] for cell in ["id", *head[start][:-1]]]).columns
        return replace(turned, columns=[*ids, *turned.columns])
    return _checked(grid, None).transposed().without_blanks()


def _has_row_names(body: Grid, header_length: int) -> bool:
    """R writes no name above its row names, so that every row is one longer than the header."""
    if body.lengths is None or header_length != len(body.columns) - 1 or not len(body):
        return False
    first = body.columns[0]
    if not (body.lengths == header_length + 1).all() or pc.count_distinct(first).as_py() < len(body):
        return False
    names = first[:_HEAD_ROWS].to_pylist()
    counted = all(name.isdigit() for name in names) and names == sorted(names, key=int)
    # With commas, an unquoted decimal comma in each row looks the same.
    return body.delimiter != "," or (counted and names[0] == "1")


def _checked(body: Grid, expected: int | None) -> Grid:
    """Refuse a row that is short, or has values past the last name: its cells may have slipped."""
    if body.lengths is None:
        return body
    lengths = np.minimum(body.lengths, len(body.columns))
    expected = expected or statistics.mode(lengths.tolist())
    wrong = lengths < expected
    for cells in body.columns[expected:]:
        wrong |= np.asarray(cells.is_valid())
    if not wrong.any():
        return body
    row = int(np.argmax(wrong))
    if len(body) > 2 and (np.diff(body.lengths[-3:]) == 1).all():
        advice = "If it is one triangle of a dissimilarity matrix, add --distances."
    elif lengths[row] < expected:
        advice = "A value is missing with its delimiter, or the file is cut short."
    else:
        advice = f"A value that holds {body.delimiter!r} must be in quotes."
    raise FileFormatError(
        f"{body.name}, row {body.numbers[row]} has {body.lengths[row]} values "
        f"where {expected} are expected. {advice}"
    )


def _without_repeats(body: Grid, names: TextRow) -> Grid:
    """Leave out the further headers of files that were put end to end."""
    repeats = np.ones(len(body), dtype=bool)
    for name, cells in zip(names, body.columns, strict=True):
        if name and repeats.any():
            repeats &= np.asarray(pc.equal(cells, name).fill_null(False))
    if not repeats.any() or sum(map(is_word, names)) < 2:
        return body
    note(
        f"{body.name} repeats its header, first in row {body.numbers[repeats][0]}. The repeats were left out."
    )
    return body.select(~repeats)


def _with_groups(names: TextRow, above: TextRow) -> TextRow:
    """Tell repeated names apart by the row of groups above them: `T1 mean`, `T2 mean`."""
    counts = Counter(names)
    if filled(above) < 2:
        return names
    group, grouped = None, []
    for name, cell in zip(names, above, strict=True):
        group = cell or group
        grouped.append(f"{group} {name}" if name and group and counts[name] > 1 else name)
    return grouped


def _distinct(file: str, names: list[str]) -> list[str]:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise FileFormatError(
            f"{file} has several columns called {repeated[0]!r}. Give each its own name, "
            "or add --header no if the first row is data."
        )
    return names
