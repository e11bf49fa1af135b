"""A table, checked and turned into samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Indices
from voxlearn.datasets.duplicates import duplicate_pairs, joined
from voxlearn.datasets.layout import Layout
from voxlearn.datasets.scans import Measured
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.tables.origin import row_place, table_name
from voxlearn.training.learning.samples import Samples


@dataclass(frozen=True)
class Dataset:
    """A table beside the samples that were read from it."""

    measured: Measured
    labelled: Indices
    """The rows that have a target. These are the samples."""
    layout: Layout
    samples: Samples
    clinical: Sequence[str]
    """The features that `--columns` added."""

    @classmethod
    def of(cls, measured: Measured, layout: Layout, clinical: Sequence[str] = ()) -> Self:
        table, target = measured.table, layout.target
        values = target.values(table)
        labelled = np.flatnonzero(~np.isnan(values))
        if not len(labelled):
            raise InputError(f"{table_name(table)} has no row with a value of '{target.name}'.")
        if len(labelled) < len(table):
            warn(
                f"{len(table) - len(labelled):,} rows of {table_name(table)} have no '{target.name}', "
                "and were left out."
            )
        patients = layout.patients(table, labelled)
        y = values[labelled].astype(np.intp if target.labels else np.float64)
        x = layout.inputs.matrix(table)[labelled]
        samples = Samples(x, y, len(target.labels), patients, patients, layout.sizes(table)[labelled])
        return cls(measured, labelled, layout, samples, clinical)

    @property
    def table(self) -> pd.DataFrame:
        """Every row, so that messages and outputs number them as the file does."""
        return self.measured.table

    @property
    def non_clinical(self) -> list[str]:
        return [name for name in self.layout.inputs.names if name not in self.clinical]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The table's row for each sample."""
        return self.table.iloc[self.labelled].reset_index(drop=True)

    @property
    def patient_count(self) -> int:
        return int(self.samples.patients.max()) + 1

    def ids(self) -> pd.DataFrame:
        if self.layout.pooling:
            return self.layout.ids(self.rows)
        return self.layout.ids(self.table).iloc[self.labelled].reset_index(drop=True)

    def with_duplicates_together(self) -> Self:
        """Clinical columns count only if there are no others: one scan may be listed with two ages."""
        patients = self.samples.patients
        pairs = duplicate_pairs(self.samples.x[:, self.columns_of(self.non_clinical or self.clinical)])
        pairs = pairs[:, patients[pairs[0]] != patients[pairs[1]]]
        if not pairs.size:
            return self
        first, second = (row_place(self.table, row) for row in sorted(self.labelled[pairs[:, 0]]))
        warn(
            f"{len(np.unique(pairs)):,} rows are copies or near-copies of others, such as {first} and "
            f"{second}, although no id says so. They were kept on one side of every split."
        )
        return replace(self, samples=replace(self.samples, groups=joined(patients, pairs)))

    def columns_of(self, names: Sequence[str]) -> Indices:
        """The columns of the samples that come from these of the table's."""
        inputs = self.layout.inputs
        return np.flatnonzero(np.isin(inputs.names, names)[inputs.sources()])

    def note_repeats_and_gaps(self) -> None:
        if self.patient_count < len(self.labelled):
            note(
                f"There are {len(self.labelled):,} rows from {self.patient_count:,} patients. "
                "A patient's rows are never split."
            )
        one_per_feature = np.unique(self.layout.inputs.sources(), return_index=True)[1]
        if missing := np.isnan(self.samples.x)[:, one_per_feature].sum():
            note(f"{missing:,} missing values were filled with the median of each training fold.")
