"""Evaluating any model's predictions."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any, Literal

import numpy as np
import pandas as pd

from voxlearn.algorithms.supervised.ranking import Floats
from voxlearn.metrics.auc_intervals import auc_interval, compare_aucs
from voxlearn.metrics.intervals import Estimate
from voxlearn.metrics.probabilities import surprises
from voxlearn.metrics.thresholds import ThresholdRule
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.remarks import note, warn
from voxlearn.runtime.results import job
from voxlearn.study.evaluation.case_columns import (
    Names,
    as_names,
    feature_columns,
    patient_codes,
    patient_column,
)
from voxlearn.study.evaluation.output_columns import (
    Columns,
    Task,
    complete_rows,
    find_task,
    read_classes,
    read_quantities,
)
from voxlearn.study.evaluation.predictions import Predictions, measure, measure_classes
from voxlearn.study.evaluation.result import Evaluation, Threshold, label
from voxlearn.study.evaluation.shift import Shift, check_shift
from voxlearn.study.evaluation.subclasses import check_subclasses
from voxlearn.study.evaluation.subgroups import check_subgroups
from voxlearn.tables.columns import find_column, id_columns, require_column
from voxlearn.tables.files import as_table
from voxlearn.tables.formats import TableLike
from voxlearn.tables.origin import table_name

_FEW_PATIENTS = 20


@job
def evaluate(
    table: TableLike,
    *,
    target: str,
    score: Names = None,
    prediction: str | None = None,
    positive: object = None,
    patient: str | None = None,
    by: Names = None,
    features: Names = None,
    reference: "TableLike | None" = None,
    task: Task | None = None,
    threshold: float | Literal["youden"] | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    costs: tuple[float, float] | None = None,
    beta: float = 1,
    seed: int = 0,
) -> Evaluation:
    """Measure a model's output against the truth, with 95% intervals, and look for pitfalls.

    Parameters
    ----------
    target
        The column of true classes or quantities.
    score, prediction
        The model's output: by default `prediction` and `probability_<class>`, or `score`. For two classes a
        score rises with the positive one, and several are compared. For more, there is one per class.
    positive
        The positive class. It is inferred for 1 against 0, true, yes, positive and malignant.
    patient
        Rows with the same value here are one unit in every interval and test. By default a column that is
        named for a patient or subject; "none" makes each row a unit.
    by
        Give results for each value of these columns.
    features
        The columns to search for hidden subclasses and for shift. By default all others; "none" for none.
    reference
        A table, such as the training data, whose features should be distributed like these.
    task
        "classes" or "regression". By default it is told from the values.
    threshold, sensitivity, specificity, costs
        See `ThresholdRule`. By default probabilities are cut at 0.5, and other scores by Youden's index.
    beta
        How many times more recall counts than precision in the F score.

    >>> table = pd.DataFrame({"ill": [1, 1, 0, 0], "risk": [0.9, 0.35, 0.4, 0.1]})
    >>> evaluate(table, target="ill", score="risk").metrics["auc"].value
    0.75
    """
    rule = ThresholdRule(threshold, sensitivity, specificity, costs)
    table = as_table(table)
    columns = Columns.find(table, target, as_names(score), prediction)
    if rule.is_given and prediction is None and columns.scores:
        columns = replace(columns, prediction=None)
    patient = patient_column(table, patient, columns.target)
    groups = [require_column(table, name, "--by") for name in as_names(by)]
    described = table[feature_columns(table, features, [columns.target, *columns.outputs, patient])]
    if not columns.outputs and reference is None:
        raise InputError(f"Name the model's output in {table_name(table)} with --score or --prediction.")

    shift = None if reference is None else _shift(table, described, as_table(reference), patient, seed)
    result = Evaluation(predictions=None)
    if columns.outputs:
        kept = complete_rows(table, columns)
        if find_task(table, columns, task, positive) == "regression":
            predictions, rivals = read_quantities(table, columns, kept), dict[str, Floats]()
        else:
            predictions, rivals = read_classes(table, columns, kept, positive)
        predictions = replace(predictions, patients=patient_codes(table, patient, kept))
        predictions, cut = _with_threshold(predictions, rule, columns)
        subsets = {name: table[name][kept] for name in groups}
        result = evaluate_predictions(predictions, by=subsets, features=described[kept], beta=beta, seed=seed)
        result = replace(_with_rivals(result, predictions, rivals), threshold=cut)
    settings = {"target": columns.target, "score": columns.scores or None, "prediction": columns.prediction}
    settings |= {"patient": patient, "by": groups or None}
    return replace(
        result,
        shift=shift,
        source=table_name(table),
        id_groups=[name for name in groups if name in (patient, *id_columns(table))],
        settings={**settings, "beta": beta, "seed": seed},
    )


@job
def evaluate_predictions(
    predictions: Predictions,
    *,
    by: Mapping[str, Any] | None = None,
    features: pd.DataFrame | None = None,
    beta: float = 1,
    seed: int = 0,
) -> Evaluation:
    """As `evaluate`, for predictions that are already arrays. `by` and `features` have a row for each."""
    metrics = measure(predictions, beta=beta, seed=seed)
    _remark_on(predictions, metrics)
    return Evaluation(
        predictions=predictions,
        metrics=metrics,
        classes=measure_classes(predictions, beta=beta, seed=seed) if predictions.classes else {},
        subgroups=check_subgroups(predictions, by, beta=beta, seed=seed) if by else [],
        subclasses=[] if features is None else check_subclasses(predictions, features, seed=seed),
    )


def _shift(
    table: pd.DataFrame, features: pd.DataFrame, reference: pd.DataFrame, patient: str | None, seed: int
) -> Shift:
    spellings = {find_column(reference, name): name for name in table.columns if name not in reference}
    reference = reference.rename(columns={own: name for own, name in spellings.items() if own not in table})
    ours, theirs = (
        patient_codes(side, patient if patient in side.columns else None, np.ones(len(side), bool))
        for side in (table, reference)
    )
    return check_shift(features, reference, patients=ours, reference_patients=theirs, seed=seed)


def _with_threshold(
    predictions: Predictions, rule: ThresholdRule, columns: Columns
) -> tuple[Predictions, Threshold | None]:
    scores = predictions.scores
    if scores is None or scores.ndim == 2 or columns.prediction:
        if rule.is_given:
            raise InputError("A threshold needs two classes and a --score, and replaces --prediction.")
        return predictions, None
    if not rule.is_given and predictions.has_probabilities:
        rule = ThresholdRule(0.5)
        note(
            "Scores of 0.5 or more count as positive. --threshold, --sensitivity or --costs set another cut."
        )
    value = rule.apply(predictions.truth == 1, scores)
    if not rule.is_fixed:
        warn(
            f"The threshold, {value:.6g}, was chosen on these same data ({rule}), so the figures at it are "
            "optimistic. Check it on other data with --threshold."
        )
    called = (scores >= value).astype(np.intp)
    return replace(predictions, prediction=called), Threshold(value, str(rule), not rule.is_fixed)


def _with_rivals(result: Evaluation, predictions: Predictions, rivals: dict[str, Floats]) -> Evaluation:
    if len(rivals) < 2:
        return result
    truth, patients = predictions.truth, predictions.patients
    note(f"Apart from the comparison of AUCs, the figures are those of '{next(iter(rivals))}'.")
    return replace(
        result,
        rivals=rivals,
        aucs={name: auc_interval(truth, scores, patient=patients) for name, scores in rivals.items()},
        comparisons={
            (first, second): compare_aucs(truth, rivals[first], rivals[second], patient=patients)
            for first, second in combinations(rivals, 2)
        },
    )


def _remark_on(predictions: Predictions, metrics: Mapping[str, Estimate]) -> None:
    rows, patients = len(predictions.truth), predictions.patient_count
    if patients < rows:
        note(f"The {rows:,} rows come from {patients:,} patients. Intervals and tests count patients.")
    if patients < _FEW_PATIENTS:
        note(f"With fewer than {_FEW_PATIENTS} patients the intervals are rough.")
    undefined = {name: figure.reason for name, figure in metrics.items() if np.isnan(figure.value)}
    for reason in dict.fromkeys(undefined.values()):
        names = [label(name) for name in undefined if undefined[name] == reason]
        warn(f"{', '.join(names)}: undefined, because {reason}.")
    if auc := metrics.get("auc"):
        if auc.method == "score":
            warn("DeLong's variance is 0 or unknown here, so the AUC has a score interval instead.")
        if auc.high < 0.5:
            warn("The AUC is below 0.5: the score falls where it should rise. Check which class it is for.")
    if predictions.scores is not None and predictions.has_probabilities:
        if sure := np.count_nonzero(surprises(predictions.truth, predictions.scores) > 36):
            note(f"{sure:,} true classes were given probability 0. The cross-entropy counts 36 for each.")
    elif predictions.scores is not None:
        note("The scores are not probabilities, so calibration is not measured.")
