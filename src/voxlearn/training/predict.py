"""Applying a saved model to a table or a case list."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from voxlearn.cases.runner import Executor
from voxlearn.datasets.class_outcome import Classes
from voxlearn.datasets.survival_outcome import Survival
from voxlearn.exploration.clustering_model import ClusteringModel
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.table_files import input_index
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.io.stored_model import Model, open_model
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.results import Result, Row, job
from voxlearn.tables.origin import table_name, with_index
from voxlearn.training.explanation import Explanation, explain_case
from voxlearn.training.trained_model import TrainedModel

_TABLE_MODELS: list[type[Model]] = [TrainedModel, ClusteringModel]
_SHOWN_FEATURES = 10
_FOR_IMAGES = "Give a model for images as `model=` to voxlearn segment, or in Python to vl.segment."


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Prediction(Result):
    """A model's predictions for new cases.

    Attributes
    ----------
    table
        The id columns, `prediction`, and any `probability_<class>`, under a DataFrame's own index. For
        survival: `risk`, `survival_at_<horizon>` and `risk_group`.
    explanation
        With `explain`, the `features` of that case and their parts in its score.
    failures
        Why each case that could not be measured was left out.
    """

    kind = "prediction"

    predictions: pd.DataFrame
    index: pd.Index | None
    is_quantity: bool
    main_column: str
    """The first after the ids."""
    failures: Mapping[str, str]
    source: str
    explanation: Explanation | None = None

    @property
    def table(self) -> pd.DataFrame:
        return with_index(self.predictions, self.index)

    def rows(self) -> list[Row]:
        return self.predictions.astype(object).where(self.predictions.notna(), None).to_dict("records")

    def tables(self) -> list[list[Row]]:
        return [self.overview(), self.explanation.features[:_SHOWN_FEATURES] if self.explanation else []]

    def summary(self) -> dict[str, Any]:
        summary = {"rows": len(self.predictions), "overview": self.overview(), "failures": self.failures}
        return summary | {"explanation": self.explanation}

    def overview(self) -> list[Row]:
        """How many cases each class or risk group got, or the spread of the quantities."""
        predicted = self.predictions[self.main_column]
        if self.main_column == "risk":
            groups = self.predictions.groupby("risk_group")
            shown = self.predictions.filter(regex="^(risk$|survival_at_)").columns
            medians = groups[shown].median().add_prefix("median_")
            return (
                pd.concat([groups.size().rename("cases"), medians], axis=1).reset_index().to_dict("records")
            )
        if self.is_quantity:
            return [{"cases": len(predicted), **predicted.agg(["min", "median", "max"])}]
        return [
            {"prediction": str(name), "cases": count}
            for name, count in predicted.value_counts().sort_index().items()
        ]


@job
def predict(
    model: Model | PathLike,
    table: TableLike,
    *,
    horizon: float | None = None,
    explain: str | None = None,
    tables: TableReading = TableReading(),
    reading: Reading = Reading(),
    client: Executor | None = None,
) -> Prediction:
    """Apply a saved model to a table or to the images of a case list.

    Parameters
    ----------
    model
        A .vxl file from `train` or `cluster`.
    table
        The new cases. Columns are matched by name.
    horizon
        For a survival model: the time at which survival is given. By default that of the training.
    explain
        The id of one case: show how each feature raised or lowered its score.
    tables
        How the table is read, and what is joined to it: `decimal=`, `sheet=`, `join=` and so on.
    reading
        How the images of a case list are read.
    client
        Where the cases run, such as a Dask `Client`. By default, on this machine's threads.

    Returns
    -------
    Prediction
        Its `table` is what `model.predict(table)` gives. It also has the notes and a report.

    Examples
    --------
    >>> rows = pd.DataFrame({"uptake": np.random.default_rng(0).normal([0, 2] * 20), "ill": [0, 1] * 20})
    >>> study = vl.train(rows, target="ill", model="lda", repeats=1)
    >>> predict(study.model, pd.DataFrame({"uptake": [-0.5, 2.5]})).table["prediction"].tolist()
    [0, 1]
    """
    name = None
    if not isinstance(model, Model):
        name = Path(model).name
        model = open_model(model, _TABLE_MODELS, otherwise=_FOR_IMAGES)
    if not isinstance(model, TrainedModel | ClusteringModel):
        raise InputError(f"This model cannot predict from a table. {_FOR_IMAGES}")
    is_survival = isinstance(model, TrainedModel) and isinstance(model.outcome, Survival)
    if not isinstance(model, TrainedModel):
        if horizon is not None or explain is not None:
            raise InputError("`horizon=` and `explain=` need a model from `train`.")
    elif horizon is not None:
        model = model.at_horizon(horizon)
    measured = model.measure(tables.table(table), reading=reading, client=client)
    rows, failures, is_quantity = measured.table, measured.failures, False
    explanation = None
    settings: dict[str, Any] = {"model": name, "kind": model.kind}
    if isinstance(model, TrainedModel):
        outcome = model.outcome
        is_quantity = not isinstance(outcome, Classes)
        settings |= outcome.settings() | {"positive": outcome.positive_label, "threshold": outcome.threshold}
        if explain is not None:
            explanation = explain_case(model, rows, explain)
        if outcome.positive_label:
            note(f"{outcome.positive_label!r} is predicted from a probability of {outcome.threshold:.3g} up.")
    predictions, index = model.predict_measured(measured.tied_to(input_index(table, tables)))
    return Prediction(
        predictions=predictions,
        index=index,
        is_quantity=is_quantity,
        main_column="risk" if is_survival else "prediction",
        explanation=explanation,
        failures=failures,
        source=table_name(rows),
        settings=settings,
    )
