"""Training a model, with an estimate of it that can be trusted.

`train` reads top down: find the outcome and the patients, measure any images, choose the features, plan the
folds, check for leaks, cross-validate, and only then score any hold-out set.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Floats
from voxlearn.cases.runner import Executor
from voxlearn.datasets.dataset import Dataset, Schema
from voxlearn.datasets.feature_columns import (
    ColumnOptions,
    choose_features,
    refuse_missing_codes,
    size_column,
)
from voxlearn.datasets.feature_screening import Screening
from voxlearn.datasets.fold_steps import check_adjustable
from voxlearn.datasets.follow_up_columns import find_survival, refuse_unnamed_follow_up
from voxlearn.datasets.groupings import find_site, site_columns
from voxlearn.datasets.measured_scans import MeasuredTable, measure_for_training, measure_like
from voxlearn.datasets.outcome import Outcome
from voxlearn.datasets.outcome_types import find_outcome
from voxlearn.datasets.patient_rows import Split
from voxlearn.datasets.patients import PatientColumn, by_image, find_patients
from voxlearn.datasets.target_leakage import check_target_leakage
from voxlearn.evaluation.calibration import announce_calibration
from voxlearn.evaluation.evaluation_result import metric_label
from voxlearn.evaluation.feature_summary import FeatureSummary
from voxlearn.evaluation.size_baseline import Baseline
from voxlearn.features.feature_record import feature_record
from voxlearn.features.settings import FeatureSettings
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.table_files import input_index, with_target
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.metrics.thresholds import ThresholdRule
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import gather_messages, note, warn
from voxlearn.runtime.results import job
from voxlearn.tables.columns import as_names, find_columns, matching, numbers
from voxlearn.tables.origin import table_name
from voxlearn.training.holdout import check_holdout_table, check_unshared, score_holdout
from voxlearn.training.importance import importance_rows, stability
from voxlearn.training.out_of_fold import Validation
from voxlearn.training.outer_folds import Design, ValidationOptions, fit_folds, plan_folds
from voxlearn.training.search_space import LearningOptions, SearchSpace
from voxlearn.training.site_checks import SiteEffects, site_accuracy
from voxlearn.training.study import Source, Study
from voxlearn.training.trained_model import TrainedModel


@job
def train(
    table: TableLike,
    *,
    target: "str | pd.Series",
    test: "TableLike | None" = None,
    as_scanned: bool = False,
    seed: int = 0,
    column_options: ColumnOptions = ColumnOptions(),
    learning: LearningOptions = LearningOptions(),
    screening: Screening = Screening(),
    validation: ValidationOptions = ValidationOptions(),
    rule: ThresholdRule = ThresholdRule(),
    feature_settings: FeatureSettings = FeatureSettings(),
    tables: TableReading = TableReading(),
    reading: Reading = Reading(),
    client: Executor | None = None,
) -> Study:
    """Train a model on images or on a table, and estimate its performance by nested cross-validation.

    Each field of an option group can be given as a keyword, as in `model="lasso"` or `folds=10`.

    Parameters
    ----------
    table
        A table of features, or a case list whose images and masks are measured first.
    target
        The column to predict: classes, a quantity, or with `event=` a time. In Python also the values
        themselves.
    test
        A hold-out table or case list, scored once with the final model.
    as_scanned
        Measure a case list's scans as they are, without the default resampling and normalisation.
    seed
        Fixes every random choice.
    column_options
        Which columns are used, and for what; see `ColumnOptions`.
    learning
        What is fitted inside each fold; see `LearningOptions`.
    screening
        Which unreliable or redundant features each fold drops; see `Screening`.
    validation
        How the model is cross-validated; see `ValidationOptions`.
    rule
        How the threshold is set, for two classes; see `ThresholdRule`. By default it is the share of positive
        cases, or follows Youden's index for results per patient.
    feature_settings
        How the images of a case list are measured; see `FeatureSettings`.
    tables
        How the table is read, and what is joined to it: `decimal=`, `sheet=`, `join=` and so on.
    reading
        How the images of a case list are read.
    client
        Where the cases and the outer folds run, such as a Dask `Client`. By default, on this machine's
        threads.

    Returns
    -------
    Study
        The model fitted to all rows, and the cross-validated performance of the whole training procedure.

    References
    ----------
    Varma and Simon, "Bias in error estimation when using cross-validation for model selection",
    BMC Bioinformatics 7, 2006.

    Examples
    --------
    >>> rows = pd.DataFrame({"uptake": np.random.default_rng(0).normal([0, 2] * 20), "ill": [0, 1] * 20})
    >>> train(rows, target="ill", model="lda", repeats=1).metrics["auc"].value > 0.8
    True
    """
    check_count("`seed=`", seed, 0)
    index, test_index = input_index(table, tables), input_index(test, tables)
    table, target = with_target(tables.table(table), target, index)
    if test is not None:
        test = tables.table(test)
    outcome = _outcome(table, target, column_options)
    space = SearchSpace.of(outcome, learning, rule, validation.per_patient)
    space = replace(space, screening=screening.for_table(table))
    has_sites = validation.site != "none"
    validation = replace(validation, site=validation.site and find_site(table, validation.site, ()))
    site = as_names(validation.site)
    subgroups = matching(table, [*site, *validation.by], "`by=`")
    sites = _sites(table, outcome, column_options, site) if has_sites else []
    explained = [*outcome.column_names, *sites, *column_options.drop]
    patients = find_patients(table, column_options.patient, outcome.name, explained)
    if learning.harmonise and not sites:
        raise InputError("`harmonise=` needs to know the sites. Name their column with `site=`.")
    if test is not None:
        check_holdout_table(table, test, outcome, patients)

    measured = MeasuredTable(table)
    if not column_options.finds_features_in(table):
        outlines = space.screening.outlines(seed)
        measured = measure_for_training(table, feature_settings, as_scanned, reading, client, outlines)
    dataset = _dataset(measured.tied_to(index), outcome, patients, sites, column_options, validation)
    allowed = matching(dataset.table, column_options.allow, "`allow=`")
    typed_in = [*outcome.column_names[:1], *dataset.schema.features.numeric]
    settled = {*allowed, *measured.features}
    refuse_missing_codes(dataset.rows, [name for name in typed_in if name not in settled])
    _refuse_follow_up(dataset, column_options, settled)
    design = plan_folds(dataset, validation, seed)
    seen_sites = np.unique(dataset.samples.sites).tolist()
    if learning.harmonise:  # a site that is held out is new to its fold
        check_adjustable(dataset.samples.sites, [] if site else seen_sites, sites[0], table_name(table))
    dataset.note_repeats_and_gaps()
    dataset.refuse_unnamed_groups(patients=not column_options.patient, sites=has_sites, allowed=allowed)
    check_target_leakage(dataset, allowed)
    unusable = [*outcome.column_names, *matching(dataset.table, column_options.drop, "`drop=`")]
    size = size_column(dataset.table, validation.size, unusable)
    if test is None:
        return _cross_validate(dataset, design, space, subgroups, size, seed, client)

    new = measure_like(test, measured.measuring, dataset.schema.features.names, reading, client)
    holdout = Dataset.of(new.tied_to(test_index), dataset.schema)
    check_unshared(dataset, holdout, duplicates=not validation.split_duplicates)
    if learning.harmonise:
        check_adjustable(holdout.samples.sites, seen_sites, sites[0], table_name(test))
    features, x = dataset.schema.features, holdout.samples.x
    if not (measured.measuring and feature_record(new.table)):
        features.refuse_other_settings(new.table, x)
        if not learning.harmonise:
            features.refuse_other_units(new.table, x, np.arange(x.shape[1]))
    features.refuse_other_spellings(holdout.rows, x, np.arange(x.shape[1]))
    study = _cross_validate(dataset, design, space, subgroups, size, seed, client)
    scored = score_holdout(study.model, dataset, holdout, subgroups, size, seed)
    return replace(study, holdout=scored, failures={**study.failures, **new.failures})


def _outcome(table: pd.DataFrame, target: str, options: ColumnOptions) -> Outcome:
    if options.event:
        return find_survival(table, target, options.event, options.positive, options.horizon)
    return find_outcome(table, target, options.positive, options.task)


def _refuse_follow_up(dataset: Dataset, options: ColumnOptions, settled: set[str]) -> None:
    """What was measured from the images is no part of a follow-up. Dropping the event mends no time."""
    features = [name for name in dataset.schema.features.names if name not in settled]
    others = [name for name in dataset.table if name not in settled and not options.task]
    refuse_unnamed_follow_up(dataset.rows, dataset.outcome, features, others)


def _sites(table: pd.DataFrame, outcome: Outcome, options: ColumnOptions, given: list[str]) -> list[str]:
    """The site's column, then any others that hold sites too.

    None is a feature: a model would learn how common the target is there, which holds nowhere else.
    """
    wanted = [*options.features, *options.allow, *options.drop, *as_names(options.patient)]
    used = [*given, *outcome.column_names, *matching(table, options.columns, "`columns=`")]
    found = site_columns(table, [*used, *filter(None, find_columns(table, wanted))])
    for name in found:
        note(
            f"'{name}' is taken as the site, so it is not a feature. Hold out each site with "
            f"`site={name!r}`, or use it with `columns={name!r}`."
        )
    return [*given, *found]


def _dataset(
    measured: MeasuredTable,
    outcome: Outcome,
    patients: PatientColumn | None,
    sites: list[str],
    column_options: ColumnOptions,
    validation: ValidationOptions,
) -> Dataset:
    site, pooling = next(iter(sites), None), validation.per_patient
    patients = patients or by_image(measured.table)
    if pooling and not patients:
        raise InputError("`per_patient=` needs to know the patients. Name their column with `patient=`.")
    taken = [name for name in (*outcome.column_names, patients and patients.name, *sites) if name]
    if len(set(taken)) < len(taken):
        raise InputError("The target, the patient and the site must be different columns.")
    features, clinical = choose_features(
        measured.table, column_options, measured=measured.features, taken=taken
    )
    size = size_column(measured.table, validation.size, taken) if pooling == "largest" else None
    if size:
        note(f"A patient's largest lesion is the one with the highest '{size}'.")
    elif pooling == "largest":
        raise InputError("`per_patient='largest'` needs each lesion's size. Name its column with `size=`.")
    dataset = Dataset.of(measured, Schema(outcome, features, patients, site, pooling, size), clinical)
    if validation.split_duplicates:
        return dataset
    return dataset.with_duplicates_together()


def _cross_validate(
    dataset: Dataset,
    design: Design,
    space: SearchSpace,
    subgroups: Sequence[str],
    size: str | None,
    seed: int,
    client: Executor | None,
) -> Study:
    """Fit the outer folds, and with them the model to keep, which holds no row out."""
    features, rows = dataset.schema.features, np.arange(len(dataset.samples))
    full_space = space.harmonised(dataset, features.names).for_features(dataset, features.names)
    splits = [*design.splits, Split(train=rows, test=rows[:0])]
    *outer, final = fit_folds(dataset.samples, full_space, splits, seed, client)
    schema = replace(dataset.schema, outcome=final.ensemble.outcome)
    validation = Validation(dataset, outer, design, seed)
    chance = validation.chance()
    if doubt := dataset.outcome.doubt(validation.metrics, chance):
        warn(f"The model is not shown to be better than chance: {doubt}.")
    baseline = _size_baseline(validation, design, space, size, seed) if size else None
    evaluation = replace(validation.evaluation(subgroups), baseline=baseline)
    if design.sites and not doubt:  # on random folds, the model's own calibration has seen every site
        announce_calibration(validation.predictions[0], evaluation.calibration, validation.metrics)
    by_feature = [np.bincount(features.sources(), fold.reliance, len(features.names)) for fold in outer]
    reliance = np.array(by_feature, np.float64)
    return Study(
        model=TrainedModel(
            schema, final.ensemble.members, dataset.measured.measuring, FeatureSummary.of(dataset.samples)
        ),
        evaluation=evaluation,
        validation=validation,
        design=design,
        space=full_space,
        chance=chance,
        sources=_compare_sources(validation, design, space, seed, client),
        unharmonised=_without_harmonising(validation, design, full_space, seed, client),
        sites=_site_effects(validation, space, seed),
        importance=importance_rows(features.names, reliance),
        stability=stability(reliance),
        failures=dataset.measured.failures,
        source=table_name(dataset.table),
        settings=_settings(schema, design, space, seed),
    )


def _compare_sources(
    combined: Validation, design: Design, space: SearchSpace, seed: int, client: Executor | None
) -> dict[str, Source]:
    """Cross-validate the clinical features alone and the others alone, on the same folds."""
    dataset = combined.dataset
    if not (dataset.clinical and dataset.non_clinical):
        return {}
    others = "image" if dataset.measured.features else "other"
    sources = {}
    for kind, names in {"clinical": dataset.clinical, others: dataset.non_clinical}.items():
        samples = dataset.samples_with(names)
        own_space = space.harmonised(dataset, names).for_features(dataset, names)
        folds = fit_folds(samples, own_space, design.splits, seed, client)
        alone = Validation(dataset, folds, design, seed)
        sources[kind] = Source(alone.metrics, alone.predictions[0], combined.compared_with(alone).difference)
    return {**sources, "combined": Source(combined.metrics, combined.predictions[0], None)}


def _without_harmonising(
    model: Validation, design: Design, space: SearchSpace, seed: int, client: Executor | None
) -> Source | None:
    """The same search on the same folds without ComBat, which may remove signal along with the sites."""
    if not space.harmonising:
        return None
    dataset = model.dataset
    folds = fit_folds(dataset.samples, replace(space, harmonising=()), design.splits, seed, client)
    plain = Validation(dataset, folds, design, seed)
    name = dataset.outcome.concordance_metric
    for each in (name, f"{name}_pooled"):
        if each in plain.metrics and model.metrics[each].value < plain.metrics[each].low:
            warn(
                f"Harmonising lowers the {metric_label(each)}, from {plain.metrics[each]} to "
                f"{model.metrics[each]}. Where sites differ in their outcome, ComBat removes that signal too."
            )
            break
    return Source(plain.metrics, plain.predictions[0], model.compared_with(plain).difference)


def _size_baseline(
    model: Validation, design: Design, space: SearchSpace, size: str, seed: int
) -> Baseline | None:
    """Cross-validate a linear model of the size alone, on the same folds."""
    dataset = model.dataset
    if dataset.schema.features.names == [size]:
        return None
    alone = _linear_model(dataset, numbers(dataset.table, size)[dataset.labelled, None], design, space, seed)
    if alone is None:
        return None
    metric = dataset.outcome.concordance_metric
    return Baseline.of(size, metric, alone.metrics[metric], model.compared_with(alone))


def _site_effects(model: Validation, space: SearchSpace, seed: int) -> SiteEffects | None:
    """A held-out site tells nothing of itself, so the model of the site alone gets random folds."""
    dataset, samples = model.dataset, model.dataset.samples
    if model.predictions[0].sites is None:
        return None
    names = np.unique(samples.sites)
    splits = dataset.outcome.splits(samples, min(5, samples.group_count), np.random.default_rng(seed))
    alone = _linear_model(dataset, 1.0 * (samples.sites[:, None] == names), Design([splits], ""), space, seed)
    told = alone.metrics[f"{dataset.outcome.concordance_metric}_pooled"] if alone else None
    return SiteEffects(str(dataset.schema.site), len(names), site_accuracy(samples, seed), told)


def _linear_model(
    dataset: Dataset, x: Floats, design: Design, space: SearchSpace, seed: int
) -> Validation | None:
    """The outcome's ridge model on other columns than the features, if they vary in every fold."""
    plain = SearchSpace.of(
        space.outcome, LearningOptions(select=(x.shape[1],)), ThresholdRule(), space.pooling
    )
    try:
        with gather_messages(private=True):
            folds = fit_folds(
                replace(dataset.samples, x=x),
                replace(plain, learners=plain.learners[:1]),
                design.splits,
                seed,
            )
    except InputError:
        return None
    return Validation(dataset, folds, design, seed)


def _settings(schema: Schema, design: Design, space: SearchSpace, seed: int) -> dict[str, Any]:
    return {
        **schema.outcome.settings(),
        "patient": schema.patient and schema.patient.name,
        "site": schema.site,
        "per_patient": schema.pooling,
        "model": [learner.name for learner in space.learners],
        "balance": space.balance if len(schema.outcome.balances) > 1 else None,
        "scale": space.options.scale,
        "select": list(space.options.select) or None,
        "harmonise": space.options.harmonise,
        **{name: value for name, value in vars(space.screening).items() if value},
        "folds": len(design.repeats[0]),
        "repeats": len(design.repeats),
        "seed": seed,
    }
