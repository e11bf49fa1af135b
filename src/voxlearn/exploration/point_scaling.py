"""The learned step from a table's columns to the points that are clustered, as plain arrays."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from voxlearn.algorithms.arrays import Floats
from voxlearn.io.stored_model import Content, stored_array
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import counted, listed
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.threads import serial_blas
from voxlearn.tables.columns import column_roles, find_column, has_header, numeric_matrix
from voxlearn.tables.origin import table_name


@dataclass(frozen=True, eq=False)
class PointScaling:
    """Fill gaps with `medians`, take `(x - offsets) / scales`, perhaps squeeze it, and perhaps project it."""

    columns: list[str]
    medians: Floats | None
    """None for dissimilarities, in which a gap cannot be filled."""
    offsets: Floats
    scales: Floats
    softmax: bool = False
    origin: Floats | None = None
    axes: Floats | None = None
    """Principal axes through `origin`, one a row."""

    @property
    def dimensions(self) -> int:
        return len(self.columns if self.axes is None else self.axes)

    def points(self, values: Floats) -> Floats:
        """Rows without gaps, in the input's units, as points."""
        points = (values - self.offsets) / self.scales
        if self.softmax:
            points = expit(points)
        if self.axes is None or self.origin is None:
            return points
        with serial_blas:
            return (points - self.origin) @ self.axes.T

    def read(self, table: pd.DataFrame) -> tuple[Floats, NDArray[np.bool_]]:
        """The points of a new table, and which of its rows have one."""
        values = numeric_matrix(table, self._columns_in(table))
        if self.medians is None:
            if not (values >= 0).all():
                raise InputError(f"{table_name(table)} has dissimilarities that are missing or negative.")
            return values, np.ones(len(values), bool)
        values, usable = fill_gaps(values, self.medians, self.columns)
        return self.points(values), usable

    def nameless(self) -> "PointScaling":
        """The same for columns that are known by their position."""
        return replace(self, columns=[f"column_{index + 1}" for index in range(len(self.columns))])

    def _columns_in(self, table: pd.DataFrame) -> list[str]:
        """By name; by position where either side has no names."""
        if has_header(table) and has_header(pd.DataFrame(columns=self.columns)):
            if missing := [name for name in self.columns if find_column(table, name) is None]:
                raise InputError(
                    f"{table_name(table)} lacks columns that the model needs: {listed(missing)}."
                )
            return self.columns
        if set(self.columns) <= set(table.columns):
            return self.columns
        numeric = column_roles(table).numeric
        if len(numeric) != len(self.columns):
            raise InputError(
                f"The model needs {len(self.columns):,} columns of numbers, and {table_name(table)} has "
                f"{len(numeric):,}. Without names on both sides they cannot be matched."
            )
        note("The columns were matched by position, as they have no names to go by.")
        return numeric

    @classmethod
    def from_content(cls, content: Content) -> "PointScaling":
        """The inverse of `vars`, checked."""
        columns = [str(name) for name in content["columns"]]

        def per_column(name: str) -> Floats:
            return stored_array(content[name], np.float64, len(columns))

        medians = None if content["medians"] is None else per_column("medians")
        scaling = (columns, medians, per_column("offsets"), per_column("scales"), bool(content["softmax"]))
        if content["axes"] is None:
            return cls(*scaling)
        axes = stored_array(content["axes"], np.float64, None, len(columns))
        return cls(*scaling, per_column("origin"), axes)


def fill_gaps(values: Floats, medians: Floats, columns: list[str]) -> tuple[Floats, NDArray[np.bool_]]:
    """The rows that have any value, with gaps filled, and which rows those are. Says what it did."""
    gaps = np.isnan(values)
    usable = ~gaps.all(axis=1)
    if not usable.all():
        warn(f"Rows that have none of the values were left out: {np.count_nonzero(~usable):,}.")
        values, gaps = values[usable], gaps[usable]
    if gaps.any():
        counts = [f"{name} ({count:,})" for name, count in zip(columns, gaps.sum(0), strict=True) if count]
        total, rows = int(gaps.sum()), np.count_nonzero(gaps.any(axis=1))
        warn(
            f"{counted(total, 'missing value')} in {rows:,} of {len(values):,} rows "
            f"{'was' if total == 1 else 'were'} filled with the column's median: {listed(counts, spell=str)}."
        )
        values = np.where(gaps, medians, values)
    return values, np.asarray(usable)
