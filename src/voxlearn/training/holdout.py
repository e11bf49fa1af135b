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

from voxlearn.cases.case_lists import case_columns
from voxlearn.datasets.dataset import Dataset
from voxlearn.datasets.duplicates import duplicate_pairs
from voxlearn.datasets.patients import PatientColumn
from voxlearn.evaluation.evaluation_result import Evaluation
from voxlearn.evaluation.shift import check_shift
from voxlearn.metrics.intervals import Estimate
from voxlearn.runtime.errors import FileFormatError, InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import gather_messages, note, warn
from voxlearn.runtime.outputs import replacing
from voxlearn.tables.columns import counts_up, id_columns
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


def score_holdout(
    model: TrainedModel, training: Dataset, holdout: Dataset, by: Sequence[str], seed: int
) -> Holdout:
    """Evaluate the model on the hold-out set, and compare that set's features with the training set's."""
    features = model.schema.features
    outputs = model.outputs(holdout.table.iloc[holdout.labelled])
    cases = ScoredCases.from_outputs(holdout, outputs, np.zeros(len(outputs), np.intp), [model.outcome])
    predictions = cases.predictions()
    with gather_messages(private=True) as messages:
        evaluation = cases.evaluation(
            predictions.measure(seed=seed), predictions.measure_classes(seed=seed), by, seed
        )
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
    return Holdout(evaluation, cases.table(), len(outputs), holdout.patient_count, _fingerprint(holdout))


def check_unshared(training: Dataset, holdout: Dataset, *, duplicates: bool) -> None:
    """Refuse patients who are in both, known by their ids or by rows that are near-copies."""
    name = table_name(holdout.table)
    for column in _identifying_columns(training, holdout):
        shared = column.keys(holdout.rows).isin(column.keys(training.rows))
        if shared.any():
            ids = list(dict.fromkeys(column.ids(holdout.rows)[shared]))
            raise InputError(
                f"{name}: the hold-out set shares {len(ids):,} patients with training: {listed(ids, 5)} "
                f"in '{column.name}'. Remove them from one table or, if they are other people, "
                "give them other ids."
            )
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
