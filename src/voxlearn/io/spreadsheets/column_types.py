"""Giving each column of text its type: integers, floats, booleans, ids or categories.

The work is done on a column's distinct spellings, with None last if any cell is empty.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.io.spreadsheets.delimited import ESCAPED
from voxlearn.io.spreadsheets.formats import Hints
from voxlearn.io.spreadsheets.sheets import Row, Sheet, holds_text
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.messages import note, warn
from voxlearn.tables.columns import is_id_name
from voxlearn.tables.spelling import (
    MISSING,
    MISSING_NUMBER,
    THOUSANDS_GAP,
    WITH_COMMA,
    WITH_POINT,
    is_genotype,
    is_number,
    is_word,
    marks_shown,
)

_WITH = {".": re.compile(WITH_POINT), ",": re.compile(WITH_COMMA)}
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，－＋％", "0123456789.,-+%")
_CODE = re.compile(r"\n0[0-9]+\n")
_WHOLE_AS_FLOAT = re.compile(r"(?:0|[1-9][0-9]*)\.0")
_PLAIN = re.compile(r"[ -&(-<>-~]*")  # ASCII, less the two signs that start an escape
_BOOLEANS = {"True", "TRUE", "true", "False", "FALSE", "false"}
_ROUNDED_BY_EXCEL = re.compile(r"[1-9](?:[.,][0-9]{1,5})?E\+[12][0-9]")
_MEASURED = re.compile(r"-?0[.,][0-9]+|-?[0-9]+[.,][0-9]{4,}(?:[eE][-+]?[0-9]+)?|-[0-9]+[.,][0-9]+")
_CASE_LIST_COLUMNS = ("image", "mask", "roi", "series")  # names of files and their parts must stay exact
_MOST_CATEGORIES = 100
_WORDS = re.compile(r"[^./\\]*[^\W\d_]{2}[^./\\]*\.?")
_TYPOGRAPHY = str.maketrans("–—‘’", "--''")


def typed_table(sheet: Sheet, names: list[str], body: pd.DataFrame, hints: Hints) -> pd.DataFrame:
    """The body under its names, each column in the type that its name and all its cells allow."""
    body = body.set_axis([plain_text(name, sheet) for name in names], axis=1)
    text = body.loc[:, holds_text(body)]
    reader = NumberReader(sheet, text)
    # A code such as 999 is blanked later, once it is known which columns are ids.
    missing = [word for word in hints.missing if not is_number(word)]
    typed = {name: _typed(cells, reader, missing, name in hints.text) for name, cells in text.items()}
    return pd.concat([body.drop(columns=text.columns), pd.DataFrame(typed, body.index)], axis=1)[body.columns]


def spellings_of(cells: pd.Series, missing: Sequence[str]) -> tuple[Row, NDArray[np.intp]]:
    """A column's distinct spellings, with None for those that are `missing`, and which one each cell has."""
    codes, spellings = pd.factorize(cells.to_numpy())
    return _blanked(spellings.tolist(), missing) + [None] * bool((codes < 0).any()), codes


def plain_text(cell: str, sheet: Sheet) -> str:
    """Text with each accent in one piece, as everywhere but on a Mac, and without a text file's escapes."""
    if sheet.delimiter and cell[0] in "'=":
        cell = ESCAPED.sub(r"\1\2", cell)
    return unicodedata.normalize("NFC", cell)


class NumberReader:
    """Reads numbers in any spelling. The decimal mark that one column of `text` shows serves the others."""

    def __init__(self, sheet: Sheet, text: pd.DataFrame) -> None:
        self.sheet, self.decimals = sheet, sheet.decimals
        if not self.decimals.shown:
            cells = text.head(50_000 // (text.shape[1] or 1) + 1).to_numpy().ravel()
            self.decimals = replace(self.decimals, shown=marks_shown(cells))

    def floats(self, spellings: Row, cells: pd.Series) -> NDArray[np.float64] | None:
        """The spellings of `cells` as floats, NaN where missing, or None if one is a word."""
        if any(is_word(unicodedata.normalize("NFKC", cell)) for cell in spellings[:3] if cell):
            return None
        mark = self.decimals.mark or ""
        if re.fullmatch(f"[-+0-9eE{mark}]*", "".join(filter(None, spellings))):  # as programs write them
            with suppress(ValueError):
                return np.array([float(cell.replace(",", ".")) if cell else np.nan for cell in spellings])
        is_given = [cell is not None and not MISSING_NUMBER.fullmatch(cell) for cell in spellings]
        given = [cell.translate(_FULL_WIDTH) for cell in compress(spellings, is_given) if cell]
        is_percent = all(cell.endswith("%") for cell in given)
        if is_percent:
            given = [cell.rstrip(" %") for cell in given]
        readings = [_readings(cell) for cell in given]
        if not all(readings):
            return None
        shown, values = marks_shown(given), np.full(len(spellings), np.nan)
        values[is_given] = [self._chosen(*pair, shown, cells) for pair in zip(given, readings, strict=True)]
        return values / 100 if is_percent else values

    def _chosen(self, cell: str, readings: dict[str, float], shown: set[str], cells: pd.Series) -> float:
        """The value of a cell, which like `1,234` may be a number whichever decimal mark is meant."""
        sign = "," if "," in cell else "."
        if len(readings) == 1 or sign not in cell:
            return next(iter(readings.values()))
        if mark := self.decimals.mark_for(sign, shown):
            return readings[mark]
        raise FileFormatError(
            f"{self.sheet.name}, row {cells.str.startswith(cell, na=False).idxmax()}, column {cells.name!r}: "
            f"{cell} could be {cell.replace(',', '.')} or {cell.replace(sign, '')}. "
            'Name the decimal mark with `decimal="point"` or `decimal="comma"`.'
        )


def _readings(cell: str) -> dict[str, float]:
    """The cell's value by each decimal mark that makes it a number."""
    plain = re.sub(THOUSANDS_GAP, "", cell).replace("−", "-")
    return {
        mark: float(plain.replace(thousands, "").replace(mark, "."))
        for mark, thousands in (".,", ",.")
        if _WITH[mark].fullmatch(cell)
    }


def _typed(cells: pd.Series, reader: NumberReader, missing: list[str], is_declared: bool) -> NDArray[Any]:
    name, (spellings, codes) = str(cells.name), spellings_of(cells, missing)
    values: Row | NDArray[Any]
    if is_declared:
        values = _blanked(spellings, MISSING)
    elif is_id_name(name):
        values = _ids(spellings, cells, reader)
    else:
        values = _values(spellings, cells, reader)
    if isinstance(values, np.ndarray):
        return values[codes]
    if not _PLAIN.fullmatch("".join(filter(None, values))):
        values = [cell and plain_text(cell, reader.sheet) for cell in values]
    words = np.array([cell or np.nan for cell in values], object)
    is_exact = is_declared or is_id_name(name) or name.lower() in _CASE_LIST_COLUMNS
    if is_exact or len(values) > _MOST_CATEGORIES:
        return words[codes]
    return _unified(reader.sheet.name, name, words, np.bincount(codes % len(words)))[codes]


def _values(spellings: Row, cells: pd.Series, reader: NumberReader) -> Row | NDArray[Any]:
    """Numbers if every cell allows and none is a code like `007`, else booleans or text."""
    values = reader.floats(spellings, cells)
    if values is None:
        if _BOOLEANS.issuperset(spellings):
            return np.array([str(cell).lower() == "true" for cell in spellings])
        return _blanked(spellings, MISSING)
    is_missing = np.isnan(values)
    if (np.floor(values) < values).any():
        return values
    known = _blanked(spellings, list(compress(spellings, is_missing)))
    lines = "\n".join(filter(None, known))
    if _CODE.search(f"\n{lines}\n"):
        return known
    if (np.abs(values) >= 2**53).any():  # as floats, neighbouring codes would merge
        return _integers_or_text(known) if re.fullmatch(r"[-0-9\n]+", lines) else values
    if is_missing.any() or re.search(r"(?m)[.eE]|,0+$", lines):
        return values
    return values.astype(np.int64)


def _ids(spellings: Row, cells: pd.Series, reader: NumberReader) -> Row | NDArray[Any]:
    """Ids as they were written: integers only if these print the same and none is missing."""
    first = list(filter(None, spellings[:100]))
    if any(map(_ROUNDED_BY_EXCEL.fullmatch, first)):
        warn(f"Column {cells.name!r} of {reader.sheet.name} holds ids that Excel has rounded, like 1.23E+11.")
    if any(map(is_word, first[:3])):
        return spellings
    if any(map(_MEASURED.fullmatch, first)) and (values := reader.floats(spellings, cells)) is not None:
        return values  # only named like an id, as the texture feature `glcm_Id` is
    known = _blanked(spellings, MISSING)
    if all(map(_WHOLE_AS_FLOAT.fullmatch, filter(None, known))):  # once in a column with gaps
        known = [cell and cell.removesuffix(".0") for cell in known]
    lines = "\n".join(filter(None, known))
    if not re.fullmatch(r"[0-9]+(\n[0-9]+)*", lines) or _CODE.search(f"\n{lines}\n"):
        return spellings
    return _integers_or_text(known)


def _integers_or_text(spellings: Row) -> Row | NDArray[np.int64]:
    try:
        return np.array(spellings, np.int64)
    except (TypeError, ValueError, OverflowError):  # one is missing, or has over 18 digits
        return spellings


def _blanked(spellings: Row, missing: Iterable[str | None]) -> Row:
    words = set(missing)
    return [None if cell in words else cell for cell in spellings]


def _unified(file: str, name: str, cells: NDArray[Any], frequencies: NDArray[np.intp]) -> NDArray[Any]:
    """Give `BENIGN` and `benign.` the spelling that the column uses most, lest each count as a class.

    Paths and columns that never repeat are left alone. Short codes, such as the genotype `Aa`, keep their
    case.
    """
    counts: Counter[Any] = Counter()
    for cell, frequency in zip(cells, frequencies.tolist(), strict=True):
        counts[cell] += frequency
    del counts[np.nan]
    usual: dict[str, str] = {}
    changes = {}
    for spelling, _ in counts.most_common():
        plain = unicodedata.normalize("NFKC", spelling).translate(_TYPOGRAPHY)
        folded = " ".join(plain.removesuffix(".").split())
        if (len(folded) > 2 or folded.casefold() == "no") and not is_genotype(spelling):
            folded = folded.casefold()
        if _WORDS.fullmatch(spelling) and usual.setdefault(folded, spelling) != spelling:
            changes[spelling] = usual[folded]
    if not changes or len(counts) == counts.total():
        return cells
    pairs = ", ".join(f"{odd!r} as {common!r}" for odd, common in list(changes.items())[:5])
    note(f"In column {name!r} of {file}, spellings that differ in case or punctuation are one: read {pairs}.")
    return np.array([changes.get(cell, cell) for cell in cells], object)
