"""The columns that describe an evaluated case: whose it is, and its features."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.runtime.errors import InputError
from voxlearn.runtime.plain import listed
from voxlearn.runtime.remarks import note, warn
from voxlearn.tables.columns import id_columns, require_column
from voxlearn.tables.ids import is_person_name
from voxlearn.tables.origin import row_place, table_name

Names = str | Sequence[str] | None

_NOT_A_FEATURE = re.compile(
    r"(?i)(.*[_ ])?(scores?|prob(a|s|ability)?|pred(icted|iction)?|logits?|fold|repeat|split)([_ \d].*)?|row"
)


def as_names(names: Names) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(names)


def patient_column(table: pd.DataFrame, patient: str | None, target: str) -> str | None:
    if patient is not None:
        return None if patient == "none" else require_column(table, patient, "--patient")
    repeating = [
        name for name in id_columns(table) if name != target and table[name].dropna().duplicated().any()
    ]
    if people := list(filter(is_person_name, repeating)):
        patient = min(people, key=lambda name: table[name].nunique())
        note(f"Rows with the same '{patient}' count as one patient. --patient names another column, or none.")
        return patient
    if repeating:
        warn(
            f"The ids in {listed(repeating)} repeat. If a patient has several rows, the intervals are too "
            f"narrow: add --patient {repeating[0]}. If not, add --patient none."
        )
    return None


def patient_codes(
    table: pd.DataFrame, patient: str | None, kept: NDArray[np.bool_]
) -> NDArray[np.intp] | None:
    if patient is None:
        return None
    codes = pd.factorize(table[patient].astype("str").str.strip().str.casefold().replace("", None))[0]
    for row in np.flatnonzero(kept & (codes < 0))[:1]:
        raise InputError(
            f"{table_name(table)}, {row_place(table, row)}: '{patient}' is empty. "
            "Fill it in, or treat each row as its own patient with --patient none."
        )
    return codes[kept]


def feature_columns(table: pd.DataFrame, features: Names, used: Sequence[str | None]) -> list[str]:
    if features is None:
        taken = {*used, *id_columns(table)}
        return [name for name in table.columns if name not in taken and not _NOT_A_FEATURE.fullmatch(name)]
    names = as_names(features)
    return [] if names == ["none"] else [require_column(table, name, "--features") for name in names]
