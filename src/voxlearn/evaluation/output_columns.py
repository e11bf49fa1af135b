"""Finding the truth, the predictions and the scores in a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.evaluation.predictions import Predictions, against_the_rest
from voxlearn.evaluation.score_columns import (
    columns_by_class,
    positive_scores,
    score_matrix,
    with_scored_classes,
)
from voxlearn.metrics.classes import Task, encode_classes, holds_quantities, positive_class, with_other_class
from voxlearn.metrics.classification import check_class_count
from voxlearn.metrics.probabilities import are_probabilities
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note, warn
from voxlearn.tables.columns import numeric_matrix, require_column
from voxlearn.tables.origin import table_name


@dataclass(frozen=True)
class OutputColumns:
    """The columns that hold a model's output, by the table's own names."""

    target: str
    scores: list[str]
    prediction: str | None

    @classmethod
    def find(cls, table: pd.DataFrame, target: str, scores: Sequence[str], prediction: str | None) -> Self:
        """The columns named; if none is, those that `predict` writes, or one called `score`."""
        target = require_column(table, target, "--target")
        if not scores and prediction is None:
            others = {name.casefold(): name for name in table.columns if name != target}
            scores = [name for key, name in others.items() if key.startswith("probability_")]
            scores = scores or [others[key] for key in ("probability", "score") if key in others][:1]
            prediction = others.get("prediction")
            if found := [name for name in (prediction, *scores) if name]:
                note(f"The model's output was taken from {listed(found)}.")
        scores = list(dict.fromkeys(require_column(table, name, "--score") for name in scores))
        prediction = prediction and require_column(table, prediction, "--prediction")
        if target in (*scores, prediction):
            raise InputError(f"'{target}' is the truth, so it cannot be the model's output too.")
        return cls(target, scores, prediction)

    @property
    def outputs(self) -> list[str]:
        return [*self.scores, *filter(None, [self.prediction])]


def complete_rows(table: pd.DataFrame, columns: OutputColumns) -> NDArray[np.bool_]:
    """The rows that have a truth and every output. The others are counted in a warning."""
    used = table[[columns.target, *columns.outputs]]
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


def find_task(table: pd.DataFrame, columns: OutputColumns, task: Task | None, positive: object) -> Task:
    if task is not None:
        check_choice("task", task, ("classes", "regression"))
        return task
    if positive is not None or len(columns.scores) > 2 or not _is_quantity(table, columns):
        return "classes"
    note(f"'{columns.target}' was taken as a quantity. If it holds classes, add --task classes.")
    return "regression"


def read_quantities(table: pd.DataFrame, columns: OutputColumns, kept: NDArray[np.bool_]) -> Predictions:
    if len(columns.outputs) != 1:
        raise InputError(
            f"A quantity has one prediction; got {listed(columns.outputs)}. Name it with --prediction."
        )
    truth, prediction = numeric_matrix(table, [columns.target, *columns.outputs])[kept].T.copy()
    return Predictions(truth, prediction)


def read_classes(
    table: pd.DataFrame, columns: OutputColumns, kept: NDArray[np.bool_], positive: object
) -> tuple[Predictions, dict[str, Floats]]:
    """The predictions, and for two classes each score that is to be compared.

    Without a column of predictions, the likeliest of many classes is predicted. For two classes the caller
    must then apply a threshold.
    """
    labels = [table[name][kept] for name in (columns.target, columns.prediction) if name]
    names, codes = encode_classes(*labels)
    scores = dict(zip(columns.scores, numeric_matrix(table, columns.scores)[kept].T.copy(), strict=True))
    names = with_scored_classes(names, scores)
    if columns.prediction and not all(columns_by_class(columns.scores, names)):
        _check_predicted(columns, names, *codes)
    check_class_count(len(names))
    names = with_other_class(names, positive)
    if len(names) > 2 and positive is None:
        matrix = score_matrix(scores, names, codes[0]) if scores else None
        predicted = codes[1] if matrix is None or columns.prediction else matrix.argmax(1)
        return _with_scores(Predictions(codes[0], predicted, names), matrix), {}
    index = positive_class(names, positive)
    if len(names) > 2:
        warn(f"These classes count as negative: {listed([name for name in names if name != names[index]])}.")
    scores = positive_scores(scores, names, index)
    predictions = against_the_rest(codes[0], codes[-1], names, index)
    return _with_scores(predictions, next(iter(scores.values()), None)), scores


def _with_scores(predictions: Predictions, scores: Floats | None) -> Predictions:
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
            "Use the same labels in both columns, or give scores with --score."
        )
    warn(f"{problem}. Those predictions count as wrong.")
