"""The rows that `cluster` and `embed` work on, from a table of measurements or a dissimilarity matrix."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.samples import Doubles
from voxlearn.features.record import feature_record
from voxlearn.images.reading import Reading
from voxlearn.runtime.errors import InputError, check_choice
from voxlearn.runtime.remarks import note, warn
from voxlearn.study.dataset.scans import Measured, Measuring, measure_for_training
from voxlearn.study.groups.options import Selection
from voxlearn.study.groups.preparation import Preparation, fill_gaps, output_ids
from voxlearn.study.groups.scaling import choose_scaling, offsets_and_scales
from voxlearn.tables.columns import (
    column_roles,
    find_column,
    listed,
    missing_column,
    numeric_matrix,
    require_column,
)
from voxlearn.tables.files import as_table
from voxlearn.tables.formats import TableLike
from voxlearn.tables.matrices import Dissimilarities, as_dissimilarities
from voxlearn.tables.origin import has_header, table_name

METRICS = ("euclidean", "manhattan", "cosine")

_OUTCOME = re.compile(r"labels?|target|class|group|cluster|diagnosis|outcome|prediction", re.IGNORECASE)
_MOST_OUTCOMES = 50
_LARGEST = 1e150


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations:
    """`ids` and `usable` cover all of the table's rows; the other arrays only the usable ones."""

    source: str
    ids: pd.DataFrame
    usable: NDArray[np.bool_]
    points: Doubles
    """What distances are measured between, or with the metric "precomputed" the distances."""
    metric: str
    values: Doubles | None
    """The columns in the input's units, with gaps filled."""
    preparation: Preparation
    scale: str
    labels: pd.Series | None
    embedded: str | None = None
    """The method that has reduced the points, if any."""
    measuring: Measuring | None = None
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why each case of a case list that has no row could not be measured."""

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
        return labels is not None and (labels.dtype.kind not in "iuf" or labels.nunique() <= _MOST_OUTCOMES)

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
        return codes, [f"{name:g}" if isinstance(name, float) else str(name) for name in classes]

    def some(self, most: int, seed: int) -> tuple[NDArray[np.intp], Doubles]:
        """At most so many random rows, and their points or the dissimilarities between them."""
        if len(self) <= most:
            return np.arange(len(self)), self.points
        rows = np.sort(np.random.default_rng(seed).choice(len(self), most, replace=False))
        return rows, self.points[np.ix_(rows, rows)] if self.metric == "precomputed" else self.points[rows]

    def anonymised(self) -> "Observations":
        """With numbers in place of ids."""
        ids = pd.DataFrame({"row": np.arange(1, len(self.ids) + 1)})
        labels = self.labels
        if labels is not None and labels.name in self.ids and self.has_classes:
            labels = pd.Series(self.classes()[0] + 1, name=labels.name).where(labels.notna())
        return replace(self, ids=ids, labels=labels)

    def settings(self) -> dict[str, Any]:
        label = None if self.labels is None else self.labels.name
        return {"metric": self.metric, "scale": self.scale, "label": label}


def observe(source: "TableLike | Dissimilarities", selection: Selection) -> Observations:
    """Read, choose, fill and scale, and say what was done."""
    check_choice("metric", selection.metric, METRICS)
    if selection.distances or isinstance(source, Dissimilarities):
        return _from_matrix(as_dissimilarities(source), selection)
    measured = _measured(as_table(source), selection)
    table = measured.table
    labels = _labels(table, selection.label)
    columns = _feature_columns(table, selection, None if labels is None else labels.name)
    values, columns = _mostly_present(numeric_matrix(table, columns), columns, table_name(table))
    medians = np.nanmedian(values, axis=0)
    values, usable = fill_gaps(values, medians, columns)
    if len(values) < 2:
        raise InputError(
            f"{table_name(table)} has one row of numbers. If its columns are the cases, add --transpose."
        )
    _refuse_huge(values, columns, table)
    _warn_of_mistaken_shape(values, table)
    scale = choose_scaling(selection.scale, values, columns, named=has_header(table))
    preparation = Preparation(
        columns, medians, *offsets_and_scales(values, scale, selection.range), scale == "softmax"
    )
    labels = None if labels is None else labels[usable].reset_index(drop=True)
    points = values if scale == "none" else preparation.points(values)
    return Observations(
        source=table_name(table),
        ids=output_ids(table, columns),
        usable=usable,
        points=points,
        metric=selection.metric,
        values=values,
        preparation=preparation,
        scale=scale,
        labels=labels,
        measuring=measured.measuring,
        failures=measured.failures,
    )


def _measured(table: pd.DataFrame, selection: Selection) -> Measured:
    """A list of scans and masks is measured first. Any other table is taken as it is."""
    lacks_regions = find_column(table, "mask") is None and not feature_record(table)
    if lacks_regions or (
        selection.columns and not feature_record(table) and set(selection.columns) <= set(table)
    ):
        return Measured(table)
    return measure_for_training(table, None, selection.as_scanned, Reading(), None)


def _from_matrix(matrix: Dissimilarities, selection: Selection) -> Observations:
    given = replace(selection, scale="auto") if selection.scale == "none" else selection
    for name in ("columns", "exclude", "scale", "range", "metric"):
        if getattr(given, name) and getattr(given, name) != getattr(Selection, name):
            raise InputError(f"--{name} applies to measurements, and --distances says that these are not.")
    count, ids = len(matrix.values), matrix.rows.iloc[:, :1]
    preparation = Preparation(list(map(str, ids.iloc[:, 0])), None, np.zeros(count), np.ones(count))
    if len(set(preparation.columns)) < count:
        preparation = preparation.nameless()
    labels, usable = _labels(matrix.rows, selection.label), np.ones(count, bool)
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


def _labels(table: pd.DataFrame, name: str | None) -> pd.Series | None:
    if name is None:
        return None
    if (found := find_column(table, name)) is None:
        raise missing_column(table, name, "--label")
    if table[found].isna().all():
        raise InputError(
            f"The column {found!r} of {table_name(table)} is empty, so it cannot serve as --label."
        )
    return table[found]


def _feature_columns(table: pd.DataFrame, selection: Selection, label: str | None) -> list[str]:
    excluded = [label]
    for name in selection.exclude:
        if (found := find_column(table, name)) is None:
            raise missing_column(table, name, "--exclude")
        excluded.append(found)
    if selection.columns:
        columns = list(dict.fromkeys(require_column(table, name, "--columns") for name in selection.columns))
    elif record := feature_record(table):
        columns = list(record.columns)
        note(f"Only the {len(columns):,} measured features were used. To choose others, use --columns.")
    else:
        roles = column_roles(table, exclude=excluded)
        outcomes = [
            name
            for name in roles.numeric
            if _OUTCOME.fullmatch(name) and table[name].nunique() <= _MOST_OUTCOMES
        ]
        columns = [name for name in roles.numeric if name not in outcomes]
        if roles.text:
            note(f"Columns of text are not features, and were left out: {listed(roles.text)}.")
        if outcomes:
            note(
                f"Columns named like an outcome were left out: {listed(outcomes)}. "
                "To compare with one, use --label."
            )
    if columns := [name for name in columns if name not in excluded]:
        return columns
    raise InputError(
        f"{table_name(table)} has no column of measurements left to use. It has {listed(list(table))}."
    )


def _mostly_present(values: Doubles, columns: list[str], name: str) -> tuple[Doubles, list[str]]:
    """Without columns that are more gap than value: filled with one median, they would make a false group."""
    present = ~np.isnan(values)
    kept = present.any(axis=0) & (2 * present.sum(axis=0) >= present.any(axis=1).sum())
    if not kept.any():
        raise InputError(f"{name} has no column in which at least half of the rows have a number.")
    if kept.all():
        return values, columns
    names = np.array(columns, object)
    warn(f"Columns that are more than half empty were left out: {listed(names[~kept].tolist())}.")
    return values[:, kept], names[kept].tolist()


def _refuse_huge(values: Doubles, columns: list[str], table: pd.DataFrame) -> None:
    if (sizes := np.maximum(values.max(axis=0), -values.min(axis=0))).max() > _LARGEST:
        raise InputError(
            f"The column {columns[sizes.argmax()]!r} of {table_name(table)} reaches {sizes.max():.3g}, "
            "too large to square. If that stands for a missing value, empty the cell."
        )


def _warn_of_mistaken_shape(values: Doubles, table: pd.DataFrame) -> None:
    count, width = values.shape
    if count == width > 2 and not values.diagonal().any() and np.allclose(values, values.T, atol=0):
        warn(f"{table_name(table)} looks like a matrix of dissimilarities. If it is one, add --distances.")
    elif count <= 3 and width >= 10 * count:
        warn(
            f"{table_name(table)} has {count} rows of {width:,} numbers. "
            "If its columns are the cases, add --transpose."
        )
