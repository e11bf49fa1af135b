"""One category that was typed in several ways."""

import re
import unicodedata

import pandas as pd

from voxlearn.runtime.remarks import note

_MOST_CATEGORIES = 100
_WORDS = re.compile(r"[^./\\]*[^\W\d_]{2}[^./\\]*\.?")
_TYPOGRAPHY = str.maketrans("–—‘’", "--''")


def unified(file: str, name: str, cells: pd.Series) -> pd.Series:
    """Give `BENIGN` and `benign.` the spelling that the column uses most, lest each count as a class.

    Paths, columns that never repeat, and short codes such as the genotype `Aa` are left alone.
    """
    if cells.iloc[:1000].nunique() > _MOST_CATEGORIES:
        return cells
    counts = cells.value_counts()
    if len(counts) > min(_MOST_CATEGORIES, counts.sum() - 1):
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
