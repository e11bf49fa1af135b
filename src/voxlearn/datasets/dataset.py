"""A table, checked and turned into rows to learn from."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Indices
from voxlearn.cases.case_lists import case_columns, is_case_list
from voxlearn.datasets.duplicates import duplicate_pairs, joined
from voxlearn.datasets.feature_columns import FeatureColumns
from voxlearn.datasets.groupings import id_beginnings, refuse_unnamed_patients, refuse_unnamed_sites
from voxlearn.datasets.measured_scans import MeasuredTable
from voxlearn.datasets.outcome import Outcome
from voxlearn.datasets.patient_rows import FeatureRows, LabelledRows, Pooling
from voxlearn.datasets.patients import PatientColumn, Rows
from voxlearn.features.feature_record import ROW_NAMES, feature_record
from voxlearn.metrics.class_labels import encode_classes
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.tables.columns import find_column, id_columns, numbers, row_ids
from voxlearn.tables.origin import row_place, table_name


@dataclass(frozen=True)
class Schema:
    """Which columns hold what: the same for training, for a hold-out set and for new cases."""

    outcome: Outcome
    features: FeatureColumns
    patient: PatientColumn | None = None
    site: str | None = None
    pooling: Pooling | None = None
    size: str | None = None

    def read(self, table: pd.DataFrame, rows: Rows = slice(None)) -> FeatureRows:
        """These rows of the table. Their patients are numbered in order of appearance."""
        x = self.features.matrix(table)[rows]
        patients = self.patient.codes(table, rows) if self.patient else np.arange(len(x))
        sizes = numbers(table, self.size) if self.size else np.zeros(len(table))
        sites = np.full(len(table), "")
        if site := self.site and find_column(table, self.site):
            names, (codes,) = encode_classes(table[site])
            sites = np.array([*names, ""])[codes]
        return FeatureRows(x, patients, sites[rows], sizes[rows])

    def ids(self, table: pd.DataFrame) -> pd.DataFrame:
        """What each row of an output starts with."""
        if self.patient and self.pooling:
            firsts = np.unique(self.patient.codes(table), return_index=True)[1]
            return pd.DataFrame({self.patient.name: self.patient.ids(table).to_numpy()[firsts]})
        ids = row_ids(table, exclude=[*self.outcome.column_names, *self.features.names])
        if self.patient and self.patient.name in table and self.patient.name not in ids:
            ids[self.patient.name] = table[self.patient.name].to_numpy()
        if feature_record(table) and is_case_list(table) and table[case_columns(table)[0]].duplicated().any():
            naming = [name for name in (case_columns(table)[0], *ROW_NAMES) if name in table]
            ids[naming] = table[naming].set_axis(ids.index)
        return ids


@dataclass(frozen=True)
class Dataset:
    """A table beside the samples that were read from it."""

    measured: MeasuredTable
    labelled: Indices
    """The rows that have a target and features. These are the samples."""
    schema: Schema
    samples: LabelledRows
    clinical: Sequence[str]
    """The features that `columns=` added."""

    @classmethod
    def of(cls, measured: MeasuredTable, schema: Schema, clinical: Sequence[str] = ()) -> Self:
        table, outcome = measured.table, schema.outcome
        labelled, y = outcome.read(table)
        if not len(labelled):
            raise InputError(f"{table_name(table)} has no row with a value of '{outcome.name}'.")
        if len(labelled) < len(table):
            warn(
                f"{len(table) - len(labelled):,} rows of {table_name(table)} have no '{outcome.name}', "
                "and were left out."
            )
        filled = schema.features.filled_rows(table, schema.features.matrix(table), labelled)
        labelled, y = filled, y[np.isin(labelled, filled)]
        rows = schema.read(table, labelled)
        samples = LabelledRows(**vars(rows), y=y, groups=rows.patients)
        return cls(measured, labelled, schema, samples, clinical)

    @property
    def table(self) -> pd.DataFrame:
        """Every row, so that messages and outputs number them as the file does."""
        return self.measured.table

    @property
    def outcome(self) -> Outcome:
        return self.schema.outcome

    @property
    def non_clinical(self) -> list[str]:
        return [name for name in self.schema.features.names if name not in self.clinical]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The table's row for each sample."""
        return self.table.iloc[self.labelled].reset_index(drop=True)

    @property
    def patient_count(self) -> int:
        return int(self.samples.patients.max()) + 1

    def left_out(self) -> dict[str, int]:
        """How many cases are no samples, by reason."""
        with_truth = len(self.outcome.read(self.table)[0])
        return {
            "could not be measured": len(self.measured.failures),
            f"no '{self.outcome.name}'": len(self.table) - with_truth,
            "no features": with_truth - len(self.labelled),
        }

    def ids(self) -> pd.DataFrame:
        if self.schema.pooling:
            return self.schema.ids(self.rows)
        return self.schema.ids(self.table).iloc[self.labelled].reset_index(drop=True)

    def with_duplicates_together(self) -> Self:
        """Clinical columns count only if there are no others: one scan may be listed with two ages."""
        patients = self.samples.patients
        pairs = duplicate_pairs(self.samples_with(self.non_clinical or self.clinical))
        pairs = pairs[:, patients[pairs[0]] != patients[pairs[1]]]
        if not pairs.size:
            return self
        first, second = (row_place(self.table, row) for row in sorted(self.labelled[pairs[:, 0]]))
        warn(
            f"{len(np.unique(pairs)):,} rows are copies or near-copies of others, such as {first} and "
            f"{second}, although no id says so. They were kept on one side of every split."
        )
        return replace(self, samples=replace(self.samples, groups=joined(patients, pairs)))

    def refuse_unnamed_groups(self, *, patients: bool, sites: bool, allowed: Collection[str]) -> None:
        """Stop at what behaves like the patient or the site, if `patients` or `sites` were not stated."""
        schema, features = self.schema, self.schema.features
        firsts = np.unique(self.samples.patients, return_index=True)[1]
        table, samples = self.rows.iloc[firsts], self.samples.take(firsts)
        x = pd.DataFrame(samples.x[:, : len(features.numeric)], columns=features.numeric)
        settled = {*schema.outcome.column_names, schema.site, *self.measured.features}
        hidden = id_beginnings(table, [name for name in id_columns(table) if name not in settled])
        if (index := self.measured.labels_of(self.labelled[firsts])) is not None and not index.names[0]:
            hidden["the index"] = pd.Series(index.get_level_values(0))
        if patients and not schema.patient:
            unsettled = [name for name in table if name not in settled]
            refuse_unnamed_patients(table, unsettled, x, samples.y, samples.groups, hidden)
        elif patients and schema.patient and len(table) == len(self.labelled):
            own = id_beginnings(table, [schema.patient.name])
            refuse_unnamed_patients(table, [], x, samples.y, samples.groups, own)
        if sites and not schema.site:
            unsettled = [name for name in self.non_clinical if name not in settled and name not in allowed]
            refuse_unnamed_sites(table, unsettled, x, samples.y, hidden)

    def columns_of(self, names: Sequence[str]) -> Indices:
        """The columns of the samples that come from these of the table's."""
        features = self.schema.features
        return np.flatnonzero(np.isin(features.names, names)[features.sources()])

    def samples_with(self, names: Sequence[str]) -> LabelledRows:
        """The samples with only these features."""
        return replace(self.samples, x=self.samples.x[:, self.columns_of(names)])

    def note_repeats_and_gaps(self) -> None:
        if self.patient_count < len(self.labelled):
            note(
                f"There are {len(self.labelled):,} rows from {self.patient_count:,} patients. "
                "A patient's rows are never split."
            )
        if missing := self.schema.features.gaps(self.samples.x).sum():
            note(f"{missing:,} missing values were filled with the median of each training fold.")
