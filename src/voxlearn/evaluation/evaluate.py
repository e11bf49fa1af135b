"""Evaluating any model's predictions."""

import re
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Floats
from voxlearn.datasets.class_outcome import Classes
from voxlearn.datasets.feature_columns import size_column
from voxlearn.datasets.follow_up_columns import check_survival_options, refuse_unnamed_follow_up
from voxlearn.datasets.groupings import find_site, id_beginnings, refuse_unnamed_patients, site_columns
from voxlearn.datasets.outcome import Metrics, Predictions
from voxlearn.datasets.patients import PatientColumn, guess_patients
from voxlearn.datasets.quantity_outcome import Quantity
from voxlearn.evaluation.calibration import announce_calibration
from voxlearn.evaluation.cohort_table import cohort_rows
from voxlearn.evaluation.evaluation_result import Evaluation, Threshold, flow_rows, metric_label
from voxlearn.evaluation.output_columns import OutputColumns, complete_rows, read_predictions
from voxlearn.evaluation.shift import Shift, check_shift
from voxlearn.evaluation.size_baseline import rank_by_size
from voxlearn.evaluation.subgroups import check_subclasses, check_subgroups
from voxlearn.evaluation.survival_columns import find_survival_columns, read_risks
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.table_files import input_index, with_target
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.metrics.auc_intervals import auc_interval, compare_aucs
from voxlearn.metrics.class_labels import Task, encode_classes
from voxlearn.metrics.pair_shares import share_interval
from voxlearn.metrics.probabilities import log_losses
from voxlearn.metrics.thresholds import ThresholdRule
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import job
from voxlearn.tables.columns import (
    Names,
    as_names,
    diagnostic_columns,
    find_columns,
    id_columns,
    is_person_name,
    matching,
    numbers,
    require_column,
)
from voxlearn.tables.origin import table_name

_FEW_PATIENTS = 20
_NOT_A_FEATURE = re.compile(
    r"(?i)(.*[_ ])?(scores?|prob(a|s|ability)?|pred(icted|iction)?|logits?|fold|repeat|split)([_ \d].*)?|row"
    r"|survival_at_.*|risk_group"
)


@job
def evaluate(
    table: TableLike,
    *,
    target: "str | pd.Series",
    score: Names = None,
    prediction: str | None = None,
    event: str | None = None,
    horizon: float | None = None,
    positive: str | None = None,
    patient: str | None = None,
    site: str | None = None,
    size: str | None = None,
    by: Names = None,
    features: Names = None,
    reference: "TableLike | None" = None,
    task: Task | None = None,
    beta: float = 1,
    seed: int = 0,
    rule: ThresholdRule = ThresholdRule(),
    tables: TableReading = TableReading(),
) -> Evaluation:
    """Measure any model's predictions, with 95% intervals, plots and pitfall checks.

    Parameters
    ----------
    table
        One row per case, with the truth and the model's output.
    target
        The column of true classes or quantities. In Python also the values themselves.
    score
        The columns of scores, which are higher for the positive class. They may be numbers, or grades such as
        BI-RADS 4a. Several are compared with each other. For more than two classes, give one for each class.
        By default `probability_<class>`, or `score`.
    prediction
        The column of predicted classes or quantities: by default `prediction`. For survival, the chance of
        being free of the event at the horizon.
    event
        For survival: the column that says whether the event happened or the case was censored. The target is
        then the time, and a higher score means a higher risk.
    horizon
        For survival: the time at which predictions are scored. By default the median time of the events.
    positive
        The positive class. It is inferred for 1 against 0, true, yes, positive and malignant.
    patient
        The column of patient ids: by default one named like `patient`. `none` treats each row as a different
        patient.
    site
        The column of sites. Cases are then compared only within their site. By default a column named like
        `site` or `hospital`; `none` pools all cases.
    size
        The column of lesion sizes, as a baseline to compare the model with. By default a volume or an area;
        `none` leaves the comparison out.
    by
        Also give results for the subgroups in these columns.
    features
        The columns to search for hidden subclasses and dataset shift. By default all other columns; `none`
        skips the search.
    reference
        Test for dataset shift against this table, such as the training data.
    task
        "classes" or "regression". By default it is inferred from the target's values.
    beta
        How many times more recall counts than precision in the F score.
    seed
        Fixes every random choice.
    rule
        The threshold, for two classes. By default probabilities are cut at 0.5, and other scores by
        Youden's index. Its fields can be given as keywords, as in `sensitivity=0.9`.
    tables
        How the table is read, and what is joined to it: `decimal=`, `sheet=`, `join=` and so on.

    Returns
    -------
    Evaluation
        The metrics with their intervals, and what the pitfall checks found.

    References
    ----------
    DeLong, DeLong and Clarke-Pearson, Biometrics 44, 1988. Obuchowski, Biometrics 53, 1997.

    Examples
    --------
    >>> table = pd.DataFrame({"ill": [1, 1, 0, 0], "risk": [0.9, 0.35, 0.4, 0.1]})
    >>> evaluate(table, target="ill", score="risk").metrics["auc"].value
    0.75
    """
    check_count("seed", seed, 0)
    table, target = with_target(tables.table(table), target, input_index(table, tables))
    if reference is not None:
        reference = tables.second_table(reference)
    check_survival_options(event, horizon, task)
    if event:
        survival, columns = find_survival_columns(
            table, target, event, positive, horizon, as_names(score), prediction
        )
    else:
        columns = OutputColumns.find(table, target, as_names(score), prediction)
    if not columns.outputs and reference is None:
        raise InputError(f"Name the model's output in {table_name(table)} with `score=` or `prediction=`.")
    if rule.is_given and prediction is None and columns.scores and not event:
        columns = replace(columns, prediction=None)
    groups = _named_columns(table, by, "`by=`")
    site = find_site(table, site, [*columns.truths, *columns.outputs, *as_names(patient)])
    sites = [*as_names(site), *site_columns(table, [])]
    explained = [*columns.truths, *columns.outputs, *groups, *sites]
    patients = guess_patients(table, patient, columns.target, explained)
    are_patients_known = patient or patients or any(map(is_person_name, id_columns(table)))
    patient = patients.name if patients else None
    described = _features(table, features, [*columns.truths, *columns.outputs, patient])
    settings = {"target": columns.target, "score": columns.scores or None, "prediction": columns.prediction}
    if event:
        settings |= survival.settings()
    result = Evaluation(
        shift=None if reference is None else _shift(table, described, reference, patients, seed),
        source=table_name(table),
        id_groups=[name for name in groups if name in (patient, *id_columns(table))],
        settings={
            **settings,
            "patient": patient,
            "site": site,
            "by": groups or None,
            "beta": beta,
            "seed": seed,
        },
    )
    if not columns.outputs:
        return result

    kept = complete_rows(table, columns)
    cut = None
    if event:
        predictions, scores = read_risks(table, survival, columns, kept, rule)
    else:
        predictions, scores = read_predictions(table, columns, kept, task, positive)
        if isinstance(predictions.outcome, Quantity) and not task:
            refuse_unnamed_follow_up(table, predictions.outcome, [], table.columns.drop(columns.outputs))
    predictions = replace(predictions, patients=patients.codes(table, kept) if patients else None)
    if site:
        predictions = predictions.at_sites(encode_classes(table.loc[kept, site])[1][0])
    if not are_patients_known:
        _refuse_unnamed_patients(table[kept], explained, predictions)
    if not event:
        predictions, cut = _with_threshold(predictions, rule, columns)
    metrics = predictions.measure(beta=beta, seed=seed)
    announce_caveats(predictions, metrics)
    size = size_column(table, size, explained)
    result = replace(
        result,
        predictions=predictions,
        metrics=metrics,
        classes=predictions.measure_classes(beta=beta, seed=seed),
        threshold=cut,
        baseline=rank_by_size(predictions, size, numbers(table, size)[kept]) if size else None,
        cohort=cohort_rows(predictions, table[kept], site, [size, *groups]),
        flow=flow_rows(len(table), {"no truth or no output": int(np.sum(~kept))}),
        subgroups=check_subgroups(
            predictions, table.loc[kept, groups], ids=result.id_groups, beta=beta, seed=seed
        ),
        subclass_search=check_subclasses(predictions, described[kept], seed=seed),
    )
    announce_calibration(predictions, result.calibration, metrics)
    return _with_comparisons(result, predictions, scores) if len(scores) > 1 else result


def _named_columns(table: pd.DataFrame, names: Names, option: str) -> list[str]:
    return [require_column(table, name, option) for name in matching(table, names, option)]


def _refuse_unnamed_patients(table: pd.DataFrame, explained: list[str], cases: Predictions[Any]) -> None:
    """An interval is too narrow if rows that share a value also share their truth or the model's output."""
    outputs = pd.DataFrame(cases.prediction if cases.scores is None else cases.scores)
    others = [name for name in table if name not in explained and not _NOT_A_FEATURE.fullmatch(name)]
    hidden = id_beginnings(table, id_columns(table))
    refuse_unnamed_patients(table, others, outputs, cases.truth, np.arange(len(table)), hidden)


def _features(table: pd.DataFrame, names: Names, used: list[str | None]) -> pd.DataFrame:
    if names is not None:
        return table[[] if as_names(names) == ["none"] else _named_columns(table, names, "`features=`")]
    taken = {*used, *id_columns(table), *diagnostic_columns(table)}
    return table[[name for name in table.columns if name not in taken and not _NOT_A_FEATURE.fullmatch(name)]]


def _shift(
    table: pd.DataFrame,
    features: pd.DataFrame,
    reference: pd.DataFrame,
    patients: PatientColumn | None,
    seed: int,
) -> Shift:
    spellings = zip(find_columns(reference, list(table.columns)), table.columns, strict=True)
    reference = reference.rename(columns={own: name for own, name in spellings if own not in table})
    ours, theirs = (
        patients.codes(side) if patients and patients.name in side else None for side in (table, reference)
    )
    return check_shift(features, reference, patients=ours, reference_patients=theirs, seed=seed)


def _with_threshold(
    predictions: Predictions[Any], rule: ThresholdRule, columns: OutputColumns
) -> tuple[Predictions[Any], Threshold | None]:
    scores = predictions.scores
    if scores is None or scores.ndim == 2 or columns.prediction:
        if rule.is_given:
            raise InputError("A threshold needs two classes and a `score=`, and replaces `prediction=`.")
        return predictions, None
    if not rule.is_given and predictions.probabilities is not None:
        rule = ThresholdRule(0.5)
        note(
            "Scores of 0.5 or more count as positive. "
            "`threshold=`, `sensitivity=` or `costs=` set another cut."
        )
    value = rule.apply(predictions.truth == 1, scores)
    if not rule.is_fixed:
        warn(
            f"The threshold, {value:.6g}, was chosen on these same data ({rule}), so the metrics at it are "
            "optimistic. Check it on other data with `threshold=`."
        )
    called = (scores >= value).astype(np.intp)
    return replace(predictions, prediction=called), Threshold(value, str(rule), not rule.is_fixed)


def _with_comparisons(
    result: Evaluation, predictions: Predictions[Any], scores: dict[str, Floats]
) -> Evaluation:
    truth, patients = predictions.truth, predictions.patients
    note(f"Apart from the comparison of the scores, the metrics are those of '{next(iter(scores))}'.")
    pairs = list(combinations(scores, 2))
    if predictions.sites is None and isinstance(predictions.outcome, Classes):
        aucs = {name: auc_interval(truth, values, patient=patients) for name, values in scores.items()}
        tests = [compare_aucs(truth, scores[one], scores[other], patient=patients) for one, other in pairs]
    else:
        each = {name: replace(predictions, scores=values) for name, values in scores.items()}
        aucs = {name: share_interval(cases.shares(), cases.units()) for name, cases in each.items()}
        tests = [each[one].compared_with(each[other]) for one, other in pairs]
    return replace(
        result, compared_scores=scores, aucs=aucs, comparisons=dict(zip(pairs, tests, strict=True))
    )


def announce_caveats(predictions: Predictions[Any], metrics: Metrics) -> None:
    rows, patients = len(predictions.truth), predictions.patient_count
    if patients < rows:
        note(f"The {rows:,} rows come from {patients:,} patients. Intervals and tests count patients.")
    if patients < _FEW_PATIENTS:
        note(f"With fewer than {_FEW_PATIENTS} patients the intervals are rough.")
    undefined = {name: estimate.reason for name, estimate in metrics.items() if np.isnan(estimate.value)}
    for reason in dict.fromkeys(undefined.values()):
        names = [metric_label(name) for name in undefined if undefined[name] == reason]
        warn(f"{', '.join(names)}: undefined, because {reason}.")
    for caution in predictions.outcome.cautions(predictions):
        warn(caution)
    if not isinstance(predictions.outcome, Classes):
        return
    if auc := metrics.get("auc"):
        if auc.method == "score":
            warn("DeLong's variance is 0 or unknown here, so the AUC has a score interval instead.")
        if auc.high < 0.5:
            warn("The AUC is below 0.5: the score falls where it should rise. Check which class it is for.")
    if predictions.probabilities is not None:
        if ruled_out := np.count_nonzero(log_losses(predictions.truth, predictions.probabilities) > 36):
            note(
                f"{ruled_out:,} true classes were given probability 0. The cross-entropy counts 36 for each."
            )
    elif predictions.scores is not None:
        note("The scores are not probabilities, so calibration is not measured.")
