"""A hold-out set: that it shares nobody with the training set, its results, and how often it was scored."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from voxlearn.cases.case_lists import case_columns, is_case_list
from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.duplicates import duplicate_pairs
from voxlearn.datasets.outcome import Outcome
from voxlearn.datasets.patients import PatientColumn
from voxlearn.evaluation.calibration import announce_calibration
from voxlearn.evaluation.evaluate import announce_caveats
from voxlearn.evaluation.evaluation_result import Evaluation, Threshold
from voxlearn.evaluation.shift import check_shift
from voxlearn.evaluation.size_baseline import rank_by_size
from voxlearn.metrics.intervals import Estimate
from voxlearn.runtime.errors import FileFormatError, InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import gather_messages, note, warn
from voxlearn.runtime.outputs import replacing
from voxlearn.tables.columns import counts_up, id_columns, numbers
from voxlearn.tables.origin import row_place, table_name
from voxlearn.training.out_of_fold import ScoredCases
from voxlearn.training.trained_model import TrainedModel

_LEDGER = "voxlearn-holdouts.json"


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

    def summary(self) -> dict[str, Any]:
        counts = {"rows": self.row_count, "patients": self.patient_count, "times_scored": self.times_scored}
        return self.evaluation.summary() | counts


def score_cases(
    model: TrainedModel, new: Dataset, by: Sequence[str], size: str | None, seed: int
) -> tuple[ScoredCases, Evaluation]:
    """Predict cases that the model has not learnt from, and evaluate them at its own threshold."""
    model.outcome.read(new.table)  # only the fitted outcome knows the unit of its times
    outputs = model.outputs(new.table.iloc[new.labelled])
    cases = ScoredCases.from_outputs(new, outputs, np.zeros(len(outputs), np.intp), [model.outcome])
    predictions = cases.predictions()
    metrics, classes = predictions.measure(seed=seed), predictions.measure_classes(seed=seed)
    evaluation = cases.evaluation(metrics, classes, by, seed)
    announce_caveats(predictions, metrics)
    announce_calibration(predictions, evaluation.calibration, metrics)
    if model.outcome.positive_label and model.outcome.threshold is not None:
        evaluation = replace(
            evaluation, threshold=Threshold(model.outcome.threshold, "the model's own", False)
        )
    if size and size in new.rows:
        evaluation = replace(
            evaluation, baseline=rank_by_size(predictions, size, numbers(new.rows, size)[cases.rows])
        )
    return cases, evaluation


def score_holdout(
    model: TrainedModel, training: Dataset, holdout: Dataset, by: Sequence[str], size: str | None, seed: int
) -> Holdout:
    """Evaluate the model on the hold-out set, and compare that set's features with the training set's."""
    features = model.schema.features
    with gather_messages(private=True) as messages:
        cases, evaluation = score_cases(model, holdout, by, size, seed)
        shift = check_shift(
            features.columns(holdout.rows),
            features.columns(training.rows),
            patients=holdout.samples.groups,
            reference_patients=training.samples.groups,
            seed=seed,
        )
    for say, texts in ((note, messages.notes), (warn, messages.warnings)):
        for message in texts:
            say(f"Hold-out set: {messages.marked.get(message, message)}")
    evaluation = replace(evaluation, shift=shift)
    return Holdout(
        evaluation, cases.table(), len(holdout.labelled), holdout.patient_count, _fingerprint(holdout)
    )


def check_holdout_table(
    training: pd.DataFrame, holdout: pd.DataFrame, outcome: Outcome, patients: PatientColumn | None
) -> None:
    """Refuse what can be seen before any image is measured: a truth that is lacking, and shared ids."""
    rows = outcome.read(holdout)[0]
    if not len(rows):
        raise InputError(f"{table_name(holdout)} has no row with a value of '{outcome.name}'.")
    if patients and not (is_case_list(training) and patients.name in case_columns(training)):
        _refuse_shared_ids(patients, training.iloc[outcome.read(training)[0]], holdout.iloc[rows])


def _refuse_shared_ids(column: PatientColumn, training: pd.DataFrame, holdout: pd.DataFrame) -> None:
    shared = column.keys(holdout).isin(column.keys(training)).to_numpy()
    if shared.any():
        ids = list(dict.fromkeys(column.ids(holdout)[shared]))
        raise InputError(
            f"{table_name(holdout)}: the hold-out set shares {len(ids):,} patients with training: "
            f"{listed(ids, 5)} in '{column.name}'. Remove them from one table or, if they are other people, "
            "give them other ids."
        )


def check_unshared(training: Dataset, holdout: Dataset, *, duplicates: bool) -> None:
    """Refuse patients who are in both, known by their ids or by rows that are near-copies."""
    name = table_name(holdout.table)
    for column in _identifying_columns(training, holdout):
        _refuse_shared_ids(column, training.rows, holdout.rows)
    if duplicates:
        boundary = len(training.labelled)
        pairs = np.sort(duplicate_pairs(training.samples.followed_by(holdout.samples)), axis=0)
        crossing = pairs[:, (pairs[0] < boundary) & (pairs[1] >= boundary)]
        if crossing.size:
            old = row_place(training.table, training.labelled[crossing[0, 0]])
            new = row_place(holdout.table, holdout.labelled[crossing[1, 0] - boundary])
            raise InputError(
                f"{name}: the hold-out set shares patients with training: "
                f"{len(np.unique(crossing[1])):,} of its rows are copies or near-copies, "
                f"such as its {new} of the training table's {old}. Remove them from one table."
            )


def _fingerprint(holdout: Dataset) -> str:
    """The same for the same cases, in any order and with any features, under any file name."""
    rows = holdout.rows
    columns = _identifying_columns(holdout, holdout)
    cells = [column.keys(rows) for column in columns] or [rows[name] for name in sorted(rows)]
    lines = sorted(map(str, zip(holdout.samples.y.tolist(), *cells, strict=True)))
    return hashlib.sha256("\n".join([holdout.outcome.name, *lines]).encode()).hexdigest()


def count_scoring(folder: Path, key: str) -> int:
    """Count one more scoring of a hold-out set in the folder's ledger, and return how many that makes."""
    path = folder / _LEDGER
    try:
        counts = Counter(dict(json.loads(path.read_text("utf-8"))) if path.exists() else {})
        counts[key] += 1
    except (OSError, TypeError, ValueError) as error:
        raise FileFormatError(
            f"Cannot read {path}, which counts the uses of hold-out sets. Restore or delete it."
        ) from error
    with replacing(path) as temporary:
        temporary.write_text(json.dumps(counts, indent=1), "utf-8")
    return counts[key]


def _identifying_columns(training: Dataset, holdout: Dataset) -> list[PatientColumn]:
    """The patient's column, or else ids that are more than each table's own row numbers or file names."""
    files, patient = case_columns(training.table), training.schema.patient
    if patient and patient.name not in files:
        return [patient]
    tables = (training.rows, holdout.rows)
    return [
        PatientColumn(name)
        for name in id_columns(training.table)
        if name not in files
        and all(name in table and table[name].notna().all() and table[name].is_unique for table in tables)
        and not all(counts_up(pd.to_numeric(table[name], errors="coerce")) for table in tables)
    ]
