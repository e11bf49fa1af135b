"""Finding the truth, the predictions and the scores in a table, and which class each score is for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.datasets.class_outcome import Classes, against_the_rest
from voxlearn.datasets.outcome import Predictions
from voxlearn.datasets.quantity_outcome import Quantity
from voxlearn.evaluation.grades import score_values
from voxlearn.metrics.class_labels import (
    Task,
    class_key,
    encode_classes,
    holds_quantities,
    positive_class,
    with_other_class,
)
from voxlearn.metrics.classification import check_class_count
from voxlearn.metrics.probabilities import are_probabilities
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note, warn
from voxlearn.tables.columns import numeric_matrix, require_column
from voxlearn.tables.origin import table_name

_KIND = r"(?:probabilit(?:y|ies)|prob[as]?|pred(?:icted|iction)?|score|logit|class|p|y)"
_BEFORE_THE_CLASS = re.compile(rf"(?i:{_KIND}(?:[_ .:(-]{_KIND})*)(?:[_ .:(-]+?|(?=[0-9A-Z]))(.+?)\)?")
_AFTER_THE_CLASS = re.compile(rf"(.+?)(?i:[_ .-]{_KIND})+")


@dataclass(frozen=True)
class OutputColumns:
    """The columns that hold a model's output, by the table's own names."""

    target: str
    scores: list[str]
    prediction: str | None
    event: str | None = None

    @classmethod
    def find(cls, table: pd.DataFrame, target: str, scores: Sequence[str], prediction: str | None) -> Self:
        """The columns named; if none is, those that `predict` writes, or one called `score`."""
        target = require_column(table, target, "`target=`")
        if not scores and prediction is None:
            others = {name.casefold(): name for name in table.columns if name != target}
            scores = [name for key, name in others.items() if key.startswith("probability_")]
            scores = scores or [others[key] for key in ("probability", "score") if key in others][:1]
            prediction = others.get("prediction")
            if found := [name for name in (prediction, *scores) if name]:
                note(f"The model's output was taken from {listed(found)}.")
        scores = list(dict.fromkeys(require_column(table, name, "`score=`") for name in scores))
        prediction = prediction and require_column(table, prediction, "`prediction=`")
        if target in (*scores, prediction):
            raise InputError(f"'{target}' is the truth, so it cannot be the model's output too.")
        return cls(target, scores, prediction)

    @property
    def truths(self) -> list[str]:
        return [self.target, *filter(None, [self.event])]

    @property
    def outputs(self) -> list[str]:
        return [*self.scores, *filter(None, [self.prediction])]


def complete_rows(table: pd.DataFrame, columns: OutputColumns) -> NDArray[np.bool_]:
    """The rows that have a truth and every output. The others are counted in a warning."""
    used = table[[*columns.truths, *columns.outputs]]
    gaps = used.isna()
    for name in used.select_dtypes(exclude=["number", "bool"]):
        gaps[name] |= used[name].astype("str").str.strip() == ""
    kept = ~gaps.any(axis=1).to_numpy()
    where = listed(list(gaps.columns[gaps.any()]))
    if not kept.any():
        raise InputError(
            f"No row of {table_name(table)} has a value in each of {listed(list(used.columns))}."
        )
    if not kept.all():
        warn(f"{np.count_nonzero(~kept):,} of {len(kept):,} rows were left out for an empty cell in {where}.")
    return kept


def read_predictions(
    table: pd.DataFrame, columns: OutputColumns, kept: NDArray[np.bool_], task: Task | None, positive: object
) -> tuple[Predictions[Any], dict[str, Floats]]:
    """The predictions of the `kept` rows, and for two classes each score that is to be compared."""
    if task is not None:
        check_choice("`task=`", task, get_args(Task))
    elif positive is None and len(columns.scores) <= 2 and _is_quantity(table, columns):
        note(f"'{columns.target}' was taken as a quantity. If it holds classes, add `task='classes'`.")
        task = "regression"
    if task == "regression":
        return _read_quantities(table, columns, kept), {}
    return _read_classes(table, columns, kept, positive)


def _read_quantities(
    table: pd.DataFrame, columns: OutputColumns, kept: NDArray[np.bool_]
) -> Predictions[Quantity]:
    if len(columns.outputs) != 1:
        raise InputError(
            f"A quantity has one prediction; got {listed(columns.outputs)}. Name it with `prediction=`."
        )
    truth, prediction = numeric_matrix(table, [columns.target, *columns.outputs])[kept].T.copy()
    return Predictions(Quantity(columns.target), truth, prediction)


def _read_classes(
    table: pd.DataFrame, columns: OutputColumns, kept: NDArray[np.bool_], positive: object
) -> tuple[Predictions[Classes], dict[str, Floats]]:
    """Without a column of predictions, the likeliest of many classes is predicted. Two need a threshold."""
    labels = [table[name][kept] for name in (columns.target, columns.prediction) if name]
    names, codes = encode_classes(*labels)
    scores = {name: score_values(table, name)[kept] for name in columns.scores}
    names = _with_scored_classes(names, scores)
    if columns.prediction and not all(_columns_by_class(columns.scores, names)):
        _check_predicted(columns, names, *codes)
    check_class_count(len(names))
    names = with_other_class(names, positive)
    if len(names) > 2 and positive is None:
        matrix = _score_matrix(scores, names, codes[0]) if scores else None
        predicted = codes[1] if matrix is None or columns.prediction else matrix.argmax(1)
        return _with_scores(Predictions(Classes(columns.target, names), codes[0], predicted), matrix), {}
    index = positive_class(names, positive)
    if len(names) > 2:
        warn(f"These classes count as negative: {listed([name for name in names if name != names[index]])}.")
    scores = _positive_scores(scores, names, index)
    predictions = against_the_rest(columns.target, names, index, codes[0], codes[-1])
    return _with_scores(predictions, next(iter(scores.values()), None)), scores


def _with_scores(predictions: Predictions[Classes], scores: Floats | None) -> Predictions[Classes]:
    probabilities = scores if scores is not None and are_probabilities(scores) else None
    return replace(predictions, scores=scores, probabilities=probabilities)


def _is_quantity(table: pd.DataFrame, columns: OutputColumns) -> bool:
    """Whether the truth is a quantity. Whole numbers could be classes, and there the predictions tell."""
    rows = table[list({columns.target, *columns.outputs})].dropna()
    truth, predicted = (
        pd.to_numeric(rows[name], errors="coerce").to_numpy(np.float64)
        for name in (columns.target, columns.prediction or columns.target)
    )
    if not (np.isfinite(truth).all() and np.isfinite(predicted).all()):
        return not np.isnan(truth).any() and holds_quantities(truth)
    values = set(truth)
    is_yes_or_no = values <= {0, 1} or (len(values) == 2 and not (truth % 1).any())
    if columns.prediction and (predicted % 1).any() and not is_yes_or_no:
        return True
    # Numbered classes are often hit exactly, and a miss lands anywhere. A count is missed by a little.
    misses = np.abs(predicted - truth)[predicted != truth]
    is_nominal = 0 < len(misses) < len(truth) / 2 and np.median(misses) > truth.std() / 2
    return holds_quantities(truth) and not is_nominal


def _check_predicted(
    columns: OutputColumns, names: Sequence[str], truth: NDArray[Any], predicted: NDArray[Any]
) -> None:
    """Predicted labels that are never true are probably another coding of the classes."""
    true_codes = np.unique(truth)
    unknown = [names[code] for code in np.setdiff1d(predicted, true_codes)]
    if not unknown or (len(true_codes) == 1 and len(names) == 2):
        return
    problem = f"'{columns.prediction}' holds {listed(unknown, 4)}, which '{columns.target}' never does"
    if len(true_codes) == 2 or not np.isin(predicted, true_codes).any():
        raise InputError(
            f"{problem}: its classes are {listed([names[code] for code in true_codes])}. "
            "Use the same labels in both columns, or give scores with `score=`."
        )
    warn(f"{problem}. Those predictions count as wrong.")


def _with_scored_classes(names: Sequence[str], scores: dict[str, Floats]) -> tuple[str, ...]:
    """`names`, then the classes that have a probability but no case, as in a small test set."""
    columns = _columns_by_class(list(scores), names)
    if not all(columns) or not are_probabilities(np.column_stack(list(scores.values()))):
        return tuple(names)
    return (*names, *(_class_named(name) for name in scores if name not in columns))


def _positive_scores(scores: dict[str, Floats], names: Sequence[str], positive: int) -> dict[str, Floats]:
    """Scores that rise with the positive class. Columns that belong to other classes are not other models."""
    columns = _columns_by_class(list(scores), names)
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
            f"Give `score=` only that of '{names[positive]}'."
        )
    return scores


def _score_matrix(scores: dict[str, Floats], names: Sequence[str], truth: NDArray[np.intp]) -> Floats:
    """One column per class: matched by name, or else in the order given if the scores bear that out."""
    columns = _columns_by_class(list(scores), names)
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
        f"The truth has {len(names)} classes ({listed(names)}). Give `score=` one column for each, named "
        f"like probability_{names[0]}, or score one class against the rest with `positive=`."
    )


def _columns_by_class(columns: Sequence[str], names: Sequence[str]) -> list[str | None]:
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
