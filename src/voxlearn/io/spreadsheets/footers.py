"""Footnotes and totals below a table."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile

import numpy as np
import pandas as pd

from voxlearn.io.spreadsheets.cells import TEXT
from voxlearn.io.spreadsheets.grid import Grid, Row, filled, note_left_out
from voxlearn.io.spreadsheets.spelling import is_number, is_word
from voxlearn.runtime.messages import warn

_MOST_ROWS = 8
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median)[.:]?")
_SUMMARY = re.compile(rf"{_TOTAL.pattern}|(sd|std|stdev|min|max)[.:]?")
_PROSE = re.compile(r"[#*†`].*|\w+: .*|\S+( \S+){3,}")


def without_footnotes(body: Grid) -> Grid:
    """Leave out the lines of prose below a table of several columns."""
    lines = list(takewhile(bool, (_lone_text(body.row(position)) for position in _last_rows(body, keep=1))))
    end = len(body) - len(lines)
    if not lines or filled(list(body.row(end - 1))) < 2:
        return body
    usual_step = body.numbers[end - 1] - body.numbers[end - 2] if end > 1 else 1
    is_set_apart = body.numbers[end] - body.numbers[end - 1] > usual_step
    margin = body.used_columns().start
    if body.columns[margin][end:].null_count or not all(
        _PROSE.fullmatch(line) or (is_set_apart and " " in line) for line in lines
    ):
        return body
    note_left_out(body.name, body.numbers[end:].tolist(), "below the table")
    return body.select(slice(end))


def without_totals(body: Grid) -> Grid:
    """Leave out last rows such as `Total` or `Mean`, which would pass for one more patient."""
    positions = list(takewhile(lambda position: _is_summary(body.row(position)), _last_rows(body, keep=2)))
    if not positions:
        return body
    rows = [list(body.row(position)) for position in reversed(positions)]
    above = body.select(slice(positions[-1]))
    if not any(_is_total(row, above) for row in rows):
        return body
    number, labels = body.numbers[len(above)], ", ".join(map(_label, rows))
    warn(f"{body.name} ends with a summary from row {number} on ({labels}), which was left out.")
    return above


def _last_rows(body: Grid, keep: int) -> range:
    """Positions from the last row upwards, short of the first `keep`."""
    return range(keep, len(body))[::-1][:_MOST_ROWS]


def _lone_text(row: Iterable[str | None]) -> str:
    """The row's text if that is all it holds, else an empty string."""
    first, *others = islice(filter(None, row), 2)
    return first if is_word(first) and not others else ""


def _label(row: Iterable[str | None]) -> str:
    return next(filter(None, row))


def _is_summary(row: Iterator[str | None]) -> bool:
    if not _SUMMARY.fullmatch(_label(row)):
        return False
    rest = list(row)
    return any(map(is_number, rest)) and not any(map(is_word, rest))


def _is_total(row: Row, above: Grid) -> bool:
    """Among categories, `total` may be a kind of surgery. There the numbers must bear the label out."""
    label = _label(row)
    if not _TOTAL.fullmatch(label):
        return False
    cells = above.columns[row.index(label)].to_pandas()
    among_categories = not cells.is_unique and cells.head(100).dropna().map(is_word).any()
    if not among_categories or filled(row) < filled(list(above.row(0))):
        return True
    checks = list(islice(_adds_up(row, above), 20))
    return 2 * sum(checks) > len(checks) and not (cells == label).any()


def _adds_up(row: Row, above: Grid) -> Iterator[bool]:
    """For each of the row's numbers, whether it is the sum, mean or median of its column."""
    for cell, cells in zip(row, above.columns, strict=True):
        if is_number(cell):
            text = pd.Series([*cells.cast(TEXT).to_pylist(), cell], dtype="str").str.replace(",", ".")
            values = pd.to_numeric(text, errors="coerce")
            statistics = values.iloc[:-1].dropna().agg(["sum", "mean", "median"])
            yield bool(np.isclose(statistics, values.iloc[-1], rtol=0.005).any())
