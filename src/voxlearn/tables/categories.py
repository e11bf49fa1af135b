"""One category that was typed in several ways."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from voxlearn.runtime.messages import note

_MOST_CATEGORIES = 100
_WORDS = re.compile(r"[^./\\]*[^\W\d_]{2}[^./\\]*\.?")
_TYPOGRAPHY = str.maketrans("–—‘’", "--''")


def unified(file: str, name: str, cells: pa.Array) -> pa.Array:
    """Give `BENIGN` and `benign.` the spelling that the column uses most, lest each count as a class.

    Paths, columns that never repeat, and short codes such as the genotype `Aa` are left alone.
    """
    if len(cells) > 1000 and len(cells[:1000].unique()) > _MOST_CATEGORIES:
        return cells
    spellings, counts = cells.drop_null().value_counts().flatten()
    if len(spellings) > _MOST_CATEGORIES or len(spellings) == len(cells) - cells.null_count:
        return cells
    count_of = dict(zip(spellings.to_pylist(), counts.to_pylist(), strict=True))
    usual: dict[str, str] = {}
    changes = {}
    for spelling in sorted(count_of, key=count_of.__getitem__, reverse=True):
        folded = _folded(spelling)
        is_word = _WORDS.fullmatch(spelling) and (len(folded) > 2 or folded == "no")
        if is_word and usual.setdefault(folded, spelling) != spelling:
            changes[spelling] = usual[folded]
    if not changes:
        return cells
    pairs = ", ".join(f"{odd!r} as {common!r}" for odd, common in list(changes.items())[:5])
    note(f"In column {name!r} of {file}, spellings that differ in case or punctuation are one: read {pairs}.")
    replacements = pa.array([changes.get(spelling, spelling) for spelling in count_of], cells.type)
    return replacements.take(pc.index_in(cells, spellings))


def _folded(spelling: str) -> str:
    plain = unicodedata.normalize("NFKC", spelling).translate(_TYPOGRAPHY)
    return " ".join(plain.casefold().removesuffix(".").split())
