"""Finding a follow-up, and a model's risks, survival and risk groups, in a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.datasets.follow_up_columns import find_survival
from voxlearn.datasets.outcome import Predictions
from voxlearn.datasets.survival_outcome import RISK_GROUPS, SURVIVAL_AT, Survival
from voxlearn.evaluation.output_columns import OutputColumns
from voxlearn.metrics.thresholds import ThresholdRule
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note
from voxlearn.tables.columns import find_column, numbers, require_column
from voxlearn.tables.origin import table_name


def find_survival_columns(
    table: pd.DataFrame,
    target: str,
    event: str,
    positive: object,
    horizon: float | None,
    scores: Sequence[str],
    prediction: str | None,
) -> tuple[Survival, OutputColumns]:
    """The outcome, and the columns named or else those that `predict` writes. A prediction is a survival."""
    written = {
        name: time
        for name in table
        if name.startswith(SURVIVAL_AT)
        and (time := pd.to_numeric(name.removeprefix(SURVIVAL_AT), errors="coerce")) > 0
    }
    own = [name for name in (find_column(table, "score"), find_column(table, "risk")) if name]
    if prediction is None and set(scores) <= set(own):
        prediction = next((name for name, time in written.items() if horizon in (None, time)), None)
    scores = scores or own[: prediction is None or prediction in written]
    if not (scores or prediction):
        raise InputError(f"Name the model's risk in {table_name(table)} with `score=`.")
    columns = OutputColumns.find(table, target, scores, prediction)
    if columns.prediction:
        stated = written.get(columns.prediction, horizon)
        if stated is None or horizon not in (None, stated):
            raise InputError(f"'{columns.prediction}' is a survival at one time. Give that as `horizon=`.")
        horizon = stated
    outcome = find_survival(table, columns.target, event, positive, horizon)
    return outcome, replace(columns, event=require_column(table, event, "`event=`"))


def read_risks(
    table: pd.DataFrame,
    outcome: Survival,
    columns: OutputColumns,
    kept: NDArray[np.bool_],
    rule: ThresholdRule,
) -> tuple[Predictions[Any], dict[str, Floats]]:
    """The predictions of the `kept` rows, and each score that is to be compared."""
    rows, y = outcome.read(table)
    scores = {name: numbers(table, name)[kept] for name in columns.scores}
    chances = None
    if columns.prediction:
        chances = 1 - numbers(table, columns.prediction)[kept]
        if chances.min() < 0 or chances.max() > 1:
            raise InputError(
                f"With `event=`, `prediction=` is the chance of being free of the event at the horizon, but "
                f"'{columns.prediction}' does not lie between 0 and 1. Give a risk with `score=`."
            )
    risk = np.asarray(next(iter(scores.values()), chances))
    groups = np.zeros(len(risk), np.intp)
    if rule.is_fixed:
        groups[risk >= rule.threshold] = 1
    elif rule.is_given:
        raise InputError("Risk groups need a cut that was set on other data. Give it as `threshold=`.")
    elif "risk_group" in table and table["risk_group"][kept].isin(RISK_GROUPS).all():
        groups[table["risk_group"].to_numpy()[kept] == RISK_GROUPS[1]] = 1
    else:
        note("For the curves of a low and a high risk group, give the training data's cut as `threshold=`.")
    return Predictions(outcome, y[kept[rows]], groups, risk, chances), scores
