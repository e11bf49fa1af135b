"""Training a model, with an estimate of it that can be trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from voxlearn.cases.runner import Executor
from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.design import ValidationOptions, plan
from voxlearn.datasets.layout import Layout
from voxlearn.datasets.patients import PatientColumn, by_image, find_patients
from voxlearn.datasets.scans import Measured, measure_for_training, measure_like
from voxlearn.datasets.selection import ColumnOptions, choose_inputs, size_column
from voxlearn.datasets.target import Target, find_target
from voxlearn.datasets.target_leakage import check_target_leakage
from voxlearn.features.settings import FeatureSettings
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.table_files import as_table
from voxlearn.metrics.inputs import check_quantities
from voxlearn.metrics.thresholds import ThresholdRule
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.results import job
from voxlearn.tables.column_names import as_names, matching
from voxlearn.tables.columns import require_column
from voxlearn.training.experiment import Experiment
from voxlearn.training.holdout import check_unshared
from voxlearn.training.learning.learners import find_learners
from voxlearn.training.learning.pooling import Pooling
from voxlearn.training.learning.preparation import Scaling
from voxlearn.training.learning.recipe import Balance, LearningOptions, Recipe
from voxlearn.training.result import Study


@job
def train(
    table: TableLike,
    *,
    target: str,
    test: "TableLike | None" = None,
    as_scanned: bool = False,
    seed: int = 0,
    column_options: ColumnOptions = ColumnOptions(),
    learning: LearningOptions = LearningOptions(),
    validation: ValidationOptions = ValidationOptions(),
    rule: ThresholdRule = ThresholdRule(),
    feature_settings: FeatureSettings = FeatureSettings(),
    reading: Reading = Reading(),
    client: Executor | None = None,
) -> Study:
    """Train a model on images or on a table, with a nested cross-validated estimate.

    Each field of an option group can be given as a keyword, as in `model="lasso"` or `folds=10`.

    Parameters
    ----------
    table
        A table of features, or a case list whose images and masks are measured first.
    target
        The column to predict: classes or a quantity.
    test
        A hold-out table or case list, scored once with the final model.
    as_scanned
        Do not resample to the median spacing or normalise, unless told to.
    seed
        Fixes every random choice.
    column_options
        Which columns are used, and for what.
    learning
        What is fitted inside each fold.
    validation
        How the model is estimated.
    rule
        The threshold, for two classes. By default the share of positives, or Youden's for results per
        patient.
    feature_settings
        How the images of a case list are measured.
    reading
        How the images of a case list are read.
    client
        Where the cases and the outer folds run, such as a Dask `Client`. By default, on this machine's
        threads.

    Returns
    -------
    Study
        The model fitted to all rows, and the cross-validated estimate of the way that it was made.

    References
    ----------
    Varma and Simon, "Bias in error estimation when using cross-validation for model selection",
    BMC Bioinformatics 7, 2006.

    Examples
    --------
    >>> study = train("features.csv", target="label")  # doctest: +SKIP
    >>> study.metrics["auc"].value, study.model.predict("new.csv")  # doctest: +SKIP
    """
    check_count("seed", seed, 0)
    table, test = as_table(table), None if test is None else as_table(test)
    selection, patient = column_options, column_options.patient
    folds, repeats, site, per_patient, size, split_duplicates, by = vars(validation).values()
    outcome = find_target(table, target, selection.positive, selection.task)
    recipe = _recipe(
        outcome, learning.model, learning.balance, learning.scale, learning.select, per_patient, rule
    )
    site = site and require_column(table, site, "--site")
    subgroups = matching(table, [*as_names(site), *as_names(by)], "--by")
    patients = find_patients(table, patient, outcome.name, [*as_names(site), *selection.drop])
    matching(table, selection.columns, "--columns")  # a misspelling should not wait for the images

    measured = Measured(table)
    if not selection.finds_features_in(table):
        measured = measure_for_training(table, feature_settings, as_scanned, reading, client)
    dataset = _dataset(
        measured, outcome, patients or by_image(measured.table), site, selection, per_patient, size
    )
    dataset = dataset if split_duplicates else dataset.with_duplicates_together()
    design = plan(dataset, site, folds, repeats, seed)
    check_quantities(dataset.samples.y, repr(outcome.name))
    dataset.note_repeats_and_gaps()
    check_target_leakage(dataset, allowed=matching(dataset.table, selection.allow, "--allow"))

    holdout = None
    if test is not None:
        new = measure_like(test, measured.measuring, dataset.layout.inputs.names, reading, client)
        holdout = Dataset.of(new, dataset.layout)
        check_unshared(dataset, holdout, duplicates=not split_duplicates)
    return Experiment(dataset, design, recipe, seed, client).run(holdout, subgroups)


def _recipe(
    target: Target,
    model: Any,
    balance: Balance | None,
    scale: Scaling | None,
    select: int | Sequence[int] | None,
    pooling: Pooling | None,
    rule: ThresholdRule,
) -> Recipe:
    models = list(model) if isinstance(model, list | tuple) else [] if model is None else [model]
    counts = [] if select is None else np.ravel(select).tolist()
    if not target.labels and balance not in (None, "none"):
        raise InputError(f"--balance needs classes, and '{target.name}' is a quantity.")
    if rule.is_given and target.positive is None:
        raise InputError("A threshold needs two classes. Name one to tell from the rest with --positive.")
    if rule.is_fixed and not 0 < float(rule.threshold or 0) < 1:
        raise InputError(f"--threshold is a probability between 0 and 1; got {rule.threshold}.")
    if not all(isinstance(count, int) and count > 0 for count in counts):
        raise InputError(f"--select takes numbers of features, from 1 up; got {select}.")
    return Recipe(
        learners=find_learners(models, bool(target.labels)),
        is_default=not models,
        balance=balance or ("weights" if target.labels else "none"),
        scale=scale,
        select=counts,
        pooling=pooling,
        positive=target.positive,
        rule=rule,
    )


def _dataset(
    measured: Measured,
    target: Target,
    patients: PatientColumn | None,
    site: str | None,
    selection: ColumnOptions,
    pooling: Pooling | None,
    size: str | None,
) -> Dataset:
    if pooling and not patients:
        raise InputError("--per-patient needs to know the patients. Name their column with --patient.")
    taken = [name for name in (target.name, patients and patients.name, site) if name]
    if len(set(taken)) < len(taken):
        raise InputError("The target, the patient and the site must be different columns.")
    inputs, clinical = choose_inputs(measured.table, selection, measured=measured.features, taken=taken)
    size = size_column(measured.table, size) if pooling == "largest" else None
    return Dataset.of(measured, Layout(target, inputs, patients, pooling, size), clinical)
