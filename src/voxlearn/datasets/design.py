"""The outer splits: repeated stratified folds, one patient out, or one site out."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.target import LEAST_PER_CLASS
from voxlearn.metrics.classes import encode_classes
from voxlearn.runtime.checks import check_choice, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note
from voxlearn.tables.column_names import as_names
from voxlearn.tables.origin import row_place, table_name
from voxlearn.training.learning.pooling import Pooling
from voxlearn.training.learning.splits import Split, leave_one_out, stratified_splits

Folds = int | Literal["loo"]

_USUAL_FOLDS = 5
_USUAL_REPEATS = 3
_MANY_ROWS = 1000
_FEWEST_GROUPS = 4


@dataclass(frozen=True)
class ValidationOptions:
    """How the model is estimated.

    Parameters
    ----------
    folds
        The number of folds, by default 5; `loo` leaves one patient out.
    repeats
        How often the folds are drawn: by default 3 times, and once past 1,000 rows.
    site
        Hold out each value of this column in turn, instead of random folds.
    per_patient
        Give one result per patient: that of the largest lesion, the mean or the highest.
    size
        The column that says which lesion is largest. By default a volume or an area.
    split_duplicates
        Do not keep near-duplicate rows together.
    by
        Give results for each value of these columns.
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
        object.__setattr__(self, "by", tuple(as_names(self.by)))


@dataclass(frozen=True)
class Design:
    repeats: list[list[Split]]
    """Each repeat holds every sample out once."""
    description: str
    site: str | None = None
    sites: tuple[str, ...] = ()

    @property
    def splits(self) -> list[Split]:
        return [split for splits in self.repeats for split in splits]


def plan(dataset: Dataset, site: str | None, folds: Folds | None, repeats: int | None, seed: int) -> Design:
    """The splits, once each is known to leave enough to learn from."""
    if site and folds is not None:
        raise InputError("--site holds out one site at a time, so it does not go with --folds.")
    if (site or folds == "loo") and repeats not in (None, 1):
        raise InputError(
            "Leaving one site or patient out gives the same folds each time. Leave --repeats out."
        )
    if site:
        design = _by_site(dataset, site)
    elif folds == "loo":
        splits = leave_one_out(dataset.samples, dataset.samples.groups)
        design = Design([splits], "leave-one-patient-out cross-validation")
    else:
        design = _stratified(dataset, _USUAL_FOLDS if folds is None else folds, repeats, seed)
    _check_classes(dataset)
    for index, split in enumerate(design.splits):
        _check_training(dataset, split, f"site '{design.sites[index]}'" if site else "a fold")
    return design


def _stratified(dataset: Dataset, folds: int, repeats: int | None, seed: int) -> Design:
    if repeats is None:
        repeats = _USUAL_REPEATS if len(dataset.samples.y) <= _MANY_ROWS else 1
    check_count("--folds, unless loo,", folds, 2)
    check_count("--repeats", repeats)
    groups = dataset.samples.group_count
    if groups < folds:
        raise InputError(
            f"{table_name(dataset.table)} has {groups} unrelated patients, which cannot fill {folds} folds. "
            "Add patients, or ask for fewer --folds."
        )
    random = np.random.default_rng(seed)
    again = f", repeated {repeats} times" if repeats > 1 else ""
    splits = [stratified_splits(dataset.samples, folds, random) for _ in range(repeats)]
    return Design(splits, f"stratified {folds}-fold cross-validation{again}")


def _by_site(dataset: Dataset, site: str) -> Design:
    table = dataset.table
    names, (codes,) = encode_classes(dataset.rows[site])
    if (empty := dataset.labelled[codes < 0]).size:
        raise InputError(f"{table_name(table)}, {row_place(table, empty[0])}: the site, '{site}', is empty.")
    if len(names) < 2:
        raise InputError(f"{table_name(table)} has only the site {listed(names)}, so none can be held out.")
    splits = leave_one_out(dataset.samples, codes)
    if any(len(train) + len(test) < len(codes) for train, test in splits):
        if dataset.layout.pooling:
            raise InputError(
                "Some patients have rows at several sites, so --site does not go with --per-patient."
            )
        note(
            "Some patients have rows at several sites. "
            "They are not trained on while one of those is held out."
        )
    return Design([splits], f"leave-one-site-out cross-validation over {len(names)} sites", site, names)


def _check_classes(dataset: Dataset) -> None:
    samples, target, pooling = dataset.samples, dataset.layout.target, dataset.layout.pooling
    counts = samples.groups_per_class()
    if rare := [name for name, count in zip(target.classes, counts, strict=True) if count < LEAST_PER_CLASS]:
        raise InputError(
            f"{table_name(dataset.table)}: each class of '{target.name}' needs at least {LEAST_PER_CLASS} "
            f"unrelated patients, and {listed(rare)} {'has' if len(rare) == 1 else 'have'} fewer. "
            "Mend a misspelt label, join classes, or leave those rows out."
        )
    if pooling and target.positive is not None:
        negatives = dataset.patient_count - len(np.unique(samples.patients[samples.y == target.positive]))
        if negatives < LEAST_PER_CLASS:
            raise InputError(
                f"With --per-patient, a patient is positive if any row is. That leaves {negatives} negative "
                f"patients, and at least {LEAST_PER_CLASS} are needed."
            )
    has_mixed_patients = counts.sum() > samples.group_count
    if samples.class_count > 2 and (pooling == "max" or (pooling == "mean" and has_mixed_patients)):
        raise InputError(
            "With more than two classes, use --per-patient largest, or mean if each patient has one class."
        )


def _check_training(dataset: Dataset, split: Split, held_out: str) -> None:
    training = dataset.samples.take(split.train)
    counts = zip(dataset.layout.target.classes, training.groups_per_class(), strict=True)
    if rare := [name for name, count in counts if count < 2]:
        raise InputError(
            f"Without {held_out}, fewer than 2 patients of the class {listed(rare)} are left to learn from. "
            "Add patients, join classes, or split in another way."
        )
    if training.group_count < _FEWEST_GROUPS - 1:
        raise InputError(
            f"Without {held_out}, too few patients are left to learn from. "
            f"At least {_FEWEST_GROUPS} are needed."
        )
