"""The types of outcome, and telling which one a column holds."""

from typing import Any

import numpy as np
import pandas as pd

from voxlearn.datasets.class_outcome import LEAST_PER_CLASS, Classes
from voxlearn.datasets.outcome import Outcome
from voxlearn.datasets.quantity_outcome import Quantity
from voxlearn.datasets.survival_outcome import Survival
from voxlearn.metrics.class_labels import Task, encode_classes, holds_quantities, positive_class
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note
from voxlearn.tables.columns import require_column
from voxlearn.tables.origin import table_name

OUTCOME_TYPES: dict[str, type[Outcome]] = {kind.task: kind for kind in (Classes, Quantity, Survival)}

_FEW_GRADES = 5


def find_outcome(table: pd.DataFrame, name: str, positive: object, task: Task | None) -> Outcome:
    """Tell from the column what it holds, unless `task` says."""
    name = require_column(table, name, "`target=`")
    column = table[name]
    if column.nunique() < 2:
        held = f"only {listed(list(column.dropna().unique()))}" if column.count() else "no values"
        raise InputError(f"{table_name(table)}, column {name!r} holds {held}, so there is nothing to learn.")
    if task == "regression" or (task is None and positive is None and _is_quantity(column)):
        if positive is not None:
            raise InputError("`positive=` names a class, so it does not go with `task='regression'`.")
        note(f"'{name}' is taken as a quantity, so this is regression.")
        return Quantity(name)
    classes, (codes,) = encode_classes(column)
    if len(classes) < 2:
        raise InputError(
            f"{table_name(table)}, column {name!r} holds one class, so there is nothing to learn."
        )
    labels: list[Any] = list(classes)
    if pd.api.types.is_numeric_dtype(column):
        labels = [_whole(column[codes == code].iloc[:1].tolist()[0]) for code in range(len(classes))]
    if len(classes) == 2:
        return Classes(name, labels, positive_class(classes, positive))
    if positive is not None:
        chosen = classes[positive_class(classes, positive)]
        note(f"'{chosen}' is the positive class, and the other {len(classes) - 1} count as negative.")
        return Classes(name, [f"not {chosen}", chosen], 1, takes_rest=True)
    if task is None and pd.api.types.is_numeric_dtype(column):
        note(
            f"The {len(classes)} values of '{name}' are taken as classes. For a quantity, "
            "add `task='regression'`."
        )
    return Classes(name, labels)


def _is_quantity(column: pd.Series) -> bool:
    values = pd.to_numeric(column, errors="coerce").dropna().astype(np.float64)
    if len(values) < column.count():
        return False
    counts = values.value_counts()
    return holds_quantities(values) or (len(counts) > _FEW_GRADES and counts.min() < LEAST_PER_CLASS)


def _whole(label: Any) -> Any:
    return int(label) if isinstance(label, float) and label.is_integer() else label
