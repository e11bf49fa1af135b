"""The model that `train` makes: from a table or from images to predictions, without scikit-learn."""

from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Floats
from voxlearn.cases.runner import Executor
from voxlearn.datasets.inputs import Inputs
from voxlearn.datasets.layout import Layout
from voxlearn.datasets.patients import PatientColumn, by_image
from voxlearn.datasets.scans import Measured, Measuring, measure_like
from voxlearn.datasets.target import Target
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.table_files import as_table
from voxlearn.io.stored_model import Content, TableModel
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note
from voxlearn.runtime.results import Row
from voxlearn.tables.origin import table_name
from voxlearn.training.learning.ensemble import Ensemble
from voxlearn.training.learning.pooling import Pooler
from voxlearn.training.learning.predictors import Linear, Neighbours, SupportVectors


@dataclass(frozen=True, eq=False, repr=False)
class TrainedModel(TableModel):
    """Feature settings, preparation, models, calibration and threshold, as fitted to all training rows."""

    kind = "trained"

    layout: Layout
    ensemble: Ensemble
    measuring: Measuring | None
    """How the features were measured, if they came from images."""

    def predict(
        self, table: TableLike, *, reading: Reading = Reading(), client: Executor | None = None
    ) -> pd.DataFrame:
        """The id columns, `prediction`, and `probability_<class>` for each class.

        Columns are matched by name. A case list's images are measured as the training images were, and a
        case that cannot be is left out with a warning. A model trained per patient gives one row for each.
        """
        table, layout = self.measure(table, reading=reading, client=client).table, self.layout
        if layout.pooling and not (layout.patient and layout.patient.name in table):
            image = by_image(table)
            note(f"{table_name(table)} does not name its patients, so each case is taken as one.")
            layout = replace(layout, patient=image, pooling=layout.pooling if image else None)
        outputs = self.outputs(table)
        if layout.pooling:
            patients, sizes = layout.patients(table), layout.sizes(table)
            outputs = Pooler(layout.pooling, patients, sizes, layout.target.positive).outputs(outputs)
        columns = layout.target.columns(self.ensemble.decide(outputs), outputs)
        return layout.ids(table).assign(**columns)

    def measure(
        self, table: TableLike, *, reading: Reading = Reading(), client: Executor | None = None
    ) -> Measured:
        """The table with the features that the model reads."""
        table = as_table(table)
        if table.empty:
            raise InputError(f"{table_name(table)} has no rows to predict.")
        return measure_like(table, self.measuring, self.layout.inputs.names, reading, client)

    def outputs(self, table: pd.DataFrame) -> Floats:
        """Each row's probabilities or quantity, with a warning where its features are unfamiliar."""
        x = self.layout.inputs.matrix(table)
        used = np.unique(np.concatenate([member.preparation.columns for member in self.ensemble.members]))
        self.layout.inputs.check(table, x, used)
        return self.ensemble.outputs(x)

    def coefficients(self) -> list[Row]:
        """Those of each linear model, calibrated, per standard deviation of the scaled feature.

        They are log-odds of the positive class, those of each class against the mean of all, or quantities.
        """
        labels, rows = self.layout.inputs.labels(), []
        for member in self.ensemble.members:
            if isinstance(member.predictor, Linear):
                columns = self._contrasts(member.calibration.slope * member.predictor.coefficients)
                for place in np.argsort(-np.abs([*columns.values()]).max(0), kind="stable"):
                    about = {"model": member.name, "feature": labels[member.preparation.columns[place]]}
                    values = {name: float(column[place]) for name, column in columns.items()}
                    rows.append({**about, "scaling": member.settings["scaling"], **values})
        return rows

    def _contrasts(self, weights: Floats) -> dict[str, Floats]:
        target = self.layout.target
        if not target.labels:
            return {"coefficient": weights[0]}
        if target.positive is not None:
            return {"coefficient": weights[target.positive] - weights[1 - target.positive]}
        return {
            f"coefficient_{name}": row
            for name, row in zip(target.classes, weights - weights.mean(0), strict=True)
        }

    @property
    def holds_training_rows(self) -> bool:
        return any(isinstance(each.predictor, Neighbours | SupportVectors) for each in self.ensemble.members)

    def to_content(self) -> Content:
        measuring = self.measuring and asdict(self.measuring)
        return {**asdict(self.layout), "measuring": measuring, "ensemble": self.ensemble.to_content()}

    @classmethod
    def from_content(cls, content: Content) -> Self:
        target, patient, measuring = Target(**content["target"]), content["patient"], content["measuring"]
        inputs = Inputs.from_content(content["inputs"])
        layout = Layout(
            target, inputs, patient and PatientColumn(**patient), content["pooling"], content["size"]
        )
        ensemble = Ensemble.from_content(content["ensemble"], len(target.labels))
        blank_row = np.full((1, len(inputs.labels())), np.nan)
        trial = ensemble.outputs(blank_row)  # arrays that do not fit fail here
        is_whole = trial.shape == (1, len(target.labels) or 1)
        if not (is_whole and np.isfinite(ensemble.decide(trial) + trial).all()):
            raise ValueError("its arrays do not fit each other")
        return cls(layout, ensemble, measuring and Measuring(**measuring))

    def __repr__(self) -> str:
        members = " + ".join(member.name for member in self.ensemble.members)
        target, inputs = self.layout.target, self.layout.inputs
        return f"TrainedModel({members}: {target.name!r} from {len(inputs.names)} features)"
