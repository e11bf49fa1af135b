"""The outer cross-validation, whose held-out rows nothing has learnt from: its splits, and fitting them."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from voxlearn.algorithms.arrays import Floats
from voxlearn.cases.runner import Executor, as_runner, run_tasks
from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.patient_rows import LabelledRows, Pooling, Split, leave_one_out
from voxlearn.metrics.class_labels import encode_classes
from voxlearn.runtime.checks import check_choice, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import gather_messages, note, warn
from voxlearn.runtime.threads import blocks, map_threads, serial_blas, thread_count
from voxlearn.tables.columns import as_names
from voxlearn.tables.origin import row_place, table_name
from voxlearn.training.importance import reliance
from voxlearn.training.search_space import SearchSpace
from voxlearn.training.trained_model import Ensemble
from voxlearn.training.tuning import search

_USUAL_FOLDS = 5
_USUAL_REPEATS = 3
_MANY_ROWS = 1000
_FEWEST_GROUPS = 4
_PROBE_ROWS = 64
_FOLDS_PER_THREAD = 4  # between two steps of the progress bar


@dataclass(frozen=True)
class ValidationOptions:
    """How the model is cross-validated.

    Parameters
    ----------
    folds
        The number of folds, by default 5; `loo` leaves one patient out.
    repeats
        How often the cross-validation is repeated: by default 3 times, or once above 1,000 rows.
    site
        Leave out one site of this column at a time, instead of random folds. `none` says that no column holds
        sites.
    per_patient
        Give one result per patient: that of the largest lesion, the mean or the highest.
    size
        The column of lesion sizes. It is the baseline that the model is compared with, and picks a patient's
        largest lesion. By default a volume or an area; `none` leaves the comparison out.
    split_duplicates
        Allow near-duplicate rows to fall into different folds.
    by
        Also give results for the subgroups in these columns.
    """

    folds: int | Literal["loo"] | None = None
    repeats: int | None = None
    site: str | None = None
    per_patient: Pooling | None = None
    size: str | None = None
    split_duplicates: bool = False
    by: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.per_patient is not None:
            check_choice("`per_patient=`", self.per_patient, get_args(Pooling))
        if self.folds not in (None, "loo"):
            check_count("`folds=`, unless loo,", self.folds, 2)
        if self.repeats is not None:
            check_count("`repeats=`", self.repeats)
        by_site = self.site not in (None, "", "none")
        if by_site and self.folds is not None:
            raise InputError("`site=` holds out one site at a time, so it does not go with `folds=`.")
        if (by_site or self.folds == "loo") and self.repeats not in (None, 1):
            raise InputError(
                "Leaving one site or patient out gives the same folds each time. Leave `repeats=` out."
            )
        object.__setattr__(self, "by", tuple(as_names(self.by)))


@dataclass(frozen=True)
class Design:
    repeats: list[list[Split]]
    """Each repeat holds every sample out once."""
    description: str
    sites: tuple[str, ...] = ()

    @property
    def splits(self) -> list[Split]:
        return [split for splits in self.repeats for split in splits]


@dataclass(frozen=True)
class Fold:
    """What one training set gave."""

    split: Split
    outputs: Floats
    """For the held-out rows."""
    ensemble: Ensemble
    """Its members are dropped to save memory, except in the final fit, which holds no row out."""
    members: dict[str, dict[str, Any]]
    """The settings of each model that was chosen."""
    reliance: Floats
    score_spread: float
    training_variance: float
    """Like `score_spread`, as in `SearchResult`."""
    warnings: list[str]


def plan_folds(dataset: Dataset, options: ValidationOptions, seed: int) -> Design:
    """The splits, once each is known to leave enough to learn from."""
    samples, outcome, site = dataset.samples, dataset.outcome, options.site
    if site:
        design = _by_site(dataset, site)
    elif options.folds == "loo":
        design = Design(
            [leave_one_out(samples.groups, samples.groups)], "leave-one-patient-out cross-validation"
        )
    else:
        design = _stratified(dataset, options.folds or _USUAL_FOLDS, options.repeats, seed)
    outcome.check(samples, dataset.schema.pooling, table_name(dataset.table))
    for index, split in enumerate(design.splits):
        training = samples.take(split.train)
        held_out = f"site '{design.sites[index]}'" if site else "a fold"
        if rare := outcome.rare_strata(training, 2):
            raise InputError(
                f"Without {held_out}, fewer than 2 patients of the class {listed(rare)} are left to learn "
                "from. Add patients, join classes, or split in another way."
            )
        if training.group_count < _FEWEST_GROUPS - 1:
            raise InputError(
                f"Without {held_out}, too few patients are left to learn from. "
                f"At least {_FEWEST_GROUPS} are needed."
            )
    return design


def _stratified(dataset: Dataset, folds: int, repeats: int | None, seed: int) -> Design:
    if repeats is None:
        repeats = _USUAL_REPEATS if len(dataset.samples.y) <= _MANY_ROWS else 1
    groups = dataset.samples.group_count
    if groups < folds:
        raise InputError(
            f"{table_name(dataset.table)} has {groups} unrelated patients, which cannot fill {folds} folds. "
            "Add patients, or ask for fewer `folds=`."
        )
    random = np.random.default_rng(seed)
    again = f", repeated {repeats} times" if repeats > 1 else ""
    splits = [dataset.outcome.splits(dataset.samples, folds, random) for _ in range(repeats)]
    return Design(splits, f"stratified {folds}-fold cross-validation{again}")


def _by_site(dataset: Dataset, site: str) -> Design:
    table = dataset.table
    names, (codes,) = encode_classes(dataset.rows[site])
    if (empty := dataset.labelled[codes < 0]).size:
        raise InputError(f"{table_name(table)}, {row_place(table, empty[0])}: the site, '{site}', is empty.")
    if len(names) < 2:
        raise InputError(f"{table_name(table)} has only the site {listed(names)}, so none can be held out.")
    splits = leave_one_out(dataset.samples.groups, codes)
    if any(len(train) + len(test) < len(codes) for train, test in splits):
        if dataset.schema.pooling:
            raise InputError(
                "Some patients have rows at several sites, so `site=` does not go with `per_patient=`."
            )
        note(
            "Some patients have rows at several sites. "
            "They are not trained on while one of those is held out."
        )
    return Design([splits], f"leave-one-site-out cross-validation over {len(names)} sites", names)


def fit_folds(
    samples: LabelledRows,
    space: SearchSpace,
    splits: Sequence[Split],
    seed: int,
    client: Executor | None = None,
) -> list[Fold]:
    """Search each split's training rows and score its held-out ones."""
    seeds = np.random.default_rng(seed).integers(2**30, size=len(splits)).tolist()
    tasks = list(zip(splits, seeds, strict=True))
    batch_size = 1 if as_runner(client).client else _FOLDS_PER_THREAD * thread_count()
    batches = [tasks[start:stop] for start, stop in blocks(len(tasks), batch_size)]
    work = partial(_fit_batch, samples, space)
    folds = [fold for batch in run_tasks(work, batches, "Cross-validating", client) for fold in batch]
    for message in dict.fromkeys(message for fold in folds for message in fold.warnings):
        warn(message)
    return folds


def _fit_batch(samples: LabelledRows, space: SearchSpace, tasks: list[tuple[Split, int]]) -> list[Fold]:
    with warnings.catch_warnings(), serial_blas:
        warnings.simplefilter("ignore", ConvergenceWarning)  # a model is judged by its held-out scores
        return map_threads(lambda task: _fit_fold(samples, space, *task), tasks)


def _fit_fold(samples: LabelledRows, space: SearchSpace, split: Split, seed: int) -> Fold:
    training, held_out = samples.take(split.train), samples.take(split.test).unlabelled()
    probe = held_out.take(slice(None, None, len(held_out) // _PROBE_ROWS + 1))
    with gather_messages(private=True) as messages:
        ensemble, score_spread, training_variance = search(training, space, probe, seed)
    return Fold(
        split=split,
        outputs=ensemble.outputs(held_out) if len(held_out) else np.empty(0),
        ensemble=replace(ensemble, members=[]) if len(held_out) else ensemble,
        members={member.name: member.settings for member in ensemble.members},
        reliance=reliance(ensemble, held_out, training, seed),
        score_spread=score_spread,
        training_variance=training_variance,
        warnings=messages.warnings,
    )
