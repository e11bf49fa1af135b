"""Training a model, with an estimate of it that can be trusted."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np

from voxlearn.cases.runner import Executor
from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.design import Folds, plan
from voxlearn.datasets.layout import Layout
from voxlearn.datasets.patients import PatientColumn, by_image, find_patients
from voxlearn.datasets.scans import Measured, measure_for_training, measure_like
from voxlearn.datasets.selection import Selection, choose_inputs, size_column
from voxlearn.datasets.target import Target, find_target
from voxlearn.datasets.target_leakage import check_target_leakage
from voxlearn.features.settings import FeatureSettings
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.table_files import as_table
from voxlearn.metrics.classes import Task
from voxlearn.metrics.inputs import check_quantities
from voxlearn.metrics.thresholds import ThresholdRule
from voxlearn.runtime.checks import check_choice, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.results import job
from voxlearn.tables.column_names import Names, as_names, matching
from voxlearn.tables.columns import require_column
from voxlearn.training.experiment import Experiment
from voxlearn.training.holdout import check_unshared
from voxlearn.training.learning.learners import find_learners
from voxlearn.training.learning.pooling import Pooling
from voxlearn.training.learning.preparation import Scaling
from voxlearn.training.learning.recipe import Balance, Recipe
from voxlearn.training.result import Study


@job
def train(
    table: TableLike,
    *,
    target: str,
    patient: str | None = None,
    site: str | None = None,
    positive: object = None,
    task: Task | None = None,
    features: Names = None,
    columns: Names = None,
    drop: Names = None,
    allow: Names = None,
    model: Any = None,
    balance: Balance | None = None,
    scale: Scaling | None = None,
    select: int | Sequence[int] | None = None,
    threshold: float | Literal["youden"] | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    costs: tuple[float, float] | None = None,
    folds: Folds | None = None,
    repeats: int | None = None,
    per_patient: Pooling | None = None,
    size: str | None = None,
    split_duplicates: bool = False,
    by: Names = None,
    test: "TableLike | None" = None,
    feature_settings: FeatureSettings | Mapping[str, Any] | None = None,
    as_scanned: bool = False,
    reading: Reading = Reading(),
    seed: int = 0,
    client: Executor | None = None,
) -> Study:
    """Tune a model on a table or a case list, and estimate it by nested cross-validation over patients.

    Parameters
    ----------
    target, positive, task
        The column to predict, the class that counts as positive, and "classes" or "regression" if the
        column alone would mislead.
    patient
        The column that says whose row it is: by default `patient`. "none" makes each row a patient.
    site
        Hold out each value of this column in turn, instead of random folds.
    features, columns, drop, allow
        Use only these features; add these clinical ones, and compare the two kinds; leave these out; use
        these although they give the target away. In a name, * stands for any text.
    model
        logistic, linear, lasso, lda, qda, bayes, neighbours, svm, forest, all, any scikit-learn estimator,
        or a list of these. By default a ridge model and a forest.
    balance, scale, select
        How classes are balanced (by default with weights), how features are scaled, and how many are kept.
    threshold, sensitivity, specificity, costs
        At most one of: a probability or "youden"; a rate to reach; the costs of a false positive and a false
        negative. By default the threshold is the positive class's share, or Youden's with `per_patient`.
    folds, repeats
        By default 5 folds, 3 times; once past 1,000 rows. "loo" leaves one patient out.
    per_patient, size
        Give one result per patient: that of the largest lesion by the column `size`, the mean or the highest.
    split_duplicates
        Do not keep near-duplicate rows together.
    by
        Give results for each value of these columns.
    test
        A hold-out table or case list, scored once with the final model.
    feature_settings, as_scanned
        The settings of `extract_features` for a case list. Unless `as_scanned`, a spacing and a normalisation
        that they leave open are chosen to make the scans comparable.
    client
        Runs the cases and the outer folds, such as a Dask `Client`.

    Examples
    --------
    >>> study = train("features.csv", target="label")  # doctest: +SKIP
    >>> study.metrics["auc"].value, study.model.predict("new.csv")  # doctest: +SKIP
    """
    _check_choice("task", task, Task)
    _check_choice("balance", balance, Balance)
    _check_choice("scale", scale, Scaling)
    _check_choice("per_patient", per_patient, Pooling)
    check_count("seed", seed, 0)
    rule = ThresholdRule(threshold, sensitivity, specificity, costs)
    table, test = as_table(table), None if test is None else as_table(test)
    selection = Selection(*map(as_names, (features, columns, drop, allow)))
    outcome = find_target(table, target, positive, task)
    recipe = _recipe(outcome, model, balance, scale, select, per_patient, rule)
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


def _check_choice(name: str, value: str | None, literal: Any) -> None:
    if value is not None:
        check_choice(name, value, get_args(literal))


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
    selection: Selection,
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
