"""One category that was typed in several ways."""

import re
import unicodedata

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from voxlearn.runtime.remarks import note

_MOST_CATEGORIES = 100
_WORDS = re.compile(r"[^./\\]*[^\W\d_]{2}[^./\\]*\.?")
_TYPOGRAPHY = str.maketrans("–—‘’", "--''")


def unified(file: str, name: str, cells: pd.Series) -> pd.Series:
    """Give `BENIGN` and `benign.` the spelling that the column uses most, lest each count as a class.

    Paths, columns that never repeat, and short codes such as the genotype `Aa` are left alone.
    """
    if pc.count_distinct(pa.array(cells)[:1000]).as_py() > _MOST_CATEGORIES:
        return cells
    spellings = pc.unique(pa.array(cells)).drop_null().to_pylist()
    if len(spellings) > _MOST_CATEGORIES or len(set(map(_folded, spellings))) == len(spellings):
        return cells
    counts = cells.value_counts()
    if counts.max() == 1:
        return cells
    usual: dict[str, str] = {}
    changes = {}
    for spelling in counts.index:
        folded = _folded(spelling)
        is_word = _WORDS.fullmatch(spelling) and (len(folded) > 2 or folded == "no")
        if is_word and usual.setdefault(folded, spelling) != spelling:
            changes[spelling] = usual[folded]
    if not changes:
        return cells
    pairs = ", ".join(f"{odd!r} as {common!r}" for odd, common in list(changes.items())[:5])
    note(f"In column {name!r} of {file}, spellings that differ in case or punctuation are one: read {pairs}.")
    return cells.replace(changes)


def _folded(spelling: str) -> str:
    plain = unicodedata.normalize("NFKC", spelling).translate(_TYPOGRAPHY)
    return " ".join(plain.casefold().removesuffix(".").split())
