"""Whose row is whose."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.cases.case_lists import case_columns, is_case_list
from voxlearn.metrics.class_labels import class_key
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, private_name, warn
from voxlearn.tables.columns import find_column, id_columns, is_person_name, person_columns, require_column
from voxlearn.tables.origin import row_place, table_name

_STEM_AND_ENDING = r"^(.+)[_\-. ]([^_\-. ]+)$"
_FEWEST_STEMS = 6

Rows = slice | NDArray[Any]


@dataclass(frozen=True)
class PatientColumn:
    name: str
    by_stem: bool = False
    """The ids number each patient's rows, as S01_1 and S01_2 do: the patient is what comes before."""

    def ids(self, table: pd.DataFrame, rows: Rows = slice(None)) -> pd.Series:
        """The patient of each of these rows, as written."""
        column = table[require_column(table, self.name, "`patient=`")].iloc[rows]
        is_empty = (column.isna() | (column.astype(str).str.strip() == "")).to_numpy(bool)
        if is_empty.any():
            place = row_place(table, np.arange(len(table))[rows][is_empty.argmax()])
            raise InputError(
                f"{table_name(table)}, {place}: the patient, {self.name!r}, is empty. "
                "Fill it in or, if no patient has two rows, add `patient='none'`."
            )
        return _stems_and_endings(column)[0].fillna(column.astype(str)) if self.by_stem else column

    def keys(self, table: pd.DataFrame, rows: Rows = slice(None)) -> pd.Series:
        """The same without what differs between spellings: P01 is p01, and 007 is 7."""
        codes, ids = pd.factorize(self.ids(table, rows))
        return pd.Series(np.array([repr(class_key(label)) for label in ids.tolist()], object)[codes])

    def codes(self, table: pd.DataFrame, rows: Rows = slice(None)) -> NDArray[np.intp]:
        """The patients numbered from 0, in order of appearance."""
        return pd.factorize(self.keys(table, rows))[0]


def find_patients(
    table: pd.DataFrame, patient: str | None, target: str, others: list[str]
) -> PatientColumn | None:
    """For training: the column that names patients, or None if each row stands alone.

    An id that repeats is an error, unless it is among `others`, which have another use.
    """
    if patient == "none":
        return None
    named = require_column(table, patient, "`patient=`") if patient else find_column(table, "patient")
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


def guess_patients(
    table: pd.DataFrame, patient: str | None, target: str, others: list[str]
) -> PatientColumn | None:
    """For evaluation: an id that repeats is used if it is plainly a patient's, and is otherwise an error."""
    if patient is not None:
        return None if patient == "none" else PatientColumn(require_column(table, patient, "`patient=`"))
    ids = [name for name in id_columns(table) if name != target]
    repeating = [name for name in ids if not table[name].dropna().is_unique]
    people = [PatientColumn(name) for name in repeating if is_person_name(name)]
    if {"repeat", "fold"} <= set(table.columns):
        people += _kept_in_one_fold(table, list(filter(is_person_name, ids)) or ids)
    if people:
        found = min(people, key=lambda column: (table[column.name].nunique(), not column.by_stem))
        same = f"'{found.name}', up to its last part," if found.by_stem else f"'{found.name}'"
        note(f"Rows with the same {same} count as one patient. `patient=` names another column, or none.")
        return found
    if not any(map(is_person_name, ids)):
        _refuse_repeats(table, [name for name in repeating if name not in others])
    return None


def by_image(table: pd.DataFrame) -> PatientColumn | None:
    """Regions of one image are one patient's, whatever else is known."""
    image = is_case_list(table) and case_columns(table)[0]
    return PatientColumn(image) if image and not table[image].is_unique else None


def _kept_in_one_fold(table: pd.DataFrame, names: list[str]) -> Iterator[PatientColumn]:
    """In an out-of-fold table, the ids that repeat but never cross folds: `train` took them as patients."""
    for name, by_stem in product(table[names].dropna(axis=1), (False, True)):
        codes = pd.factorize(_stems_and_endings(table[name])[0] if by_stem else table[name])[0]
        is_kept_together = table["fold"].groupby([codes, table["repeat"]]).nunique().max() == 1
        if is_kept_together and 1 < table["fold"].nunique() < codes.max() + 1 < len(table):
            yield PatientColumn(name, by_stem)


def _by_stem(table: pd.DataFrame, candidates: list[str], target: str) -> PatientColumn | None:
    for name in candidates:
        if _numbers_rows_of_patients(table[name], table[target]):
            example = private_name(_stems_and_endings(table[name])[0].iloc[0])
            warn(
                f"The ids in '{name}' seem to number the rows of each patient, so rows that agree up to the "
                f"last part, as in '{example}', are kept together. If they are unrelated, "
                "add `patient='none'`."
            )
            return PatientColumn(name, by_stem=True)
    return None


def _refuse_repeats(table: pd.DataFrame, candidates: list[str]) -> None:
    for name in candidates:
        distinct = len(set(map(class_key, table[name].dropna().tolist())))
        if distinct < table[name].count() and (distinct > 1 or name in person_columns(table)):
            raise InputError(
                f"{table_name(table)}, column {name!r} looks like an id, and repeats: {distinct:,} values in "
                f"{len(table):,} rows. Taken as unrelated, the rows of one patient would flatter the "
                f"result. Add `patient={name!r}` if it names the patients, "
                "or `patient='none'` if the rows are unrelated."
            )


def _stems_and_endings(column: pd.Series) -> pd.DataFrame:
    return column.astype(str).str.strip().str.extract(_STEM_AND_ENDING)


def _numbers_rows_of_patients(column: pd.Series, target: pd.Series) -> bool:
    """Many stems that share a few endings, unlike a few sites with their own running numbers."""
    if pd.api.types.is_numeric_dtype(column) or not column.is_unique:
        return False
    parts = _stems_and_endings(column)
    stems, endings = parts[0].nunique(), parts[1].nunique()
    if parts[0].isna().any() or not _FEWEST_STEMS <= stems < len(column) or endings > len(column) / 3:
        return False
    if not column.map(class_key).is_unique:
        return False
    return stems > endings or bool((target.groupby(parts[0]).nunique() <= 1).all())
