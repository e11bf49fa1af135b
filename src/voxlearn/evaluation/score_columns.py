"""Which class each column of scores is for."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.metrics.classes import class_key
from voxlearn.metrics.probabilities import are_probabilities
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note

_KIND = r"(?:probabilit(?:y|ies)|prob[as]?|pred(?:icted|iction)?|score|logit|class|p|y)"
_BEFORE_THE_CLASS = re.compile(rf"(?i:{_KIND}(?:[_ .:(-]{_KIND})*)(?:[_ .:(-]+?|(?=[0-9A-Z]))(.+?)\)?")
_AFTER_THE_CLASS = re.compile(rf"(.+?)(?i:[_ .-]{_KIND})+")


def with_scored_classes(names: Sequence[str], scores: dict[str, Floats]) -> tuple[str, ...]:
    """`names`, then the classes that have a probability but no case, as in a small test set."""
    columns = columns_by_class(list(scores), names)
    if not all(columns) or not are_probabilities(np.column_stack(list(scores.values()))):
        return tuple(names)
    return (*names, *(_class_named(name) for name in scores if name not in columns))


def positive_scores(scores: dict[str, Floats], names: Sequence[str], positive: int) -> dict[str, Floats]:
    """Scores that rise with the positive class. Columns that belong to other classes are not other models."""
    columns = columns_by_class(list(scores), names)
    own, others = columns[positive], [name for name in columns if name and name != columns[positive]]
    if own and all(columns) and others:
        total = sum(scores[name] for name in (own, *others))
        if len(names) > 2 or np.ptp(total) <= 0.021 * abs(np.mean(total)):  # shares, perhaps rounded
            return {name: values for name, values in scores.items() if name not in others}
        if not names[positive].isdigit() or "logit" in own.casefold():
            note(f"The score is '{own}' less '{others[0]}'.")
            return {own: scores[own] - scores[others[0]]}
    elif len(names) == 2 and others and _is_probability_of_class(others[0], scores[others[0]]):
        note(f"'{others[0]}' is the negative class's probability, so 1 less it was used.")
        return scores | {others[0]: 1 - scores[others[0]]}
    if len(scores) > 1 and are_probabilities(np.column_stack(list(scores.values()))):
        raise InputError(
            f"{listed(list(scores))} add up to 1, so they are one model's probabilities. "
            f"Give --score only that of '{names[positive]}'."
        )
    return scores


def score_matrix(scores: dict[str, Floats], names: Sequence[str], truth: NDArray[np.intp]) -> Floats:
    """One column per class: matched by name, or else in the order given if the scores bear that out."""
    columns = columns_by_class(list(scores), names)
    if all(columns):
        return np.column_stack([scores[column] for column in columns if column])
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


def columns_by_class(columns: Sequence[str], names: Sequence[str]) -> list[str | None]:
    """Each class's column, if one is named for it: `cyst`, `probability_cyst`, `P(cyst)`, `cyst_prob`."""
    by_key = {class_key(spelling(column)): column for spelling in (_class_named, str) for column in columns}
    return [by_key.get(class_key(name)) for name in names]


def _class_named(column: str) -> str:
    if column.startswith("probability_"):  # as `predict` writes it, whatever the class is called
        return column.removeprefix("probability_")
    match = _BEFORE_THE_CLASS.fullmatch(column) or _AFTER_THE_CLASS.fullmatch(column)
    return match[1] if match else column


def _is_probability_of_class(column: str, scores: Floats) -> bool:
    """`score_0` and `p0` may be the first of several models."""
    return are_probabilities(scores) and ("prob" in column.casefold() or not _class_named(column).isdigit())
