"""Telling a matrix's numbers from the names around them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, repeat

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.io.spreadsheets.cells import end_to_end, map_together
from voxlearn.io.spreadsheets.footers import without_footnotes
from voxlearn.io.spreadsheets.formats import Hints
from voxlearn.io.spreadsheets.frames import text_columns
from voxlearn.io.spreadsheets.grid import Grid, Row, Sheet, note_left_out
from voxlearn.io.spreadsheets.header import without_last_titles
from voxlearn.io.spreadsheets.numerals import NumberReader, plain_floats
from voxlearn.io.spreadsheets.spelling import holds_numbers, is_number, is_word
from voxlearn.io.spreadsheets.values import plain_text, without_declared_missing
from voxlearn.runtime.errors import InputError
from voxlearn.tables.columns import numeric_matrix
from voxlearn.tables.non_numeric import refuse_stray
from voxlearn.tables.origin import has_header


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


def blocks_of_sheet(sheet: Sheet, hints: Hints) -> Iterator[Block]:
    """The ways to read a file's cells, the likeliest first. Names that are numbers allow several."""
    head = without_last_titles(sheet.padded_head())
    last_rows = head[1:][-3:]
    has_side = 2 * sum(is_word(row[0]) for row in last_rows) > len(last_rows)
    start = next((index for index, row in enumerate(head) if holds_numbers(row[has_side:50])), 0)
    header = _header(head, start, has_side, hints)
    if header is not None:
        note_left_out(sheet.name, sheet.numbers[:header], "above the matrix")
        yield from _blocks(sheet, hints, head[header], header + 1, has_side)
        return
    for block in _blocks(sheet, hints, [], start, has_side):
        yield replace(block, above=head[start - 1][0] if start else None)
    if hints.header is None and _could_be_names(head[start][1:]) and start + 1 < len(head):
        yield from _blocks(sheet, hints, head[start], start + 1, has_side)


def _header(head: list[Row], start: int, has_side: bool, hints: Hints) -> int | None:
    """The row that surely holds names. `start` is the first that holds numbers."""
    for index in reversed(range(start)):
        if any(head[index][1:]) and head[index].count(None) <= 2:
            return index
    corner = head[start][0]
    has_corner = (corner is None or (is_word(corner) and not has_side)) and head[-1][0] is not None
    return start if hints.header == "yes" or (has_corner and _could_be_names(head[start][1:])) else None


def _blocks(sheet: Sheet, hints: Hints, titles: Row, start: int, has_side: bool) -> list[Block]:
    """Read the rows from `start` on: in two ways, if the first column's numbers could be names."""
    convertible = () if hints.missing else range(sheet.margin + 1, len(sheet.head[-1]))
    body = without_declared_missing(without_footnotes(sheet.body(start, convertible)), hints.missing)
    columns = body.columns[sheet.margin : body.used_columns().stop]
    columns = map_together(partial(plain_floats, mark=sheet.decimals.mark), columns, range(1, len(columns)))
    reader = NumberReader(replace(body, columns=columns), sheet.decimals)
    plain = _block(reader, titles, has_side)
    if has_side or len(columns) < 2 or not _could_be_names(columns[0].to_pylist()):
        return [plain]
    numbered = _block(reader, titles, has_side=True)
    if not _could_be_names([*numbered.top]):
        return [plain, numbered]
    return [numbered, plain] if numbered.top == numbered.side.iloc[:, 0].tolist() else [plain]


def _could_be_names(cells: Row) -> bool:
    names = [cell for cell in cells if cell]
    return len(set(names)) == len(names) > 1 and all(name.isdigit() for name in names)


def _block(reader: NumberReader, titles: Row, has_side: bool) -> Block:
    """Sort the columns into numbers and text."""
    body = reader.grid
    if has_side and titles and titles[0] and (len(titles) < len(body.columns) or not titles[-1]):
        titles = [None, *titles]  # R puts nothing above the names
    numeric, side, top = [], {}, list(titles)
    for index, (cells, title) in enumerate(zip(body.columns, chain(titles, repeat(None)), strict=False)):
        if index or not has_side:
            if (values := reader.floats(title or str(index + 1), cells)) is not None:
                numeric.append(values)
                continue
            _refuse_words_among_numbers(body, index, title or str(index + 1))
        name = title or (f"column_{index + 1}" if index else "name")
        side[name] = plain_text(end_to_end([cells]), is_escaped=True).to_pandas()
        top[index : index + 1] = [None]
    values = np.array(numeric).reshape(len(numeric), len(body)).T
    return Block(values, pd.DataFrame(side), list(filter(None, top)))


def _refuse_words_among_numbers(body: Grid, index: int, label: str) -> None:
    cells = body.columns[index].to_pylist()
    if any(map(is_number, cells)):
        row = next((row for row, cell in enumerate(cells) if is_word(cell)), 0)
        raise InputError(
            f"{body.name}, row {body.numbers[row]}, column {label!r}: {cells[row]!r} is not a number."
        )
