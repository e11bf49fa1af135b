"""The rows that `cluster` and `embed` work on, from a table of measurements or a dissimilarity matrix."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.pairwise.distances import Space, space_of
from voxlearn.cases.case_lists import case_columns, is_case_list, names_regions
from voxlearn.cases.runner import Executor
from voxlearn.datasets.feature_columns import feature_values
from voxlearn.datasets.measured_scans import MeasuredTable, Measuring, measure_for_training
from voxlearn.exploration.column_choice import (
    MOST_OUTCOMES,
    ColumnChoice,
    check_shape,
    feature_columns,
    label_column,
    mostly_present,
    output_ids,
)
from voxlearn.exploration.point_scaling import PointScaling, fill_gaps
from voxlearn.exploration.scaling_choice import choose_scaling, offsets_and_scales
from voxlearn.features.feature_record import feature_record
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.matrices import Dissimilarities
from voxlearn.io.spreadsheets.table_files import input_index
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.io.suv import SUV_FACTS
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import counted, listed
from voxlearn.runtime.messages import note
from voxlearn.tables.columns import column_roles, has_header
from voxlearn.tables.origin import table_name

METRICS = ("euclidean", "manhattan", "cosine")


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations:
    """`ids` and `usable` cover all of the table's rows; the other arrays only the usable ones."""

    source: str
    ids: pd.DataFrame
    usable: NDArray[np.bool_]
    points: Floats
    """What distances are measured between, or with the metric "precomputed" the distances."""
    metric: str
    values: Floats | None
    """The columns in the input's units, with gaps filled."""
    preparation: PointScaling
    scale: str
    labels: pd.Series | None
    embedded: str | None = None
    """The method that has reduced the points, if any."""
    measuring: Measuring | None = None
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why each case of a case list that has no row could not be measured."""
    index: pd.Index | None = None
    """Each row's label in the user's DataFrame."""

    def __len__(self) -> int:
        return len(self.points)

    @property
    def has_columns(self) -> bool:
        """Whether each coordinate of a point is just a shifted and stretched column."""
        return self.values is not None and not (self.embedded or self.preparation.softmax)

    @property
    def has_classes(self) -> bool:
        """Whether there are labels that name classes, as opposed to a quantity."""
        labels = self.labels
        return labels is not None and (labels.dtype.kind not in "iuf" or labels.nunique() <= MOST_OUTCOMES)

    @property
    def names(self) -> list[str]:
        """What each usable row is called: its most telling id, and its number if others share that."""
        names = self.ids[self.ids.nunique().idxmax()].map(str)
        numbers = pd.Series(range(1, len(names) + 1), names.index).map(" (row {})".format)
        return names.where(~names.duplicated(keep=False), names + numbers)[self.usable].tolist()

    def classes(self) -> tuple[NDArray[np.intp], list[str]]:
        """Each row's known class from 0, or -1 if it has none, and the classes' names."""
        assert self.labels is not None
        codes, classes = pd.factorize(self.labels, sort=self.labels.dtype != object)
        return codes, [f"{name:.15g}" if isinstance(name, float) else str(name) for name in classes]

    def sample(self, most: int, seed: int) -> tuple[NDArray[np.intp], Space]:
        """The numbers of at most so many random rows, and those rows as a space."""
        space = space_of(self.points, self.metric)
        if len(self) <= most:
            return np.arange(len(self)), space
        rows = np.sort(np.random.default_rng(seed).choice(len(self), most, replace=False))
        return rows, space[rows]

    def anonymised(self) -> "Observations":
        """With numbers in place of ids."""
        ids = pd.DataFrame({"row": np.arange(1, len(self.ids) + 1)})
        labels = self.labels
        if labels is not None and labels.name in self.ids and self.has_classes:
            labels = pd.Series(self.classes()[0] + 1, name=labels.name).where(labels.notna())
        return replace(self, ids=ids, labels=labels, index=None)

    def settings(self) -> dict[str, Any]:
        label = None if self.labels is None else self.labels.name
        return {"metric": self.metric, "scale": self.scale, "label": label}


def observe(
    source: "TableLike | Dissimilarities",
    selection: ColumnChoice,
    tables: TableReading,
    reading: Reading,
    client: Executor | None,
    wanted_columns: int = 1,
) -> Observations:
    """Read, choose, fill and scale, and say what was done."""
    if selection.metric == "precomputed":
        raise InputError("For a matrix of dissimilarities, give `distances=True` instead of a metric.")
    check_choice("metric", selection.metric, METRICS)
    index = input_index(source, tables)
    if selection.distances or isinstance(source, Dissimilarities):
        data = _from_matrix(tables.matrix(source), selection)
        if index is None or len(index) != len(data):  # a triangle may lack its first row
            return data
        return replace(data, index=index)
    table = tables.table(source)
    measured = MeasuredTable(table)
    if feature_record(table) or _asks_to_be_measured(table, selection):
        measured = measure_for_training(table, None, selection.as_scanned, reading, client)
    return _from_table(measured.tied_to(index), selection, wanted_columns)


def _asks_to_be_measured(table: pd.DataFrame, selection: ColumnChoice) -> bool:
    """Whether it is a case list with regions, or with no numbers of its own, and no columns are chosen."""
    if not is_case_list(table) or (selection.columns and set(selection.columns) <= set(table)):
        return False
    settings = [*case_columns(table), *(name for name in table if name.lower() in SUV_FACTS)]
    has_regions = names_regions(table)
    return has_regions or not column_roles(table, exclude=[*settings, selection.label]).numeric


def _from_table(measured: MeasuredTable, selection: ColumnChoice, wanted_columns: int) -> Observations:
    table = measured.table
    labels = label_column(table, selection.label)
    columns = feature_columns(table, selection, None if labels is None else labels.name, wanted_columns)
    values, columns = mostly_present(feature_values(table, columns), columns, table_name(table))
    medians = np.nanmedian(values, axis=0)
    values, usable = fill_gaps(values, medians, columns)
    if len(values) < 2:
        raise InputError(
            f"{table_name(table)} has one row of numbers. If its columns are the cases, add `transpose=True`."
        )
    note(f"The {counted(len(columns), 'column')} used: {listed(columns, most=5)}.")
    check_shape(values, table, selection)
    scale = choose_scaling(selection.scale, values, columns, named=has_header(table))
    preparation = PointScaling(
        columns, medians, *offsets_and_scales(values, scale, selection.range), scale == "softmax"
    )
    labels = None if labels is None else labels[usable].reset_index(drop=True)
    return Observations(
        source=table_name(table),
        ids=output_ids(table, columns),
        usable=usable,
        points=values if scale == "none" else preparation.points(values),
        metric=selection.metric,
        values=values,
        preparation=preparation,
        scale=scale,
        labels=labels,
        measuring=measured.measuring,
        failures=measured.failures,
        index=measured.index,
    )


def _from_matrix(matrix: Dissimilarities, selection: ColumnChoice) -> Observations:
    given = replace(selection, scale="auto") if selection.scale == "none" else selection
    for name in ("columns", "exclude", "scale", "range", "metric"):
        if getattr(given, name) and getattr(given, name) != getattr(ColumnChoice, name):
            raise InputError(
                f"`{name}=` applies to measurements, and `distances=True` says that these are not."
            )
    count, ids = len(matrix.values), matrix.rows.iloc[:, :1]
    preparation = PointScaling(list(map(str, ids.iloc[:, 0])), None, np.zeros(count), np.ones(count))
    if len(set(preparation.columns)) < count:
        preparation = preparation.nameless()
    labels, usable = label_column(matrix.rows, selection.label), np.ones(count, bool)
    return Observations(
        source=table_name(matrix.rows),
        ids=ids,
        usable=usable,
        points=matrix.values,
        metric="precomputed",
        values=None,
        preparation=preparation,
        scale="none",
        labels=labels,
    )
