"""A table's columns: their roles, finding them by name, telling ids, and reading them as numbers."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.runtime import formatting
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import private_name
from voxlearn.tables.origin import row_place, table_name, with_origin
from voxlearn.tables.spelling import is_number, is_word

Names = str | Sequence[str] | None

listed = partial(formatting.listed, most=15, spell=str)
"""For ids and rows, of which a message shows more, and without quotes."""
NON_NUMERIC_ADVICE = (
    "Correct it, give it to `missing=` if it stands for a missing value, "
    "or give the column to `text=` if it holds categories."
)

_PERSON = (
    "patient|pa[cz]iente|subject|subj|participant|person|individual|volunteer|donor|proband|animal|mouse"
)
_THING = "case|sample|specimen|study|scan|exam|series|session|record|recording|image|file|folder|slide|row"
_TAG = "id|uid|no|nr|num|number|nummer|code|name|key|idx|index"
_PERSON_NAME = re.compile(
    rf"(.* )?({_PERSON}|pat|pt|sub) ?({_TAG})|({_TAG}) ?({_PERSON})|{_PERSON}|pid|ptid|eid|rid|(.* )?mrn"
    r"|(hospital|nhs|chi|chart|medical record|insurance|social security) ?(no|nr|num|number)|nhs|ssn"
)
_ID_NAME = re.compile(
    rf"{_PERSON_NAME.pattern}|(.* )?(id|uid|uuid|guid|identifier)|id .*|({_THING}|lesion|roi) ?id"
    rf"|({_THING}) ?({_TAG}|path)|accession.*|barcode|(first |last |full |sur)?name|case|path|file"
    r"|row|index|idx|(s |sl |serial )?(no|nr)|unnamed 0( \d)?|level 0"
    r"|.*nummer|(fall|lfd) ?nr|num[eé]ro"
)
_DATE_NAME = re.compile(r"(.* )?(date|\w*datum|fecha|dob)( .*)?")
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])(\d\d?|[^\W\d]{3})\3(\d\d){1,2})([ T]\d.*)?")
_PACKED_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\.0)?")
_SPREADSHEET_DAYS = 10_000, 80_000  # from 1927 to 2119
_CODE = r"([A-Za-z][\w.-]*?)\d+"
_GRADE = re.compile(r"[0-9][a-cA-C+]")
_NEARLY_A_NUMBER = re.compile(r"\D{0,10}\d+([.,]\d+)?\D{0,10}")
_MAY_MIX = ("spacing", "series", "roi", "region")  # in case lists and feature tables
_MOST_JUDGED = 500


@dataclass(frozen=True)
class Roles:
    """Column names by role, each in the table's order. Ids are never features, and dates count as text."""

    ids: list[str]
    numeric: list[str]
    text: list[str]


def column_roles(table: pd.DataFrame, *, exclude: Iterable[str | None] = ()) -> Roles:
    """Sort the columns by role, less `exclude` and diagnostics. A word in a column of numbers is an error."""
    skipped, ids = {*exclude, *diagnostic_columns(table)}, set(id_columns(table))
    roles, dates = Roles([], [], []), date_columns(table)
    for name, dtype in table.dtypes.items():
        if name in skipped:
            continue
        if name in ids:
            roles.ids.append(name)
        elif name in dates:
            roles.text.append(name)
        elif dtype.kind in "biuf":
            roles.numeric.append(name)
        else:
            refuse_non_numeric(table, name)
            (roles.numeric if _is_numbers_as_text(table, name) else roles.text).append(name)
    return roles


def diagnostic_columns(table: pd.DataFrame) -> list[str]:
    """PyRadiomics' account of its run: versions, hashes, and the size and brightness of the whole scan."""
    return [name for name in table.columns if name.startswith(("diagnostics_", "general_info_"))]


def date_columns(table: pd.DataFrame) -> set[str]:
    """Dates as such, as text, as DICOM's 20190314, or as a spreadsheet's days under a date's name."""
    top = table.head(_MOST_JUDGED)
    highest = top.select_dtypes("number", exclude="timedelta").max().astype(np.float64)
    dates = set(top.select_dtypes(["datetime", "datetimetz"]))
    dates.update(
        name for name in highest.index[highest.between(*_SPREADSHEET_DAYS)] if _is_date_name(str(name))
    )
    words = [name for name, dtype in top.dtypes.items() if dtype.kind == "O"]
    for name in (*words, *highest.index[highest.between(19e6, 21e6)]):
        cells = list(map(str, top[name].dropna().unique()))
        if cells and all(_DATE.fullmatch(cell) or _PACKED_DATE.fullmatch(cell) for cell in cells):
            dates.add(name)
    return dates


def _is_date_name(name: str) -> bool:
    return _DATE_NAME.fullmatch(name_words(name)) is not None


def id_columns(table: pd.DataFrame) -> list[str]:
    """The columns that say which row or whose row this is, by their name or their content."""
    return [
        name
        for name, dtype in table.dtypes.items()
        if (dtype.kind != "f" or is_id_name(name))
        and is_id_column(table, name)
        and find_non_numeric(table, name) is None
        and not _is_numbers_as_text(table, name)
    ]


def person_columns(table: pd.DataFrame) -> list[str]:
    """The id columns that are named for a person: `patient`, `PatientID`, `subject#`, `MRN`.

    `P01` beside `p01` is an error: one person could land on both sides of a split.
    """
    names = [name for name in table.columns if is_person_name(name) and is_id_column(table, name)]
    for name in names:
        ids = table[name].dropna().astype(str).drop_duplicates()
        alike = ids.str.casefold().str.lstrip("0").duplicated(keep=False)
        if alike.any():
            raise InputError(
                f"Column {name!r} of {table_name(table)} has ids that differ only in capitals or leading "
                f"zeros: {listed(sorted(ids[alike], key=str.casefold))}. Spell each person's id in one way."
            )
    return names


def row_ids(table: pd.DataFrame, *, exclude: Iterable[str | None] = ()) -> pd.DataFrame:
    """What an output starts with: the id columns less `exclude`, or else `row`, numbered from 1."""
    skipped = set(exclude)
    if names := [name for name in id_columns(table) if name not in skipped]:
        return with_origin(table[names].reset_index(drop=True))
    return pd.DataFrame({"row": np.arange(1, len(table) + 1)})


def has_header(table: pd.DataFrame) -> bool:
    """False if the names `column_1`, `column_2`, ... were made up, for an array or a file without names."""
    return not all(str(name).removeprefix("column_").isdigit() for name in table.columns)


def as_text(column: pd.Series) -> pd.Series:
    """A column as text, with its missing values still missing. Before pandas 3 they would become "nan"."""
    return column.astype(str).where(column.notna())


# Names


def find_columns(table: pd.DataFrame, names: Sequence[str]) -> list[str | None]:
    """The table's spelling of each name: the same, or the only one that differs in capitals and spacing."""
    columns = set(table.columns.tolist())
    alike: dict[str, str | None] = {}
    if not columns.issuperset(names):
        for column in columns:
            alike[_folded(column)] = None if _folded(column) in alike else column
    return [name if name in columns else alike.get(_folded(name)) for name in names]


def find_column(table: pd.DataFrame, name: str) -> str | None:
    """As `find_columns`, for one name."""
    return name if name in table.columns else find_columns(table, [name])[0]


def require_column(table: pd.DataFrame, name: str, option: str | None = None) -> str:
    """As `find_column`, for a column that will be used: it must be there, with no word among numbers.

    `option` is who asked for it, such as "`target=`".
    """
    found = find_column(table, name)
    if found is None:
        raise missing_column(table, name, option)
    refuse_non_numeric(table, found)
    return found


def missing_column(table: pd.DataFrame, name: str, option: str | None = None) -> InputError:
    """The error for a name that the table lacks, with the likeliest one or a list."""
    folded = {_folded(column): column for column in table.columns}
    close = difflib.get_close_matches(_folded(name), folded, 1)
    hint = f"Did you mean {folded[close[0]]!r}?" if close else f"It has {listed(list(table.columns))}."
    return InputError(
        f"{table_name(table)} has no column {name!r}{f' for {option}' if option else ''}. {hint}"
    )


def as_names(names: Names) -> list[str]:
    """One name, several or none, as a list."""
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def matching(table: pd.DataFrame, patterns: Names, option: str) -> list[str]:
    """The columns that `patterns` name. One that names none is an error, which mentions `option`."""
    found: list[str] = []
    for pattern in as_names(patterns):
        found += wildcard_matches(table, pattern) or [require_column(table, pattern, option)]
    return list(dict.fromkeys(found))


def wildcard_matches(table: pd.DataFrame, pattern: str) -> list[str]:
    """The column of exactly this name, or else those that fit it if * stands for any text."""
    if pattern in table:
        return [pattern]
    wildcard = re.compile(".*".join(map(re.escape, pattern.split("*"))))
    return list(filter(wildcard.fullmatch, table.columns))


@lru_cache(maxsize=2**16)
def _folded(name: object) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


# Ids


@lru_cache(maxsize=2**16)
def is_id_name(name: str) -> bool:
    """Whether a column is named like an id: `ID`, `PatientID`, `subject#`, `Name`, a saved pandas index."""
    return _ID_NAME.fullmatch(name_words(name)) is not None


def is_person_name(name: str) -> bool:
    """Whether a column is named like the id of a patient."""
    return _PERSON_NAME.fullmatch(name_words(name)) is not None


def is_id_column(table: pd.DataFrame, name: str) -> bool:
    """Judge by name and content. Numbers with a word among them must be ruled out first."""
    if is_id_name(name):
        is_outcome = name_words(name) == "case" and _is_yes_or_no(table[name])
        return not (is_outcome or _is_measured(table[name]))
    column = table[name]
    if column.dtype.kind == "O":
        return _tells_rows_apart(column.dropna().astype(str))
    return column.dtype.kind in "iu" and name == table.columns[0] and _counts_rows(table)


def name_words(name: str) -> str:
    """A name as words in lower case: `PatientID` is "patient id"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no ")
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _is_measured(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and bool((column.dropna() % 1 > 0).any())


def _is_yes_or_no(column: pd.Series) -> bool:
    """In a case-control study, `case` is the outcome."""
    values = {str(value).lower().removesuffix(".0") for value in column.dropna().unique()[:3]}
    return values in ({"0", "1"}, {"true", "false"}, {"yes", "no"}, {"case", "control"})


def _tells_rows_apart(cells: pd.Series) -> bool:
    """Text that never repeats, or many codes of one make, as `P001` to `P120` with several rows each.

    A letter and two digits that do not count from 1, as `C10` to `C29`, are diagnoses or other categories.
    """
    distinct = cells.drop_duplicates()
    if len(distinct) == len(cells) > 2:
        return True
    if len(distinct) < max(12, len(cells) / 200):
        return False
    if distinct.str.fullmatch(r"\d{3,}").all():
        return True
    if distinct.str.fullmatch(r"[A-Z](?!01)\d\d").all():
        return False
    return bool(distinct.str.fullmatch(_CODE).all() and distinct.str.rstrip("0123456789").nunique() == 1)


def _counts_rows(table: pd.DataFrame) -> bool:
    """A first column of 1, 2, 3, ... under any name but a coordinate's. In a sorted table it would leak."""
    if len(table) < 10 or table.shape[1] < 3 or not has_header(table) or table.columns[0] == "x":
        return False
    return counts_up(table.iloc[:, 0])


def counts_up(numbers: pd.Series) -> bool:
    """Whether these are 0, 1, 2, ... or 1, 2, 3, ..."""
    values = numbers.to_numpy(np.float64, na_value=np.nan)
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


# Numbers


def numbers(table: pd.DataFrame, name: str) -> NDArray[np.float64]:
    """A column as floats, NaN where missing. A word or an infinity is an error that gives its place."""
    return numeric_matrix(table, [name])[:, 0]


def numeric_matrix(table: pd.DataFrame, names: Sequence[str]) -> NDArray[np.float64]:
    """Several columns as by `numbers`, in a new C-ordered array with a row for each of the table's."""
    found = find_columns(table, names)
    if None in found:
        raise missing_column(table, names[found.index(None)])
    names = [name for name in found if name is not None]
    chosen = table[names]
    for position, (name, dtype) in enumerate(zip(names, chosen.dtypes, strict=True)):
        if dtype.kind not in "biuf":
            chosen.isetitem(position, _parsed(table, name))
    values = np.array(chosen.to_numpy(np.float64, na_value=np.nan), order="C")
    if np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(
            f"{table_name(table)}, {row_place(table, row)}, column {names[column]!r} is infinite. "
            "Correct the value, or empty the cell to mark it as missing."
        )
    return values


def _parsed(table: pd.DataFrame, name: str) -> pd.Series:
    if table[name].dtype.kind == "m":  # one date less another
        return table[name] / pd.Timedelta(days=1)
    refuse_non_numeric(table, name)
    values = pd.to_numeric(table[name].astype(object), errors="coerce")
    words = np.flatnonzero(values.isna() & table[name].notna())
    if words.size:
        raise InputError(non_numeric_message(table, name, int(words[0])))
    return values


def _is_numbers_as_text(table: pd.DataFrame, name: str) -> bool:
    """Measurements that a DataFrame or Parquet file holds as text or as decimal objects."""
    if not _may_hold_numbers(table, name):
        return False
    values = pd.to_numeric(table[name].dropna().head(1000), errors="coerce")
    return bool(values.notna().all() and (values % 1 > 0).any())


def _may_hold_numbers(table: pd.DataFrame, name: str) -> bool:
    """Whether a column is text that is not known to be ids or categories."""
    dtype = table[name].dtype
    return dtype.kind == "O" and not isinstance(dtype, pd.CategoricalDtype) and not is_id_name(name)


def find_non_numeric(table: pd.DataFrame, name: str) -> int | None:
    """The position of the first word in a column that is otherwise numbers."""
    if name.lower() in _MAY_MIX or not _may_hold_numbers(table, name):
        return None
    column = table[name]
    cells = column.array.dropna()
    sample = cells[:: len(cells) // _MOST_JUDGED + 1]
    if not _is_meant_as_numbers([str(cell).strip() for cell in sample.tolist()]):
        return None
    text = as_text(column).str.strip()
    odd = np.flatnonzero(~text.str.fullmatch(r"-?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?", na=True))
    suspects = zip(odd.tolist(), text.iloc[odd].tolist(), strict=True)
    some_lack_percent = not text.dropna().str.endswith("%").all()
    found = (at for at, cell in suspects if is_word(cell) or (cell.endswith("%") and some_lack_percent))
    return next(found, None)


def non_numeric_message(table: pd.DataFrame, name: str, position: int, place: str | None = None) -> str:
    """Where the word is, and what it is. `place` is the row as its file counts it, if that is known."""
    cell = private_name(str(table[name].iloc[position])[:60])
    place = place or row_place(table, position)
    return f"{table_name(table)}, {place}, column {name!r}: {cell!r} is not a number."


def refuse_non_numeric(table: pd.DataFrame, name: str) -> None:
    """Raise if the column is numbers with a word among them."""
    position = find_non_numeric(table, name)
    if position is not None:
        raise InputError(f"{non_numeric_message(table, name, position)} {NON_NUMERIC_ADVICE}")


def _is_meant_as_numbers(cells: list[str]) -> bool:
    numbers = list(filter(is_number, cells))
    if not numbers:
        return False
    words = list(filter(is_word, cells))
    distinct_numbers, distinct_words = set(numbers), set(words)
    if words and len(distinct_numbers) <= 10 and all(map(_GRADE.fullmatch, distinct_words)):
        return not all(len(number) == 1 for number in distinct_numbers)  # grades, as BI-RADS 3, 4a, 4b, 5
    if len(numbers) >= 9 * len(words):
        return True
    if sum(not _NEARLY_A_NUMBER.fullmatch(word) for word in distinct_words) > 5:
        return False
    return len(numbers) > len(words) or len(distinct_numbers) > max(4, 2 * len(distinct_words))
