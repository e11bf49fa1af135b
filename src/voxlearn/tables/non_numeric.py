"""Words in columns of numbers."""

import re

import numpy as np
import pandas as pd

from voxlearn.io.spreadsheets.spelling import is_number, is_word
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import private_name
from voxlearn.tables.ids import is_id_name
from voxlearn.tables.origin import declared_text, row_place, table_name

_GRADE = re.compile(r"[0-9][a-cA-C+]")
_NEARLY_A_NUMBER = re.compile(r"\D{0,10}\d+([.,]\d+)?\D{0,10}")
_MAY_MIX = ("spacing", "series", "roi", "region")  # in case lists and feature tables
_MOST_JUDGED = 500


def may_hold_numbers(table: pd.DataFrame, name: str) -> bool:
    """Whether a column is text that is not known to be ids or categories."""
    if is_id_name(name) or name in declared_text(table):
        return False
    dtype = table[name].dtype
    return dtype.kind == "O" and not isinstance(dtype, pd.CategoricalDtype)


def find_stray(table: pd.DataFrame, name: str) -> int | None:
    """The position of the first word in a column that is otherwise numbers."""
    if name.lower() in _MAY_MIX or not may_hold_numbers(table, name):
        return None
    column = table[name]
    cells = column.array.dropna()
    sample = cells[:: len(cells) // _MOST_JUDGED + 1]
    if not _is_meant_as_numbers([str(cell).strip() for cell in sample.tolist()]):
        return None
    text = column.astype("str").str.strip()
    odd = np.flatnonzero(text.notna() & ~text.str.fullmatch(r"-?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?"))
    suspects = zip(odd.tolist(), text.iloc[odd].tolist(), strict=True)
    some_lack_percent = not text.dropna().str.endswith("%").all()
    strays = (at for at, cell in suspects if is_word(cell) or (cell.endswith("%") and some_lack_percent))
    return next(strays, None)


def stray_message(table: pd.DataFrame, name: str, position: int) -> str:
    """Where the word is, and what it is."""
    cell = private_name(str(table[name].iloc[position])[:60])
    return f"{table_name(table)}, {row_place(table, position)}, column {name!r}: {cell!r} is not a number."


def refuse_stray(table: pd.DataFrame, name: str) -> None:
    """Raise if the column is numbers with a word among them."""
    position = find_stray(table, name)
    if position is not None:
        raise InputError(
            f"{stray_message(table, name, position)} Correct it, add --missing WORD if it stands for "
            "a missing value, or add --text COLUMN if the column holds categories."
        )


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
