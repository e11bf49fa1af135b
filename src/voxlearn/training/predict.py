"""Applying a saved model to a table or a case list."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import pandas as pd

from voxlearn.cases.runner import Executor
from voxlearn.datasets.scans import Measured
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.table_files import as_table
from voxlearn.io.stored_model import Model, TableModel
from voxlearn.models import load_model
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.results import Result, Row, job
from voxlearn.tables.origin import table_name
from voxlearn.training.trained_model import TrainedModel


@runtime_checkable
class MeasuresImages(Protocol):
    """A model that can take its features from a case list."""

    def measure(self, table: pd.DataFrame, *, reading: Reading, client: Executor | None) -> Measured: ...


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Prediction(Result):
    """A model's predictions for new cases.

    Attributes
    ----------
    table
        The id columns, `prediction`, and any `probability_<class>`.
    failures
        Why each case that could not be measured was left out.
    """

    kind = "prediction"

    predictions: pd.DataFrame
    is_quantity: bool
    failures: Mapping[str, str]
    source: str

    @property
    def table(self) -> pd.DataFrame:
        return self.predictions

    def rows(self) -> list[Row]:
        return self.predictions.astype(object).where(self.predictions.notna(), None).to_dict("records")

    def tables(self) -> list[list[Row]]:
        return [self.overview()]

    def summary(self) -> dict[str, Any]:
        return {"rows": len(self.predictions), "overview": self.overview(), "failures": self.failures}

    def overview(self) -> list[Row]:
        """How many cases each class got, or the spread of the quantities."""
        predicted = self.predictions["prediction"]
        if self.is_quantity:
            return [{"cases": len(predicted), **predicted.agg(["min", "median", "max"])}]
        return [
            {"prediction": str(name), "cases": count}
            for name, count in predicted.value_counts().sort_index().items()
        ]


@job
def predict(
    model: Model | PathLike, table: TableLike, *, reading: Reading = Reading(), client: Executor | None = None
) -> Prediction:
    """As `model.predict(table)`, for any kind of model that works on tables, with its notes and a report."""
    loaded = model if isinstance(model, Model) else load_model(model)
    name = None if isinstance(model, Model) else Path(model).name
    if not isinstance(loaded, TableModel):
        raise InputError(
            f"{name or 'This'} is a model for images. Apply it with: voxlearn segment IMAGE --model MODEL.vxl"
        )
    rows, failures, is_quantity = as_table(table), {}, False
    settings: dict[str, Any] = {"model": name, "kind": loaded.kind}
    if isinstance(loaded, MeasuresImages):
        measured = loaded.measure(rows, reading=reading, client=client)
        rows, failures = measured.table, dict(measured.failures)
    if isinstance(loaded, TrainedModel):
        target = loaded.layout.target
        is_quantity = not target.labels
        positive = None if target.positive is None else target.classes[target.positive]
        settings |= {"target": target.name, "positive": positive, "threshold": loaded.ensemble.threshold}
        if positive is not None and loaded.ensemble.threshold is not None:
            note(f"{positive!r} is predicted from a probability of {loaded.ensemble.threshold:.3g} up.")
    return Prediction(
        predictions=loaded.predict(rows),
        is_quantity=is_quantity,
        failures=failures,
        source=table_name(rows),
        settings=settings,
    )
