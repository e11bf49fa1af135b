"""Footnotes and totals below a table."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from voxlearn.runtime.remarks import warn
from voxlearn.tables.grid import Grid, TextRow, filled
from voxlearn.tables.header import is_lone_text
from voxlearn.tables.values import is_number, is_word

_TAIL_ROWS = 10
_TOTAL = re.compile(r"(?i)((grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|median)[.:]?")
_BESIDE_A_TOTAL = re.compile(r"(?i)(sd|std|stdev|min|max)[.:]?")
_PROSE = re.compile(r"[#*†`].*|\w+: .*|\S+( \S+){3,}")


def without_footnotes(grid: Grid) -> Grid:
    """Leave out the lines of prose below a table of several columns."""
    tail = grid.rows(max(len(grid) - _TAIL_ROWS, 0), len(grid))
    lines = [row[0] or "" for row in itertools.takewhile(is_lone_text, reversed(tail[2:]))]
    if not lines or filled(tail[-len(lines) - 1]) < 2:
        return grid
    end = len(grid) - len(lines)
    gaps = np.diff(grid.numbers[: end + 1][-3:])
    is_set_apart = gaps[-1] > gaps[0]
    if not all(_PROSE.fullmatch(line) or (is_set_apart and " " in line) for line in lines):
        return grid
    grid.note_left_out(range(end, len(grid)), "below the table")
    return grid.select(slice(end))


def without_totals(body: Grid) -> Grid:
    """Leave out last rows such as `Total` or `Mean`, which would pass for one more patient."""
    tail = body.rows(max(len(body) - _TAIL_ROWS, 0), len(body))
    summaries = list(itertools.takewhile(_is_summary, reversed(tail[2:])))
    end = len(body) - len(summaries)
    above = body.select(slice(end))
    if not any(_is_total(row, above) for row in summaries):
        return body
    labels = ", ".join(_label(row) for row in reversed(summaries))
    warn(f"{body.name} ends with a summary from row {body.numbers[end]} on ({labels}), which was left out.")
    return above


def could_be_footer(row: TextRow) -> bool:
    """Whether a table that ends with this row needs a closer look."""
    return is_lone_text(row) or _is_summary(row)


def _label(row: TextRow) -> str:
    return next(filter(None, row))


def _is_summary(row: TextRow) -> bool:
    label, *rest = filter(None, row)
    is_labelled = _TOTAL.fullmatch(label) or _BESIDE_A_TOTAL.fullmatch(label)
    return bool(is_labelled) and any(map(is_number, rest)) and not any(map(is_word, rest))


def _is_total(row: TextRow, above: Grid) -> bool:
    """Among categories, `total` may be a kind of surgery: there the numbers must bear the label out."""
    label = _label(row)
    if not _TOTAL.fullmatch(label):
        return False
    cells = pd.Series(above.columns[row.index(label)].to_pylist())
    if (
        cells.is_unique
        or not cells.head(100).dropna().map(is_word).any()
        or filled(row) < filled(above.rows(0, 1)[0])
    ):
        return True
    checks = list(itertools.islice(_agreements(row, above), 20))
    return 2 * sum(checks) > len(checks) and not (cells == label).any()


def _agreements(row: TextRow, above: Grid) -> Iterator[bool]:
    for cell, cells in zip(row, above.columns, strict=True):
        if is_number(cell):
            text = pd.Series([*cells.to_pylist(), cell], dtype="str").str.replace(",", ".")
            values = pd.to_numeric(text, errors="coerce")
            statistics = values.iloc[:-1].dropna().agg(["sum", "mean", "median"])
            yield bool(np.isclose(statistics, values.iloc[-1], rtol=0.005).any())
