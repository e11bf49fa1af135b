"""A hold-out set: that it shares nobody with the training set, and how often it has been scored."""

import hashlib
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from voxlearn.runtime.errors import FileFormatError, InputError
from voxlearn.runtime.outputs import replacing
from voxlearn.runtime.plain import listed
from voxlearn.study.dataset.dataset import Dataset
from voxlearn.study.dataset.duplicates import duplicate_pairs
from voxlearn.study.dataset.patients import PatientColumn
from voxlearn.tables.cases import case_columns
from voxlearn.tables.columns import id_columns
from voxlearn.tables.origin import row_place, table_name

LEDGER = "voxlearn-holdouts.json"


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
        pairs = np.sort(duplicate_pairs(np.vstack([training.samples.x, holdout.samples.x])), axis=0)
        crossing = pairs[:, (pairs[0] < boundary) & (pairs[1] >= boundary)]
        if crossing.size:
            old = row_place(training.table, training.labelled[crossing[0, 0]])
            new = row_place(holdout.table, holdout.labelled[crossing[1, 0] - boundary])
            raise InputError(
                f"{name}: the hold-out set shares patients with training: "
                f"{len(np.unique(crossing[1])):,} of its rows are copies or near-copies, "
                f"such as its {new} of the training table's {old}. Remove them from one table."
            )


def fingerprint(holdout: Dataset) -> str:
    """The same for the same cases, in any order and with any features, under any file name."""
    rows = holdout.rows
    columns = _identifying_columns(holdout, holdout)
    cells = [column.keys(rows) for column in columns] or [rows[name] for name in sorted(rows)]
    lines = sorted(map(str, zip(holdout.samples.y.tolist(), *cells, strict=True)))
    return hashlib.sha256("\n".join([holdout.layout.target.name, *lines]).encode()).hexdigest()


def count_scoring(folder: Path, key: str) -> int:
    """Count one more scoring of a hold-out set in the folder's ledger, and return how many that makes."""
    path = folder / LEDGER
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
    files, patient = case_columns(training.table), training.layout.patient
    if patient and patient.name not in files:
        return [patient]
    tables = (training.rows, holdout.rows)
    return [
        PatientColumn(name)
        for name in id_columns(training.table)
        if name not in files
        and all(name in table and table[name].notna().all() and table[name].is_unique for table in tables)
        and not all(_counts_rows(table[name]) for table in tables)
    ]


def _counts_rows(column: pd.Series) -> bool:
    values = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())
