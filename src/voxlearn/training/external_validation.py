"""Scoring a saved model on another cohort, in one step."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from voxlearn.cases.runner import Executor
from voxlearn.datasets.class_outcome import Classes
from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.feature_columns import size_column
from voxlearn.datasets.groupings import find_site
from voxlearn.datasets.outcome import Outcome
from voxlearn.datasets.patients import by_image, guess_patients
from voxlearn.datasets.survival_outcome import Survival
from voxlearn.evaluation.evaluation_result import Evaluation
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.io.stored_model import Model, open_model
from voxlearn.metrics.class_labels import encode_classes, positive_class
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.results import job
from voxlearn.tables.columns import Names, find_column, matching, require_column
from voxlearn.training.holdout import score_cases
from voxlearn.training.trained_model import TrainedModel

_NOT_TRAINED = "Only a model from `train` can be evaluated."


@job
def evaluate_model(
    model: Model | PathLike,
    table: TableLike,
    *,
    target: str | None = None,
    event: str | None = None,
    positive: str | None = None,
    horizon: float | None = None,
    patient: str | None = None,
    site: str | None = None,
    size: str | None = None,
    by: Names = None,
    seed: int = 0,
    tables: TableReading = TableReading(),
    reading: Reading = Reading(),
    client: Executor | None = None,
) -> Evaluation:
    """Validate a saved model on new cases, at its own threshold, and test for dataset shift.

    Parameters
    ----------
    model
        A .vxl file from `train`, or its model.
    table
        The new cases with their truth: features, or a case list whose images are measured first.
    target, event, patient, site
        These columns, if their names differ from those in the training data. See `evaluate`.
    positive
        The value that means the model's positive class or its event, if this table codes the truth otherwise.
    size, by, seed, tables
        As for `evaluate`.
    horizon, reading, client
        As for `predict`.

    Returns
    -------
    Evaluation
        The metrics, the calibration, and any `shift` from the training data.

    References
    ----------
    Collins et al., "TRIPOD+AI statement", BMJ 385, 2024.

    Examples
    --------
    >>> rows = pd.DataFrame({"uptake": np.random.default_rng(0).normal([0, 2] * 40), "ill": [0, 1] * 40})
    >>> study = vl.train(rows[:40], target="ill", model="lda", repeats=1)
    >>> evaluate_model(study.model, rows[40:]).metrics["auc"].value > 0.8
    True
    """
    check_count("`seed=`", seed, 0)
    name = None
    if not isinstance(model, Model):
        name = Path(model).name
        model = open_model(model, [TrainedModel], otherwise=_NOT_TRAINED)
    if not isinstance(model, TrainedModel):
        raise InputError(_NOT_TRAINED)
    model = model if horizon is None else model.at_horizon(horizon)
    table, schema = tables.table(table), model.schema
    outcome = replace(model.outcome, name=require_column(table, target or model.outcome.name, "`target=`"))
    if event and not isinstance(outcome, Survival):
        raise InputError("`event=` needs a model that was trained with `event=`.")
    if event and isinstance(outcome, Survival):
        outcome = replace(outcome, event=require_column(table, event, "`event=`"))
    if positive is not None:
        table = _in_the_models_coding(table, outcome, positive)
    outcome.read(table)  # a fault in the truth should show before any image is measured
    known_site = schema.site and find_column(table, schema.site)
    site = find_site(table, site or known_site, [*outcome.column_names, *schema.features.names])
    groups = matching(table, by, "`by=`")
    patients = schema.patient
    if patient or not (patients and find_column(table, patients.name)):
        patients = guess_patients(table, patient, outcome.name, [*groups, *filter(None, [site])])
    measured = model.measure(table, reading=reading, client=client)
    patients = patients or by_image(measured.table)
    model = replace(model, schema=replace(schema, outcome=outcome, patient=patients, site=site))
    dataset = Dataset.of(measured, model.schema)
    _, evaluation = score_cases(
        model, dataset, groups, size_column(dataset.table, size, outcome.column_names), seed
    )
    if model.summary:
        if model.summary.is_of(dataset.samples):
            warn("These are the cases that the model was trained on, so every figure is optimistic.")
        evaluation = replace(evaluation, shift=model.summary.shift(dataset.samples, schema.features.labels()))
    else:
        note("This model holds no summary of its training data, so a shift was not tested. Train it again.")
    settings = {"model": name, **outcome.settings(), "patient": patients and patients.name, "site": site}
    return replace(evaluation, failures=measured.failures, settings={**settings, "seed": seed})


def _in_the_models_coding(table: pd.DataFrame, outcome: Outcome, positive: str) -> pd.DataFrame:
    """The table with the model's own labels for `positive` and for all other values."""
    if isinstance(outcome, Survival):
        name, no, yes = outcome.event, outcome.censored_labels[0], outcome.event_label
    elif isinstance(outcome, Classes) and outcome.positive is not None:
        name, no, yes = outcome.name, outcome.names[1 - outcome.positive], outcome.names[outcome.positive]
    else:
        raise InputError("`positive=` needs a model of two classes or of survival.")
    name = require_column(table, name, "`event=`")
    labels, (codes,) = encode_classes(table[name])
    is_positive = codes == positive_class(labels, positive)
    if len(labels) > 2:
        warn(f"All {len(labels) - 1} values of '{name}' other than '{positive}' count as '{no}'.")
    return table.assign(**{name: pd.Series(np.where(is_positive, yes, no), table.index).where(codes >= 0)})
