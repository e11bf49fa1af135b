"""The columns that a model reads, as a matrix, and whether new values lie where the training values did."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.column_statistics import column_quantiles
from voxlearn.io.stored_model import Content, stored_array
from voxlearn.metrics.classes import class_places, encode_classes
from voxlearn.runtime.checks import LARGEST_VALUE
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note, warn
from voxlearn.tables.columns import find_columns, missing_column, numeric_matrix
from voxlearn.tables.origin import row_place, table_name

_MOST_CATEGORIES = 50
_FALSE_ALARM = 1e-3


@dataclass(frozen=True, eq=False)
class Inputs:
    """The matrix holds the numeric columns, then an indicator for each category of each text column.

    An indicator that does not vary in a training fold is dropped there, so no fold gains from another's.
    """

    numeric: list[str]
    text: list[str]
    categories: list[list[str]]
    bounds: Floats
    """Per numeric column: far below, the least and the greatest training value, and far above."""
    row_count: int

    @classmethod
    def learn(cls, table: pd.DataFrame, numeric: list[str], text: list[str]) -> Self:
        categories = []
        for name in text:
            names, (codes,) = encode_classes(table[name])
            counts = np.bincount(codes[codes >= 0])
            common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES])
            categories.append([names[code] for code in common if counts[code] > 1])
        return cls(numeric, text, categories, _bounds(_numbers(table, numeric)), len(table))

    @classmethod
    def from_content(cls, content: Content) -> Self:
        stored_array(content["bounds"], np.float64, 4, len(content["numeric"]))
        return cls(**content)

    @property
    def names(self) -> list[str]:
        return [*self.numeric, *self.text]

    def labels(self) -> list[str]:
        """What each column of the matrix holds."""
        pairs = zip(self.text, self.categories, strict=True)
        return [*self.numeric, *(f"{name} = {value}" for name, values in pairs for value in values)]

    def sources(self) -> Indices:
        """For each column of the matrix, its place in `names`."""
        widths = [1] * len(self.numeric) + list(map(len, self.categories))
        return np.repeat(np.arange(len(widths)), widths)

    def matrix(self, table: pd.DataFrame) -> Floats:
        """Columns are found by name, in any order."""
        table = self.columns(table)
        parts = [_numbers(table, self.numeric)]
        for name, categories in zip(self.text, self.categories, strict=True):
            found, (codes,) = encode_classes(table[name])
            places = np.append(class_places(found, categories), -1)[codes]
            parts.append(np.where(codes[:, None] < 0, np.nan, places[:, None] == np.arange(len(categories))))
        return np.hstack(parts)

    def check(self, table: pd.DataFrame, x: Floats, used: Indices) -> None:
        """Warn where the `used` columns of new rows are missing, or unlike anything that was trained on."""
        missing = np.isnan(x[:, used])
        if missing.any():
            note(
                f"{missing.sum():,} missing values of {table_name(table)} were filled with the training "
                "medians."
            )
        if len(sparse := np.flatnonzero(missing.mean(1) > 0.5)):
            warn(f"Most features are missing in {_rows(table, sparse)}, so the prediction there says little.")
        self._check_ranges(table, x, used[used < len(self.numeric)])
        sources = self.sources()
        for source in np.unique(sources[used[used >= len(self.numeric)]]):
            if len(unknown := np.flatnonzero((x[:, sources == source] == 0).all(1))):
                warn(
                    f"'{self.names[source]}' has a value outside those that the model learnt from, "
                    f"in {_rows(table, unknown)}."
                )

    def _check_ranges(self, table: pd.DataFrame, x: Floats, columns: Indices) -> None:
        far_below, least, greatest, far_above = self.bounds[:, columns]
        values, slack = x[:, columns], 1e-6 * (greatest - least)
        outside = (values < least - slack) | (values > greatest + slack)
        is_far = (values < far_below) | (values > far_above)
        is_odd_row = outside.sum(1, keepdims=True) > max(len(columns) / 2, 4)
        suspect = is_far | (outside & (is_odd_row | self._shifted_columns(outside)))
        if suspect.any():
            worst = np.argsort(-suspect.sum(0), kind="stable")[: suspect.any(0).sum()]
            warn(
                "Values lie outside the range that the model was trained on, in "
                f"{_rows(table, np.flatnonzero(suspect.any(1)))}: "
                f"{listed([self.numeric[columns[place]] for place in worst], 5)}. "
                "Check their units and source; predictions there may be unreliable."
            )

    def _shifted_columns(self, outside: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Those in which more of the rows lie outside the training range than chance explains."""
        rows, columns = outside.shape
        shifted = outside.sum(0) > max(rows / 5, 1)
        if not shifted.any():
            return shifted
        from scipy.special import bdtrc

        # Two in n + 1 like rows fall outside the range of n. Allow several times that, for an unlucky range.
        chance = bdtrc(outside.sum(0) - 1, rows, min(16 / (self.row_count + 1), 0.5))
        return shifted & (chance < _FALSE_ALARM / columns)

    def columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table's features, under the names that they had in training."""
        found = find_columns(table, self.names)
        if absent := [name for name, spelling in zip(self.names, found, strict=True) if spelling is None]:
            if len(absent) == 1:
                raise missing_column(table, absent[0], "the model")
            raise InputError(f"{table_name(table)} lacks columns that the model needs: {listed(absent)}.")
        return table[found].set_axis(self.names, axis=1)


def _numbers(table: pd.DataFrame, names: list[str]) -> Floats:
    values = numeric_matrix(table, names)
    if (too_large := np.abs(values) > LARGEST_VALUE).any():
        row, column = np.argwhere(too_large)[0]
        raise InputError(
            f"{table_name(table)}, {row_place(table, row)}, column {names[column]!r}: "
            f"{values[row, column]:g} is too large to be a measurement. Correct it, "
            "or empty the cell to mark it as missing."
        )
    return values


def _bounds(values: Floats) -> Floats:
    """What counts as far lies further out for a feature with a long tail."""
    least, low, high, greatest = column_quantiles(values, np.array([0, 0.1, 0.9, 1]))
    span = greatest - least
    tail = span / np.maximum(high - low, span / 100 + np.finfo(float).tiny)
    return np.stack([least - span * tail / 2, least, greatest, greatest + span * tail / 2])


def _rows(table: pd.DataFrame, positions: Indices) -> str:
    first = row_place(table, int(positions[0]))
    where = first if len(positions) == 1 else f"{len(positions):,} of {len(table):,} rows (first in {first})"
    return f"{where} of {table_name(table)}"
