"""Ordered grades as scores, so that a model can be compared with a reader's BI-RADS or a stage."""

import re

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Floats
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note
from voxlearn.tables.columns import numbers

_MOST_GRADES = 20
_ROMAN = ["i", "ii", "iii", "iv", "v", "vi"]
# The scale's name, a digit or a Roman numeral, and a subgrade: BI-RADS 4a, T1b, stage IIIA2.
_GRADE = re.compile(r"(?:([a-z -]*?)[ -]?(\d)|([a-z -]+ )?(iv|vi?|i{1,3})) ?([a-dx]\d?)?")
_WORDS = (
    ("very low", "low", "intermediate", "medium", "moderate", "high", "very high"),
    ("none", "minimal", "mild", "moderate", "marked", "severe"),
)


def score_values(table: pd.DataFrame, name: str) -> Floats:
    """A column's numbers, or its grades' places in their order, from 2 so that none is a probability."""
    column = table[name]
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        places = {grade: place for place, grade in enumerate(column.cat.categories)}
    elif column.dtype.kind != "O" or not (places := _places(column.dropna().unique().tolist())):
        return numbers(table, name)
    note(
        f"'{name}' holds grades, in the order {listed(sorted(places, key=places.__getitem__), _MOST_GRADES)}."
    )
    return column.astype(object).map(places).to_numpy(np.float64) + 2


def _places(grades: list[object]) -> dict[object, int]:
    """Each grade's place in the order, or nothing if they are plain numbers or their order is not plain."""
    texts = {grade: text for grade in grades if (text := " ".join(str(grade).casefold().split()))}
    if len(set(texts.values())) > _MOST_GRADES or all(text.isdigit() for text in texts.values()):
        return {}
    for words in _WORDS:
        if set(texts.values()) <= set(words):
            return {grade: words.index(text) for grade, text in texts.items()}
    keys, scales = {}, set()
    for grade, text in texts.items():
        if not (match := _GRADE.fullmatch(text)):
            return {}
        scales.add(re.sub("[ -]", "", match[1] or match[3] or ""))
        keys[grade] = int(match[2] or _ROMAN.index(match[4]) + 1), match[5] or ""
    if len(scales - {""}) > 1:
        return {}
    order = sorted(set(keys.values()))
    return {grade: order.index(key) for grade, key in keys.items()}
