"""The model that `train` makes: from a table or from images to predictions, without scikit-learn."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Floats
from voxlearn.cases.runner import Executor
from voxlearn.datasets.dataset import Schema
from voxlearn.datasets.feature_columns import FeatureColumns
from voxlearn.datasets.fold_steps import (
    STEP_TYPES,
    Harmonise,
    Step,
    apply_steps,
    check_adjustable,
    kept_columns,
)
from voxlearn.datasets.measured_scans import MeasuredTable, Measuring, measure_like
from voxlearn.datasets.outcome import Calibration, Outcome
from voxlearn.datasets.outcome_types import OUTCOME_TYPES
from voxlearn.datasets.patient_rows import FeatureRows
from voxlearn.datasets.patients import PatientColumn, by_image
from voxlearn.datasets.survival_outcome import Survival
from voxlearn.evaluation.feature_summary import FeatureSummary
from voxlearn.features.feature_record import feature_record
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.table_files import as_table, input_index
from voxlearn.io.stored_model import Content, Model, stored_array
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note
from voxlearn.runtime.results import Row
from voxlearn.runtime.threads import serial_blas
from voxlearn.tables.origin import table_name, with_index
from voxlearn.training.predictors import (
    Linear,
    Neighbours,
    Predictor,
    SupportVectors,
    predictor_content,
    stored_predictor,
)


@dataclass(frozen=True, eq=False)
class Member:
    """One tuned model, with all that was fitted before and after it."""

    name: str
    settings: dict[str, Any]
    steps: list[Step]
    predictor: Predictor
    calibration: Calibration

    def scores(self, rows: FeatureRows) -> Floats:
        return self.calibration.apply(self.predictor.scores(apply_steps(self.steps, rows).x))

    def to_content(self) -> Content:
        return {
            "name": self.name,
            "settings": self.settings,
            "steps": [{"type": step.kind, **vars(step)} for step in self.steps],
            "predictor": predictor_content(self.predictor),
            "calibration": asdict(self.calibration),
        }

    @classmethod
    def from_content(cls, content: Content) -> Self:
        slope, offsets = content["calibration"]["slope"], content["calibration"]["offsets"]
        return cls(
            content["name"],
            content["settings"],
            [_of_type(STEP_TYPES, step) for step in content["steps"]],
            stored_predictor(content["predictor"]),
            Calibration(float(slope), stored_array(offsets, np.float64, None)),
        )


@dataclass(frozen=True, eq=False)
class Ensemble:
    """What a training fold yields: models whose calibrated scores are averaged, and the fitted outcome."""

    members: list[Member]
    outcome: Outcome

    def outputs(self, rows: FeatureRows) -> Floats:
        with serial_blas:
            return self.outcome.outputs(np.mean([member.scores(rows) for member in self.members], axis=0))


def _with_outcome_and_steps(content: Content) -> Content:
    """Version 1 had a `target` without labels for a quantity, and one `preparation` for each member."""
    target, ensemble = content.pop("target"), content.pop("ensemble")
    outcome = {"type": "regression", "name": target["name"]}
    if target["labels"]:
        outcome = {
            "type": "classes",
            **target,
            "prior": ensemble["prior"],
            "threshold": ensemble["threshold"],
        }
    for member in ensemble["members"]:
        arrays = member.pop("preparation")
        standardise = {
            "type": "standardise",
            "means": arrays.pop("means"),
            "deviations": arrays.pop("deviations"),
        }
        member["steps"] = [{"type": "fill_and_rank", **arrays}, standardise]
    return {**content, "outcome": outcome, "site": None, "members": ensemble["members"]}


def _with_summary(content: Content) -> Content:
    """Version 2 held no summary of the training features."""
    return {**content, "summary": None}


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel(Model):
    """A model from `train`, with its feature settings, preprocessing, calibration and threshold."""

    kind = "trained"
    migrations = (_with_outcome_and_steps, _with_summary)

    schema: Schema
    """Its outcome is the fitted one."""
    members: list[Member]
    measuring: Measuring | None
    """How the features were measured, if they came from images."""
    summary: FeatureSummary | None = None

    @property
    def outcome(self) -> Outcome:
        return self.schema.outcome

    @property
    def harmonising(self) -> Harmonise | None:
        """The ComBat step, which all members share."""
        return next((step for step in self.members[0].steps if isinstance(step, Harmonise)), None)

    def at_horizon(self, horizon: float) -> Self:
        """A survival model for another time than that of its training."""
        if not isinstance(self.outcome, Survival):
            raise InputError("`horizon=` needs a model that was trained with `event=`.")
        return replace(self, schema=replace(self.schema, outcome=self.outcome.at_horizon(horizon)))

    def predict(
        self, table: TableLike, *, reading: Reading = Reading(), client: Executor | None = None
    ) -> pd.DataFrame:
        """Predict the outcome of new cases.

        Columns are matched by name, and a DataFrame's index is kept. A case list's images are measured as the
        training images were. A case that cannot be measured, or a row without features, is left out with a
        warning. A model trained per patient gives one row for each patient.

        Parameters
        ----------
        table
            A table of features, or a case list.
        reading
            How the images of a case list are read.
        client
            Where the cases run, such as a Dask `Client`. By default, on this machine's threads.

        Returns
        -------
        pandas.DataFrame
            The id columns, `prediction`, and `probability_<class>` for each class.
        """
        measured = self.measure(table, reading=reading, client=client).tied_to(input_index(table))
        return with_index(*self.predict_measured(measured))

    def predict_measured(self, measured: MeasuredTable) -> tuple[pd.DataFrame, pd.Index | None]:
        """The predictions, and the labels of the input's rows that they are for."""
        table, schema = measured.table, self.schema
        rows = schema.features.filled_rows(table, schema.features.matrix(table), np.arange(len(table)))
        table = table.iloc[rows]
        if schema.pooling and not (schema.patient and schema.patient.name in table):
            note(f"{table_name(table)} does not name its patients, so each case is taken as one.")
            schema = replace(schema, patient=by_image(table))
        outputs = self.outputs(table)
        if schema.pooling and schema.patient:
            lesions = schema.read(table)
            outputs = self.outcome.pool(lesions, schema.pooling, outputs)
            ids, rows = schema.ids(table), rows[lesions.top_rows(lesions.sizes)]
        else:
            ids = schema.ids(measured.table).iloc[rows].reset_index(drop=True)
        columns = self.outcome.columns(self.outcome.decide(outputs), outputs)
        return ids.assign(**columns), measured.labels_of(rows)

    def measure(
        self, table: TableLike, *, reading: Reading = Reading(), client: Executor | None = None
    ) -> MeasuredTable:
        """The table with the features that the model reads."""
        table = as_table(table)
        if table.empty:
            raise InputError(f"{table_name(table)} has no rows to predict.")
        return measure_like(table, self.measuring, self.schema.features.names, reading, client)

    def outputs(self, table: pd.DataFrame) -> Floats:
        """Each row's outputs, with a warning where its features are unfamiliar."""
        rows = replace(self.schema, patient=None, size=None).read(table)  # new cases need name no patient
        used = np.unique(
            np.concatenate([kept_columns(member.steps, rows.x.shape[1]) for member in self.members])
        )
        if not (self.measuring and feature_record(table)):
            self.schema.features.refuse_other_settings(table, rows.x)
            if not self.harmonising:
                self.schema.features.refuse_other_units(table, rows.x, used)
        self.schema.features.refuse_other_spellings(table, rows.x, used)
        if self.harmonising:
            check_adjustable(rows.sites, self.harmonising.sites, self.schema.site, table_name(table))
        self.schema.features.check(table, rows.x, used)
        return Ensemble(self.members, self.outcome).outputs(rows)

    def coefficients(self) -> list[Row]:
        """List each linear model's calibrated coefficients, per standard deviation of the scaled feature.

        For two classes they are log-odds of the positive class, and for more, of each class against the mean
        of all. For regression they are in the target's units.
        """
        labels, rows = self.schema.features.labels(), []
        for member in self.members:
            if not isinstance(member.predictor, Linear):
                continue
            features = [labels[column] for column in kept_columns(member.steps, len(labels))]
            columns = self.outcome.coefficients(member.calibration.slope * member.predictor.coefficients)
            for place in np.argsort(-np.abs([*columns.values()]).max(0), kind="stable"):
                about = {
                    "model": member.name,
                    "feature": features[place],
                    "scaling": member.settings["scaling"],
                }
                rows.append(about | {name: float(column[place]) for name, column in columns.items()})
        return rows

    @property
    def holds_training_rows(self) -> bool:
        return any(isinstance(member.predictor, Neighbours | SupportVectors) for member in self.members)

    def to_content(self) -> Content:
        schema = self.schema
        return {
            "outcome": {"type": self.outcome.task, **vars(self.outcome)},
            "inputs": asdict(schema.features),
            "patient": schema.patient and asdict(schema.patient),
            "site": schema.site,
            "pooling": schema.pooling,
            "size": schema.size,
            "measuring": self.measuring and asdict(self.measuring),
            "summary": self.summary and asdict(self.summary),
            "members": [member.to_content() for member in self.members],
        }

    @classmethod
    def from_content(cls, content: Content) -> Self:
        outcome = _of_type(OUTCOME_TYPES, content["outcome"])
        features = FeatureColumns.from_content(content["inputs"])
        patient = content["patient"] and PatientColumn(**content["patient"])
        schema = Schema(outcome, features, patient, content["site"], content["pooling"], content["size"])
        members = [Member.from_content(member) for member in content["members"]]
        _check_fit(Ensemble(members, outcome), len(features.labels()))
        summary = content["summary"] and FeatureSummary.from_content(
            content["summary"], len(features.labels())
        )
        return cls(
            schema, members, content["measuring"] and Measuring.from_content(content["measuring"]), summary
        )

    def __repr__(self) -> str:
        members = " + ".join(member.name for member in self.members)
        return (
            f"TrainedModel({members}: {self.outcome.name!r} from {len(self.schema.features.names)} features)"
        )


def _of_type(types: dict[str, Any], content: Content) -> Any:
    fields = dict(content)
    return types[fields.pop("type")](**fields)


def _check_fit(ensemble: Ensemble, column_count: int) -> None:
    """Predict a blank row, so that arrays which do not fit each other fail when the file is opened."""
    if not ensemble.members:
        raise ValueError("it holds no model")
    blank = FeatureRows(np.full((1, column_count), np.nan), np.zeros(1, np.intp), np.array([""]), np.zeros(1))
    outputs = ensemble.outputs(blank)
    shapes = {outputs.shape[1:], *(member.calibration.offsets.shape for member in ensemble.members)}
    if len(shapes) > 1 or not np.isfinite(ensemble.outcome.decide(outputs) + outputs).all():
        raise ValueError("its arrays do not fit each other")
