"""Which columns of a table hold the target, the features and the patients."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.cases.case_lists import case_columns, is_case_list
from voxlearn.datasets.inputs import Inputs
from voxlearn.datasets.patients import PatientColumn, Rows
from voxlearn.datasets.target import Target
from voxlearn.features.feature_record import ROW_NAMES, feature_record
from voxlearn.tables.columns import numbers, row_ids
from voxlearn.training.learning.pooling import Pooling


@dataclass(frozen=True)
class Layout:
    """How a table is read: the same for training, for a hold-out set and for new cases."""

    target: Target
    inputs: Inputs
    patient: PatientColumn | None
    pooling: Pooling | None
    size: str | None

    def patients(self, table: pd.DataFrame, rows: Rows = slice(None)) -> Indices:
        """The patient of each of these rows, numbered in order of appearance."""
        return self.patient.codes(table, rows) if self.patient else np.arange(len(table.index[rows]))

    def sizes(self, table: pd.DataFrame) -> Floats:
        return numbers(table, self.size) if self.size else np.zeros(len(table))

    def ids(self, table: pd.DataFrame) -> pd.DataFrame:
        """What each row of an output starts with."""
        if self.patient and self.pooling:
            firsts = np.unique(self.patients(table), return_index=True)[1]
            return pd.DataFrame({self.patient.name: self.patient.ids(table).to_numpy()[firsts]})
        ids = row_ids(table, exclude=[self.target.name, *self.inputs.names])
        if self.patient and self.patient.name in table and self.patient.name not in ids:
            ids[self.patient.name] = table[self.patient.name].to_numpy()
        if feature_record(table) and is_case_list(table) and table[case_columns(table)[0]].duplicated().any():
            naming = [name for name in (case_columns(table)[0], *ROW_NAMES) if name in table]
            ids[naming] = table[naming].set_axis(ids.index)
        return ids
