"""Which columns are features."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd

from voxlearn.algorithms.column_statistics import distinct_counts
from voxlearn.datasets.inputs import Inputs
from voxlearn.features.feature_record import feature_record
from voxlearn.metrics.classes import Task
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note
from voxlearn.tables.column_names import as_names, matching, wildcard_matches
from voxlearn.tables.columns import column_roles, id_columns, require_column
from voxlearn.tables.origin import table_name

_SIZE_WORDS = ("volume", "area", "size", "diameter")
_FEW_CATEGORIES = 10


@dataclass(frozen=True)
class ColumnOptions:
    """Which columns are used, and for what.

    Parameters
    ----------
    patient
        The column that says whose row it is: by default `patient`. `none` makes each row a patient.
    positive
        The positive class. It is inferred for 1 against 0, true, yes, positive and malignant.
    task
        Whether the target holds classes or a quantity. By default this is told from its values.
    features
        Use only these features. A star stands for any text, as in `'morph_*'`.
    columns
        Add these clinical columns, and compare clinical, image and combined models.
    drop
        Leave these columns out.
    allow
        Use these features although they give the target away.
    """

    patient: str | None = None
    positive: str | None = None
    task: Task | None = None
    features: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.task is not None:
            check_choice("`task=`", self.task, get_args(Task))
        for name in ("features", "columns", "drop", "allow"):
            object.__setattr__(self, name, tuple(as_names(getattr(self, name))))

    def finds_features_in(self, table: pd.DataFrame) -> bool:
        """Whether the features asked for are columns from another tool, so that no image need be measured."""
        return (
            bool(self.features)
            and not feature_record(table)
            and all(wildcard_matches(table, name) for name in self.features)
        )


def choose_inputs(
    table: pd.DataFrame, selection: ColumnOptions, *, measured: Sequence[str], taken: Collection[str]
) -> tuple[Inputs, list[str]]:
    """The features, and those of them that `--columns` added. `taken` are the target, patient and site."""
    unusable = {*taken, *matching(table, selection.drop, "--drop")}
    ids = set(id_columns(table)) - {*matching(table, selection.allow, "--allow"), *measured}
    if named := [name for name in (*selection.features, *selection.columns) if name in {*ids, *taken}]:
        raise InputError(f"{listed(named)} cannot be a feature: it is an id, the site or the target.")
    clinical = matching(table, selection.columns, "--columns")
    base = (
        matching(table, selection.features, "--features")
        or measured
        or _all_but_site(table, unusable, clinical)
    )
    names = [name for name in dict.fromkeys([*base, *clinical]) if name not in unusable and name not in ids]
    varying = _varying(table[names])
    if constant := [name for name in names if name not in varying]:
        note(f"These columns do not vary, and were left out: {listed(constant, 5)}.")
    names = [name for name in names if name in varying]
    numeric, text = _by_type(table[names])
    if not (numeric or text):
        raise InputError(f"{table_name(table)} has no column to learn from, besides ids and the target.")
    usable = {*numeric, *text}
    return Inputs.learn(table, numeric, text), [name for name in clinical if name in usable]


def size_column(table: pd.DataFrame, name: str | None) -> str:
    """The column that says which of a patient's lesions is the largest."""
    if name:
        return require_column(table, name, "--size")
    if (record := feature_record(table)) and record.size_column:
        return record.size_column
    for word in _SIZE_WORDS:
        for found in table.select_dtypes("number"):
            if re.search(rf"(?i){word}([_ ]?\(?(ml|[cm]m[23²³]?)\)?)?$", found):
                note(f"A patient's largest lesion is the one with the highest '{found}'.")
                return found
    raise InputError("--per-patient largest needs each lesion's size. Name its column with --size.")


def _all_but_site(table: pd.DataFrame, unusable: Collection[str], clinical: Collection[str]) -> list[str]:
    """A model that may read the site learns how common the target is there, which holds nowhere else."""
    sites = [name for name in table if name.casefold() == "site" and name not in {*unusable, *clinical}]
    for name in sites:
        note(
            f"'{name}' is not a feature. Hold out each site with --site {name}, "
            f"or use it with --columns {name}."
        )
    return [name for name in table if name not in sites]


def _varying(table: pd.DataFrame) -> set[str]:
    floats = table.select_dtypes("floating")  # thousands of them would take seconds in pandas
    counts = table.drop(columns=floats.columns).nunique()
    varies = distinct_counts(floats.to_numpy(np.float64, na_value=np.nan)) > 1
    return {*floats.columns[varies], *counts.index[counts > 1]}


def _by_type(table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The numbers and the categories. Dates and free text are neither."""
    roles = column_roles(table)
    numeric = [*roles.numeric, *(name for name in roles.ids if table[name].dtype.kind in "biuf")]
    words = list(table.columns.drop(numeric))
    free = [name for name in words if _is_date_or_free_text(table[name])]
    if free:
        note(f"These columns hold dates or free text, and were left out: {listed(free, 5)}.")
    return numeric, [name for name in words if name not in free]


def _is_date_or_free_text(column: pd.Series) -> bool:
    return column.dtype.kind in "mM" or column.nunique() > max(column.count() / 2, _FEW_CATEGORIES)
