"""Class labels as people type them, and which class is the positive one."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note
from voxlearn.tables.spelling import is_genotype

Task = Literal["classes", "regression"]

Key = tuple[float, str]
"""What the spellings of one class share. Numbers sort by value, before words."""

_TRUTH_VALUES = {"true": "1", "false": "0"}
_POSITIVE_WORDS = ("yes", "malignant", "positive")
_POSITIVE_AND_NEGATIVE = (("1", "0"), ("1", "-1"), ("255", "0"), ("y", "n"), ("pos", "neg"))
_OPPOSITES = {"0": "1", "false": "True", "no": "yes", "benign": "malignant", "negative": "positive"}
_MOST_NUMBERED_CLASSES = 20


def encode_classes(*columns: ArrayLike) -> tuple[tuple[str, ...], list[NDArray[np.intp]]]:
    """The sorted names of the classes in `columns`, and each column as indices into them; -1 is missing.

    Labels that differ only in case or spaces are one class, under its commonest spelling. So are 1, 1.0
    and true. Capitals do count in genotypes such as `Aa`, and in a column of pandas' type `category`.

    >>> encode_classes(["Benign", "benign ", None, "benign", "cyst"])
    (('benign', 'cyst'), [array([ 0,  0, -1,  0,  1])])
    """
    factors = [_factorise(column) for column in columns]
    key_of = class_key
    if any(_capitals_count(column, texts) for column, (texts, _) in zip(columns, factors, strict=True)):
        key_of = _key_with_capitals
    spellings: dict[Key, Counter[str]] = {}
    for texts, codes in factors:
        for text, count in zip(texts, np.bincount(codes[codes >= 0]).tolist(), strict=True):
            if text.strip():
                spellings.setdefault(key_of(text), Counter())[text] += count
    indices = {key: index for index, key in enumerate(sorted(spellings))}
    names = tuple(_commonest(spellings[key]) for key in indices)
    lookups = (np.array([*(indices.get(key_of(text), -1) for text in texts), -1]) for texts, _ in factors)
    return names, [lookup[codes] for lookup, (_, codes) in zip(lookups, factors, strict=True)]


def class_key(label: object) -> Key:
    text = "".join(str(label).split()).casefold()
    try:
        number = float(_TRUTH_VALUES.get(text, text))
    except ValueError:
        return math.inf, text
    is_exact = abs(number) < 2**53 and "_" not in text  # Python would read 1_2 as twelve
    return (number, "") if is_exact else (math.inf, text)


def class_places(names: Sequence[object], among: Sequence[object]) -> NDArray[np.intp]:
    """The index in `among` of each of `names`, however it is spelt there, or -1."""
    places = {class_key(label): place for place, label in enumerate(among)}
    exact = {_key_with_capitals(label): place for place, label in enumerate(among)}
    found = [exact.get(_key_with_capitals(name), places.get(class_key(name), -1)) for name in names]
    return np.array(found, np.intp)


def positive_class(names: Sequence[str], positive: object = None) -> int:
    """The index of the positive class: the one named, or else the one that can be inferred safely."""
    index = int(class_places([_inferred(names) if positive is None else positive], names)[0])
    if index < 0:
        problem = (
            "It is not clear which class is the positive one"
            if positive is None
            else f"The positive class '{positive}' does not occur"
        )
        raise InputError(f"{problem}. The classes are {listed(names)}: name one with `positive=`.")
    note(f"The positive class is '{names[index]}'.")
    return index


def with_other_class(names: tuple[str, ...], positive: object = None) -> tuple[str, ...]:
    """Where only negatives occur, add the positive class: the one named, or their plain opposite."""
    if len(names) != 1:
        return names
    other = _OPPOSITES.get(names[0].casefold()) if positive is None else str(positive)
    return names if other is None or class_key(other) == class_key(names[0]) else (*names, other)


def holds_quantities(values: ArrayLike) -> bool:
    """Whether a target is measured rather than named: fractions, or too many whole numbers for classes."""
    numbers = np.asarray(values)
    if numbers.dtype.kind not in "iuf":
        return False
    numbers = numbers[~np.isnan(numbers)]
    distinct = np.unique(numbers)
    mostly_single = len(distinct) > max(5, len(numbers) / 3)
    many = len(distinct) > _MOST_NUMBERED_CLASSES or mostly_single
    return len(distinct) > 2 and bool(many or (distinct != np.rint(distinct)).any())


def _key_with_capitals(label: object) -> Key:
    number, text = class_key(label)
    return number, text and "".join(str(label).split())


def _capitals_count(column: ArrayLike, texts: list[str]) -> bool:
    if str(getattr(column, "dtype", "")) != "category":
        texts = list(filter(is_genotype, texts))
    return len(set(map(class_key, texts))) < len(set(map(_key_with_capitals, texts)))


def _factorise(column: ArrayLike) -> tuple[list[str], NDArray[np.intp]]:
    import pandas as pd

    values: Any = column if hasattr(column, "dtype") else np.array(column, dtype=object)
    codes, labels = pd.factorize(values.ravel() if isinstance(values, np.ndarray) else values)
    return [str(label).removesuffix(".0") for label in labels], codes


def _commonest(spellings: Counter[str]) -> str:
    tidied: Counter[str] = Counter()
    for text, count in spellings.items():
        tidied[" ".join(text.split())] += count
    name = max(tidied, key=lambda text: (tidied[text], text))
    if len(spellings) > 1:
        note(f"The labels {listed(sorted(spellings))} are taken as one class, '{name}'.")
    return name


def _inferred(names: Sequence[str]) -> str:
    """The label that is safe to take as positive, or else the empty one, which is no class."""
    keys = {class_key(name) for name in names}
    found = [word for word in _POSITIVE_WORDS if class_key(word) in keys]
    found += [yes for yes, no in _POSITIVE_AND_NEGATIVE if keys <= {class_key(yes), class_key(no)}][:1]
    return found[0] if len(found) == 1 and len(names) <= 2 else ""
