"""Telling a matrix's numbers from the names around them."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.runtime.errors import InputError
from voxlearn.runtime.threads import map_threads
from voxlearn.tables.columns import numeric_matrix
from voxlearn.tables.delimited import unescaped
from voxlearn.tables.footers import without_footnotes
from voxlearn.tables.formats import Hints
from voxlearn.tables.frames import text_columns
from voxlearn.tables.grid import Grid, TextRow
from voxlearn.tables.origin import has_header
from voxlearn.tables.strays import refuse_stray
from voxlearn.tables.values import ValueReader, as_text, holds_numbers, is_number, is_word

_HEAD_ROWS = 12


@dataclass(frozen=True, eq=False)
class Block:
    """One way to read a matrix's cells."""

    values: NDArray[np.float64]
    """NaN where a cell is empty."""
    side: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The columns of text: the names, then any others such as labels."""
    top: list[str] = field(default_factory=list)
    above: str | None = None
    """A word alone on the line above: a title, or the first name of a triangle without its diagonal."""


def blocks_of_frame(table: pd.DataFrame) -> list[Block]:
    """The ways to read a typed table, the likeliest first."""
    text = text_columns(table)
    for name in text:
        refuse_stray(table, name)
    numeric = [name for name in table if name not in text]
    block = Block(numeric_matrix(table, numeric), table[text], numeric if has_header(table) else [])
    if text or len(numeric) != len(table) + 1:
        return [block]
    return [block, Block(block.values[:, 1:], table.iloc[:, :1], block.top[1:])]


def blocks_of_grid(grid: Grid, hints: Hints) -> list[Block]:
    """The ways to read a file's cells, the likeliest first. Names that are numbers allow several."""
    grid = without_footnotes(grid.without_blanks()).without_blanks()
    head, last_rows = grid.rows(0, _HEAD_ROWS), grid.rows(max(len(grid) - 3, 1), len(grid))
    named = 2 * sum(is_word(row[0]) for row in last_rows) > len(last_rows)
    start = next((index for index, row in enumerate(head) if holds_numbers(row[named:50])), 0)
    header = _header(head, start, named, hints)
    if header is not None:
        grid.note_left_out(range(header), "above the matrix")
        return _blocks(grid, hints, header, header + 1, named)
    above = head[start - 1][0] if start else None
    blocks = [replace(block, above=above) for block in _blocks(grid, hints, None, start, named)]
    if hints.header is None and _could_be_names(head[start][1:]):
        blocks += _blocks(grid, hints, start, start + 1, named)
    return blocks


def _header(head: list[TextRow], start: int, named: bool, hints: Hints) -> int | None:
    """The row that surely holds names. `start` is the first that holds numbers."""
    for index in reversed(range(start)):
        if any(head[index][1:]) and head[index].count(None) <= 2:
            return index
    corner = head[start][0]
    has_corner = (corner is None or (is_word(corner) and not named)) and head[-1][0] is not None
    return start if hints.header == "yes" or (has_corner and _could_be_names(head[start][1:])) else None


def _blocks(grid: Grid, hints: Hints, header: int | None, start: int, named: bool) -> list[Block]:
    """The reading with these rows, and another if the first column's numbers could be names."""
    plain = _block(grid, hints, header, start, named)
    if named or len(grid.columns) < 2 or not _could_be_names(grid.columns[0][start:].to_pylist()):
        return [plain]
    numbered = _block(grid, hints, header, start, named=True)
    if not numbered.top or not _could_be_names([*numbered.top]):
        return [plain, numbered]
    return [numbered, plain] if numbered.top == numbered.side.iloc[:, 0].tolist() else [plain]


def _could_be_names(cells: TextRow) -> bool:
    names = [cell for cell in cells if cell]
    return len(set(names)) == len(names) > 1 and all(name.isdigit() for name in names)


def _block(grid: Grid, hints: Hints, header: int | None, start: int, named: bool) -> Block:
    """Read the rows from `start` on, under the row `header` if there is one."""
    body = grid.select(slice(start, None))
    titles: TextRow = [None] * len(grid.columns) if header is None else grid.rows(header, header + 1)[0]
    if named and header is not None and titles[-1] is None and titles[0] is not None:
        titles = [None, *titles[:-1]]  # R puts nothing above the names
    reader = ValueReader(body, hints)
    labels = [title or str(index + 1) for index, title in enumerate(titles)]
    indices = range(named, len(labels))
    parsed = map_threads(lambda index: reader.floats(labels[index], body.columns[index]), indices)
    columns = {index: values for index, values in zip(indices, parsed, strict=True) if values is not None}
    side = {}
    for index in sorted(set(range(len(labels))) - set(columns)):
        if index or not named:
            _refuse_words_among_numbers(body, index, labels[index])
        side[titles[index] or (f"column_{index + 1}" if index else "name")] = unescaped(
            as_text(body.columns[index])
        )
    values = np.array(list(columns.values())).reshape(len(columns), len(body)).T
    return Block(values, pd.DataFrame(side), [title for index in columns if (title := titles[index])])


def _refuse_words_among_numbers(body: Grid, index: int, label: str) -> None:
    cells = body.columns[index].to_pylist()
    if any(map(is_number, cells)):
        row = next((row for row, cell in enumerate(cells) if is_word(cell)), 0)
        raise InputError(
            f"{body.name}, row {body.numbers[row]}, column {label!r}: {cells[row]!r} is not a number."
        )
