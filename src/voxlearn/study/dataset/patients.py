"""Whose row is whose."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from voxlearn.metrics.classes import class_key
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.remarks import note, private_name, warn
from voxlearn.tables.cases import case_columns, is_case_list
from voxlearn.tables.columns import find_column, id_columns, person_columns, require_column
from voxlearn.tables.origin import row_place, table_name

_STEM_AND_TAKE = r"^(.+)[_\-. ]([^_\-. ]+)$"
_FEWEST_STEMS = 6


@dataclass(frozen=True)
class PatientColumn:
    name: str
    by_stem: bool = False
    """The ids number each patient's rows, as S01_1 and S01_2 do: the patient is what comes before."""

    def ids(self, table: pd.DataFrame) -> pd.Series:
        """Each row's patient, as written."""
        column = table[require_column(table, self.name, "--patient")]
        for position in np.flatnonzero(column.isna() | (column.astype(str).str.strip() == ""))[:1]:
            raise InputError(
                f"{table_name(table)}, {row_place(table, position)}: column {self.name!r} is empty. "
                "Every row needs its patient, so that no patient ends up on both sides of a split."
            )
        return _stems_and_takes(column)[0].fillna(column.astype(str)) if self.by_stem else column

    def keys(self, table: pd.DataFrame) -> pd.Series:
        """The same without what differs between spellings: P01 is p01, and 007 is 7."""
        return self.ids(table).map(lambda label: repr(class_key(label)))


def find_patients(
    table: pd.DataFrame, patient: str | None, target: str, others: list[str]
) -> PatientColumn | None:
    """The column that names patients, or None if each row stands alone. `others` have another use."""
    if patient == "none":
        return None
    named = require_column(table, patient, "--patient") if patient else find_column(table, "patient")
    if named and (patient or named != target):
        return _by_stem(table, [named], target) or PatientColumn(named)
    persons, ids = (
        [name for name in find(table) if name not in (target, *others)]
        for find in (person_columns, id_columns)
    )
    _refuse_repeats(table, persons or ids)
    if found := _by_stem(table, persons or ids, target):
        return found
    if persons and table[persons[0]].notna().all():
        return PatientColumn(persons[0])
    note("No column names the patients, so each case is taken as another patient.")
    return None


def by_image(table: pd.DataFrame) -> PatientColumn | None:
    """Regions of one image are one patient's, whatever else is known."""
    image = is_case_list(table) and case_columns(table)[0]
    return PatientColumn(image) if image and not table[image].is_unique else None


def _by_stem(table: pd.DataFrame, candidates: list[str], target: str) -> PatientColumn | None:
    for name in candidates:
        if _numbers_rows_of_patients(table[name], table[target]):
            example = private_name(_stems_and_takes(table[name])[0].iloc[0])
            warn(
                f"The ids in '{name}' seem to number the rows of each patient, so rows that agree up to the "
                f"last part, as in '{example}', are kept together. If they are unrelated, add --patient none."
            )
            return PatientColumn(name, by_stem=True)
    return None


def _refuse_repeats(table: pd.DataFrame, candidates: list[str]) -> None:
    for name in candidates:
        distinct = table[name].dropna().map(class_key).nunique()
        if distinct < table[name].count() and (distinct > 1 or name in person_columns(table)):
            raise InputError(
                f"{table_name(table)}, column {name!r} looks like an id, and repeats: {distinct:,} values in "
                f"{len(table):,} rows. Rows of one patient on both sides of a split would inflate the "
                f"estimate. Add --patient '{name}' if it names the patients, "
                "or --patient none if the rows are unrelated."
            )


def _is_unique(column: pd.Series) -> bool:
    return column.dropna().map(class_key).is_unique


def _stems_and_takes(column: pd.Series) -> pd.DataFrame:
    return column.astype(str).str.strip().str.extract(_STEM_AND_TAKE)


def _numbers_rows_of_patients(column: pd.Series, target: pd.Series) -> bool:
    """Many stems that share a few endings, unlike a few sites with their own running numbers."""
    if pd.api.types.is_numeric_dtype(column) or not _is_unique(column):
        return False
    parts = _stems_and_takes(column)
    stems, takes = parts[0].nunique(), parts[1].nunique()
    if parts[0].isna().any() or not _FEWEST_STEMS <= stems < len(column) or takes > len(column) / 3:
        return False
    return stems > takes or bool((target.groupby(parts[0]).nunique() <= 1).all())
