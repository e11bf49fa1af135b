"""Dissimilarity matrices: square or one triangle, with or without names."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.io.spreadsheets.formats import Hints, TableLike
from voxlearn.io.spreadsheets.grid import Sheet
from voxlearn.io.spreadsheets.matrix_cells import Block, blocks_of_frame, blocks_of_sheet
from voxlearn.io.spreadsheets.table_files import as_table, open_table
from voxlearn.runtime.errors import InputError
from voxlearn.tables.origin import remember_path

_ROUNDING = 1e-4  # of the largest value


@dataclass(frozen=True, eq=False)
class Dissimilarities:
    """A checked matrix: symmetric, finite, not negative, zero on its diagonal."""

    values: NDArray[np.float64]
    rows: pd.DataFrame
    """A row for each object: its name (or its number from 1) in the first column, then any other columns."""


def as_dissimilarities(source: "TableLike | Dissimilarities", hints: Hints | None = None) -> Dissimilarities:
    """A path, DataFrame or array as a checked matrix.

    It is square, or one triangle with or without the diagonal. Names may be on top, at the left or both.
    """
    if isinstance(source, Dissimilarities):
        return source
    hints = hints or Hints()
    if not isinstance(source, str | os.PathLike):
        return _first_that_fits("The matrix", blocks_of_frame(as_table(source)))
    path = Path(source)
    cells, _ = open_table(path, hints)
    blocks = blocks_of_sheet(cells, hints) if isinstance(cells, Sheet) else blocks_of_frame(cells)
    matrix = _first_that_fits(path.name, blocks)
    remember_path(matrix.rows, path)
    return matrix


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
    rows = _rows(name, block, len(values))
    rows.attrs = {}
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
            "square or a triangle. If its rows are measurements, leave --distances out."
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
            "Convert similarities first, as by 1 - r. If the rows are measurements, leave --distances out."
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
