"""Dissimilarity matrices: square or one triangle, with or without names."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.io.spreadsheets.column_types import NumberReader, plain_text, spellings_of
from voxlearn.io.spreadsheets.formats import Hints, TableLike
from voxlearn.io.spreadsheets.sheets import Row, Sheet, holds_text, note_left_out, used_columns
from voxlearn.io.spreadsheets.table_files import as_table, open_table, text_columns
from voxlearn.io.spreadsheets.table_layout import without_footnotes, without_last_titles
from voxlearn.runtime.errors import InputError
from voxlearn.tables.columns import has_header, numeric_matrix, refuse_non_numeric
from voxlearn.tables.origin import remember_path, with_origin
from voxlearn.tables.spelling import holds_numbers, is_number, is_word

_ROUNDING = 1e-4  # of the largest value


@dataclass(frozen=True, eq=False)
class Dissimilarities:
    """A checked matrix: symmetric, finite, not negative, zero on its diagonal."""

    values: NDArray[np.float64]
    rows: pd.DataFrame
    """A row for each object: its name (or its number from 1) in the first column, then any other columns."""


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


def as_dissimilarities(source: "TableLike | Dissimilarities", hints: Hints | None = None) -> Dissimilarities:
    """A path, DataFrame or array as a checked matrix.

    It is square, or one triangle with or without the diagonal. Names may be on top, at the left or both.
    """
    if isinstance(source, Dissimilarities):
        return source
    hints = hints or Hints()
    if not isinstance(source, str | os.PathLike):
        return _first_that_fits("The matrix", _blocks_of_frame(as_table(source)))
    path = Path(source)
    cells, _ = open_table(path, hints)
    blocks = _blocks_of_sheet(cells, hints) if isinstance(cells, Sheet) else _blocks_of_frame(cells)
    matrix = _first_that_fits(path.name, blocks)
    remember_path(matrix.rows, path)
    return matrix


def _blocks_of_frame(table: pd.DataFrame) -> list[Block]:
    """The ways to read a typed table, the likeliest first."""
    text = text_columns(table)
    for name in text:
        refuse_non_numeric(table, name)
    numeric = [name for name in table if name not in text]
    block = Block(numeric_matrix(table, numeric), table[text], numeric if has_header(table) else [])
    if text or len(numeric) != len(table) + 1:
        return [block]
    return [block, Block(block.values[:, 1:], table.iloc[:, :1], block.top[1:])]


def _blocks_of_sheet(sheet: Sheet, hints: Hints) -> Iterator[Block]:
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
    body = without_footnotes(sheet.name, sheet.body(start, convertible))
    body = body.iloc[:, sheet.margin : used_columns(body).stop]
    plain = _block(sheet, body, titles, has_side, hints)
    if has_side or body.shape[1] < 2 or not _could_be_names(body.iloc[:, 0].tolist()):
        return [plain]
    numbered = _block(sheet, body, titles, True, hints)
    if not _could_be_names([*numbered.top]):
        return [plain, numbered]
    return [numbered, plain] if numbered.top == numbered.side.iloc[:, 0].tolist() else [plain]


def _could_be_names(cells: Row) -> bool:
    names = [cell for cell in cells if cell]
    return len(set(names)) == len(names) > 1 and all(name.isdigit() for name in names)


def _block(sheet: Sheet, body: pd.DataFrame, titles: Row, has_side: bool, hints: Hints) -> Block:
    """Sort the columns into numbers and text."""
    if has_side and titles and titles[0] and (len(titles) < body.shape[1] or not titles[-1]):
        titles = [None, *titles]  # R puts nothing above the names
    reader = NumberReader(sheet, body.loc[:, holds_text(body)])
    numeric, side, top = [], {}, list(titles)
    for index, ((_, cells), title) in enumerate(zip(body.items(), chain(titles, repeat(None)), strict=False)):
        if cells.dtype in (np.float64, np.int64):
            numeric.append(cells.to_numpy(np.float64))
            continue
        cells, (spellings, codes) = cells.rename(title or str(index + 1)), spellings_of(cells, hints.missing)
        if index or not has_side:
            if (values := reader.floats(spellings, cells)) is not None:
                numeric.append(values[codes])
                continue
            if any(map(is_number, spellings)):
                row = cells.map(is_word).idxmax()
                raise InputError(
                    f"{sheet.name}, row {row}, column {cells.name!r}: {cells[row]!r} is not a number."
                )
        name = title or (f"column_{index + 1}" if index else "name")
        side[name] = np.array([cell and plain_text(cell, sheet) for cell in spellings], object)[codes]
        top[index : index + 1] = [None]
    values = np.array(numeric).reshape(len(numeric), len(body)).T
    return Block(values, pd.DataFrame(side), list(filter(None, top)))


def _first_that_fits(name: str, blocks: Iterable[Block]) -> Dissimilarities:
    """The first block that is a matrix. If none is, the likeliest one's error is raised."""
    errors = []
    for block in blocks:
        try:
            return _from_block(name, block)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _from_block(name: str, block: Block) -> Dissimilarities:
    values = _completed(name, _in_row_order(block))
    rows = with_origin(_rows(name, block, len(values)))
    _check(name, values, rows.iloc[:, 0].tolist())
    values = np.maximum(values + values.T, 0, order="C")
    values /= 2
    np.fill_diagonal(values, 0)
    return Dissimilarities(values, rows)


def _in_row_order(block: Block) -> NDArray[np.float64]:
    """Put the columns in the order of the rows, as after a spreadsheet has sorted one of them."""
    if block.side.shape[1] and len(block.top) == block.values.shape[1]:
        top, side = list(map(_loosely, block.top)), list(map(_loosely, block.side.iloc[:, 0]))
        if top != side and len(set(top)) == len(top) and sorted(top) == sorted(side):
            return block.values[:, pd.Index(top).get_indexer(side)]
    return block.values


def _completed(name: str, values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The whole square, from a square or from either triangle."""
    given = ~np.isnan(values)
    rows, columns = np.flatnonzero(given.any(axis=1)), np.flatnonzero(given.any(axis=0))
    if not rows.size:
        raise InputError(f"{name} holds no numbers.")
    values = values[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    if len(values) != values.shape[1]:
        raise InputError(
            f"{name} has {len(values):,} rows of {values.shape[1]:,} numbers, but a dissimilarity matrix is "
            "square or a triangle. If its rows are measurements, leave `distances=` out."
        )
    for triangle in (values, values.T):
        if not np.triu(~np.isnan(triangle), 1).any() or _is_zero_filled(triangle):
            return _mirrored(triangle)
    if np.isnan(values.diagonal()).any():
        values = np.where(np.isnan(values) & np.eye(len(values), dtype=bool), 0, values)
    return values


def _is_zero_filled(triangle: NDArray[np.float64]) -> bool:
    """As `numpy.tril` leaves a matrix."""
    return len(triangle) > 2 and not triangle[0].any() and not np.triu(triangle).any()


def _mirrored(triangle: NDArray[np.float64]) -> NDArray[np.float64]:
    """A lower triangle includes the diagonal if its rows end in zeros, or in the ones of a correlation."""
    ends = triangle.diagonal()
    is_correlation = len(ends) > 2 and (ends == 1).all() and np.nanmax(triangle) == 1
    if 2 * np.count_nonzero(ends) > len(ends) and not is_correlation:
        triangle = np.pad(np.tril(triangle), ((1, 0), (0, 1)))
    return np.tril(triangle) + np.tril(triangle, -1).T


def _rows(name: str, block: Block, count: int) -> pd.DataFrame:
    side, top = block.side, block.top
    if side.shape[1] and len(side) == count:
        return side.reset_index(drop=True)
    if len(top) == count:
        return pd.DataFrame({"name": top})
    if not top and not side.shape[1]:
        return pd.DataFrame({"row": np.arange(1, count + 1)})
    if side.shape[1]:  # a triangle without its diagonal may name its first object only on top, or above
        names = side.iloc[:, 0].tolist()
        if not top:
            joined = [block.above, *names]
        else:
            joined = [*names, top[-1]] if top[0] == names[0] else [top[0], *names]
        if len(joined) == count and joined[0] is not None:
            return pd.DataFrame({side.columns[0]: joined})
    raise InputError(
        f"{name} names {len(side) if side.shape[1] else len(top):,} objects but holds dissimilarities for "
        f"{count:,}. If it has a diagonal, that must be zero."
    )


def _check(name: str, values: NDArray[np.float64], names: list[object]) -> None:
    def first(flags: NDArray[np.bool_]) -> tuple[int, int, str]:
        row, column = divmod(int(flags.argmax()), len(values))
        return row, column, f"row {names[row]}, column {names[column]}"

    if len(values) < 2:
        raise InputError(f"{name} holds one object; dissimilarities need at least two.")
    if (flags := ~np.isfinite(values)).any():
        raise InputError(f"{name} has no finite value in {first(flags)[2]}. Every pair needs one.")
    tolerance = _ROUNDING * np.abs(values).max()
    if (off := np.abs(values.diagonal()) > tolerance).any():
        index = int(off.argmax())
        raise InputError(
            f"{name} has {values[index, index]:g} on its diagonal, at {names[index]}, where 0 belongs. "
            "Convert similarities first, as by 1 - r. If the rows are measurements, leave `distances=` out."
        )
    if (flags := values < -tolerance).any():
        row, column, place = first(flags)
        raise InputError(
            f"{name} has {values[row, column]:g} in {place}. Dissimilarities cannot be negative."
        )
    if (flags := values - values.T > tolerance).any():
        row, column, place = first(flags)
        raise InputError(
            f"{name} is not symmetric: it has {values[row, column]:g} in {place}, but "
            f"{values[column, row]:g} the other way round. Correct it, or give one triangle only."
        )


def _loosely(name: object) -> str:
    """R writes `Hook of Holland` as `Hook.of.Holland` on top."""
    return re.sub(r"\W+", "", str(name)).casefold()
