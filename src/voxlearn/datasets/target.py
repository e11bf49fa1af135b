"""What is to be predicted: two classes, several, or a quantity."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.metrics.classes import Task, class_places, encode_classes, holds_quantities, positive_class
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.runtime.messages import note
from voxlearn.tables.columns import numbers, require_column
from voxlearn.tables.origin import row_place, table_name

LEAST_PER_CLASS = 3  # one to hold out, and two for the inner folds
_FEW_GRADES = 5


@dataclass(frozen=True)
class Target:
    name: str
    labels: list[Any]
    """The classes as the table holds them: text, numbers or truth values. Empty for a quantity."""
    positive: int | None = None
    takes_rest: bool = False
    """The first class stands for every label but the positive one."""

    @property
    def classes(self) -> list[str]:
        return [str(label) for label in self.labels]

    def values(self, table: pd.DataFrame) -> NDArray[np.float64]:
        """Each row's class index or quantity, NaN where it is missing."""
        name = require_column(table, self.name, "--target")
        if not self.labels:
            return numbers(table, name)
        found, (codes,) = encode_classes(table[name])
        places = class_places(found, self.labels)
        indices = np.append(np.maximum(places, 0) if self.takes_rest else places, np.nan)[codes]
        if (indices < 0).any():
            position = int(np.argmax(indices < 0))
            raise InputError(
                f"{table_name(table)}, {row_place(table, position)}: '{found[codes[position]]}' is not among "
                f"the classes that the model learnt, {listed(self.classes)}."
            )
        return indices

    def labelled(self, values: NDArray[Any]) -> NDArray[Any]:
        """Class indices as the table's own labels. Quantities stay as they are."""
        return np.array(self.labels)[values] if self.labels else values

    def columns(self, decisions: NDArray[Any], outputs: NDArray[np.float64]) -> dict[str, NDArray[Any]]:
        """`prediction` and each `probability_<class>`."""
        probabilities = {f"probability_{name}": outputs[:, index] for index, name in enumerate(self.classes)}
        return {"prediction": self.labelled(decisions), **probabilities}


def find_target(table: pd.DataFrame, name: str, positive: object, task: Task | None) -> Target:
    """Tell from the column what it holds, unless `task` says."""
    name = require_column(table, name, "--target")
    column = table[name]
    if column.nunique() < 2:
        held = f"only {listed(list(column.dropna().unique()))}" if column.count() else "no values"
        raise InputError(f"{table_name(table)}, column {name!r} holds {held}, so there is nothing to learn.")
    if task == "regression" or (task is None and positive is None and _is_quantity(column)):
        if positive is not None:
            raise InputError("--positive names a class, so it does not go with --task regression.")
        note(f"'{name}' is taken as a quantity, so this is regression.")
        return Target(name, [])
    classes, (codes,) = encode_classes(column)
    if len(classes) < 2:
        raise InputError(
            f"{table_name(table)}, column {name!r} holds one class, so there is nothing to learn."
        )
    labels: list[Any] = list(classes)
    if pd.api.types.is_numeric_dtype(column):
        labels = [_whole(column[codes == code].iloc[:1].tolist()[0]) for code in range(len(classes))]
    if len(classes) == 2:
        return Target(name, labels, positive_class(classes, positive))
    if positive is not None:
        chosen = classes[positive_class(classes, positive)]
        note(f"'{chosen}' is told from the other {len(classes) - 1} classes together.")
        return Target(name, [f"not {chosen}", chosen], 1, takes_rest=True)
    if task is None and pd.api.types.is_numeric_dtype(column):
        note(
            f"The {len(classes)} values of '{name}' are taken as classes. For a quantity, "
            "add --task regression."
        )
    return Target(name, labels)


def _is_quantity(column: pd.Series) -> bool:
    values = pd.to_numeric(column, errors="coerce").dropna().astype(np.float64)
    if len(values) < column.count():
        return False
    counts = values.value_counts()
    return holds_quantities(values) or (len(counts) > _FEW_GRADES and counts.min() < LEAST_PER_CLASS)


def _whole(label: Any) -> Any:
    return int(label) if isinstance(label, float) and label.is_integer() else label
