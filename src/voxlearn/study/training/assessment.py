"""Judging a study's held-out predictions: pitfalls, chance, kinds of feature, and the hold-out set."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from voxlearn.metrics.auc_intervals import compare_aucs
from voxlearn.metrics.intervals import Estimate
from voxlearn.runtime.remarks import gather_remarks, note, private_name, warn
from voxlearn.study.dataset.dataset import Dataset
from voxlearn.study.dataset.holdout import fingerprint
from voxlearn.study.evaluation.predictions import Predictions, measure_classes
from voxlearn.study.evaluation.result import Evaluation
from voxlearn.study.evaluation.shift import check_shift
from voxlearn.study.evaluation.subclasses import check_subclasses
from voxlearn.study.evaluation.subgroups import check_subgroups
from voxlearn.study.trained_model import TrainedModel
from voxlearn.study.training.out_of_fold import Metrics, Scored, Validation, averaged, combined
from voxlearn.tables.columns import id_columns
from voxlearn.tables.origin import table_name


@dataclass(frozen=True)
class Source:
    """A model that had only one kind of feature, or the one that had all."""

    metrics: Metrics
    predictions: Predictions
    gain: Estimate | None
    """The combined model's AUC less this one's, on the same folds."""


@dataclass(frozen=True)
class Holdout:
    """The final model's results on a hold-out set."""

    evaluation: Evaluation
    predictions: pd.DataFrame
    row_count: int
    patient_count: int
    fingerprint: str
    times_scored: int = 1

    @property
    def metrics(self) -> Mapping[str, Estimate]:
        return self.evaluation.metrics


def assess(
    repeats: Sequence[Scored], metrics: Metrics, widening: float, by: Sequence[str], seed: int
) -> Evaluation:
    """The figures of all repeats, with the plots and pitfall checks of the first."""
    first, dataset = repeats[0].predictions(), repeats[0].dataset
    cases = dataset.rows.iloc[repeats[0].rows].reset_index(drop=True)
    per_class = [measure_classes(repeat.ranked(), seed=seed) for repeat in repeats if first.classes]
    subsets = {name: cases[name] for name in by if name in cases}
    patient = dataset.layout.patient
    return Evaluation(
        predictions=first,
        metrics=metrics,
        classes={
            name: combined([figures[name] for figures in per_class], widening) for name in first.classes
        },
        subgroups=check_subgroups(first, subsets, seed=seed) if subsets else [],
        subclasses=check_subclasses(first, dataset.layout.inputs.columns(cases), seed=seed),
        source=table_name(dataset.table),
        id_groups=[name for name in subsets if name in (patient and patient.name, *id_columns(cases))],
    )


def assess_holdout(
    model: TrainedModel, training: Dataset, holdout: Dataset, by: Sequence[str], seed: int
) -> Holdout:
    outputs = model.outputs(holdout.table, model.layout.inputs.matrix(holdout.table))[holdout.labelled]
    scored = Scored.of(holdout, [(np.arange(len(outputs)), outputs, model.ensemble)])
    new, old = (model.layout.inputs.columns(dataset.rows) for dataset in (holdout, training))
    with _about_holdout():
        evaluation = assess([scored], scored.measure(seed), 1, by, seed)
        patients = {"patients": holdout.samples.groups, "reference_patients": training.samples.groups}
        shift = check_shift(new, old, seed=seed, **patients)
    return Holdout(
        replace(evaluation, shift=shift),
        scored.table(),
        len(outputs),
        holdout.patient_count,
        fingerprint(holdout),
    )


def compare_sources(together: Validation, rivals: Mapping[str, Validation]) -> dict[str, Source]:
    if not rivals:
        return {}
    sources = {
        name: Source(rival.metrics, rival.repeats[0].ranked(), _gain(together, rival))
        for name, rival in rivals.items()
    }
    return {**sources, "combined": Source(together.metrics, together.repeats[0].ranked(), None)}


def warn_of_chance(metrics: Metrics, chance: Mapping[str, float]) -> None:
    if "auc" in metrics and not metrics["auc"].low > 0.5:
        warn(
            f"The model is not shown to be better than chance: its AUC is {metrics['auc']}, "
            "and chance is 0.5."
        )
    if "mae" in metrics and not metrics["mae"].high < chance["mae"]:
        warn(
            f"The model is not shown to be better than chance: its MAE is {metrics['mae']}, "
            f"and always predicting the mean gives {chance['mae']:.3g}."
        )


@contextmanager
def _about_holdout() -> Iterator[None]:
    with gather_remarks(private=True) as remarks:
        yield
    for name in remarks.private_names:
        private_name(name)
    for say, messages in ((note, remarks.notes), (warn, remarks.warnings)):
        for message in messages:
            say(f"Hold-out set: {message}")


def _gain(together: Validation, rival: Validation) -> Estimate | None:
    differences = []
    for repeats in zip(together.repeats, rival.repeats, strict=True):
        first, second = (repeat.ranked() for repeat in repeats)
        if first.scores is None or second.scores is None:
            return None
        differences.append(
            compare_aucs(first.truth, first.scores, second.scores, patient=first.patients).difference
        )
    return averaged(differences, max(together.widening, rival.widening), (-1, 1))
