"""Which class each column of scores is for."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.ranking import Floats
from voxlearn.metrics.classes import class_key, listed
from voxlearn.metrics.probabilities import are_probabilities
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.remarks import note

_CLASS_COLUMN = re.compile(r"(?i)(?:probability|proba?|p|score)[_ .:(-]+(.+?)\)?")


def with_scored_classes(names: Sequence[str], columns: Sequence[str]) -> tuple[str, ...]:
    """`names`, then the classes that have a `probability_` column but no case, as in a small test set."""
    keys = set(map(class_key, names))
    named = [_class_named(column) for column in columns if column.casefold().startswith("probability_")]
    lacking = [name for name in named if class_key(name) not in keys]
    return (*names, *lacking) if keys <= set(map(class_key, named)) else tuple(names)


def positive_scores(scores: dict[str, Floats], names: Sequence[str], positive: int) -> dict[str, Floats]:
    """Scores that rise with the positive class. The other class's probability is turned around."""
    owned = _columns_by_class(list(scores), names)
    if all(owned):
        matrix = np.column_stack([scores[column] for column in owned if column])
        if len(names) > 2 or are_probabilities(matrix):
            return {
                name: values
                for name, values in scores.items()
                if name not in owned or name == owned[positive]
            }
    negative = owned[1 - positive] if len(names) == 2 else None
    if negative is None or not are_probabilities(scores[negative]):
        return scores
    if names[1 - positive].isdigit() and not negative.casefold().startswith("prob"):
        return scores  # score_0 may be the first of several models
    note(f"'{negative}' is the negative class's probability, so 1 less it was used.")
    return scores | {negative: 1 - scores[negative]}


def score_matrix(scores: dict[str, Floats], names: Sequence[str], truth: NDArray[np.intp]) -> Floats:
    """One column per class: matched by name, or else in the order given if the scores bear that out."""
    owned = _columns_by_class(list(scores), names)
    if all(owned):
        return np.column_stack([scores[column] for column in owned if column])
    matrix = np.column_stack(list(scores.values()))
    if len(scores) == len(names) and len(np.unique(truth)) == len(names):
        means = np.array([matrix[truth == code].mean(0) for code in range(len(names))])
        if (means.argmax(0) == np.arange(len(names))).all():
            pairs = ", ".join(f"'{column}' for '{name}'" for column, name in zip(scores, names, strict=True))
            note(f"The scores were taken in the order of the classes: {pairs}.")
            return matrix
    raise InputError(
        f"The truth has {len(names)} classes ({listed(names)}). Give --score one column for each, named "
        f"like probability_{names[0]}, or score one class against the rest with --positive."
    )


def _columns_by_class(columns: Sequence[str], names: Sequence[str]) -> list[str | None]:
    by_key = {class_key(_class_named(column)): column for column in columns}
    return [by_key.get(class_key(name)) for name in names]


def _class_named(column: str) -> str:
    return match[1] if (match := _CLASS_COLUMN.fullmatch(column)) else column
