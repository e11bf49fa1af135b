"""Which columns say which row, or whose row, this is."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from voxlearn.tables.origin import has_header

if TYPE_CHECKING:
    import pandas as pd

_PERSON = "patient|subject|subj|participant|person|individual|volunteer|donor|proband|animal|mouse"
_THING = "case|sample|specimen|study|scan|exam|series|session|record|recording|image|file|folder|slide|row"
_TAG = "id|uid|no|nr|num|number|code|name|key|idx|index"
_PERSON_NAME = re.compile(
    rf"(.* )?({_PERSON}|pat|pt|sub) ?({_TAG})|({_TAG}) ?({_PERSON})|{_PERSON}|pid|ptid|eid|rid|(.* )?mrn"
    r"|(hospital|nhs|chi|chart|medical record|insurance|social security) ?(no|nr|num|number)|nhs|ssn"
)
_ID_NAME = re.compile(
    rf"{_PERSON_NAME.pattern}|(.* )?(id|uid|uuid|guid|identifier)|id .*|({_THING}|lesion|roi) ?id"
    rf"|({_THING}) ?({_TAG}|path)|accession.*|barcode|(first |last |full |sur)?name|case|path|file"
    r"|row|index|idx|(s |sl |serial )?(no|nr)|unnamed 0( \d)?|level 0"
)
_CODE = r"([A-Za-z][\w.-]*?)\d+"


@lru_cache(maxsize=2**16)
def is_id_name(name: str) -> bool:
    """Whether a column is named like an id: `ID`, `PatientID`, `subject#`, `Name`, a saved pandas index."""
    return _ID_NAME.fullmatch(_words(name)) is not None


def is_person_name(name: str) -> bool:
    """Whether a column is named like the id of a patient."""
    return _PERSON_NAME.fullmatch(_words(name)) is not None


def is_id_column(table: "pd.DataFrame", name: str) -> bool:
    """Judge by name and content. Text that is really numbers with a stray word must be ruled out first."""
    if is_id_name(name):
        return not _is_measured(table[name]) and not (_words(name) == "case" and _is_yes_or_no(table[name]))
    column = table[name]
    if column.dtype.kind == "O":
        return _tells_rows_apart(column.dropna().astype(str))
    return column.dtype.kind in "iu" and name == table.columns[0] and _counts_rows(table)


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no ")
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _is_measured(column: "pd.Series") -> bool:
    return column.dtype.kind == "f" and bool((column.dropna() % 1 > 0).any())


def _is_yes_or_no(column: "pd.Series") -> bool:
    """In a case-control study, `case` is the outcome."""
    values = {str(value).lower().removesuffix(".0") for value in column.dropna().unique()[:3]}
    return values in ({"0", "1"}, {"true", "false"}, {"yes", "no"}, {"case", "control"})


def _tells_rows_apart(cells: "pd.Series") -> bool:
    """Text that never repeats, or many codes of one make, as `P001` to `P120` with several rows each."""
    distinct = cells.drop_duplicates()
    if len(distinct) == len(cells) > 2:
        return True
    if len(distinct) < max(12, len(cells) / 200):
        return False
    if distinct.str.fullmatch(r"\d{3,}").all():
        return True
    return bool(distinct.str.fullmatch(_CODE).all() and distinct.str.rstrip("0123456789").nunique() == 1)


def _counts_rows(table: "pd.DataFrame") -> bool:
    """A first column of 1, 2, 3, ... under any name but a coordinate's. In a sorted table it would leak."""
    if len(table) < 10 or table.shape[1] < 3 or not has_header(table) or table.columns[0] == "x":
        return False
    return counts_up(table.iloc[:, 0])


def counts_up(numbers: "pd.Series") -> bool:
    """Whether these are 0, 1, 2, ... or 1, 2, 3, ..."""
    values = numbers.to_numpy(np.float64, na_value=np.nan)
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())
