"""A clustering that can be saved, and applied to new rows."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from voxlearn.algorithms.dbscan import CoreReach
from voxlearn.algorithms.mixtures.gaussians import Mixture, covariance_shape
from voxlearn.algorithms.pairwise.neighbours import NearestAnchor
from voxlearn.cases.runner import Executor
from voxlearn.datasets.measured_scans import MeasuredTable, Measuring, measure_like
from voxlearn.exploration.column_choice import beside_ids, output_ids
from voxlearn.exploration.point_scaling import PointScaling
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.table_files import as_table, input_index
from voxlearn.io.stored_model import Content, Model, stored_array
from voxlearn.runtime.checks import check_choice
from voxlearn.tables.origin import with_index

Rule = NearestAnchor | CoreReach | Mixture

_RULES = {NearestAnchor: "nearest", CoreReach: "reach", Mixture: "mixture"}


@dataclass(frozen=True, eq=False)
class ClusteringModel(Model):
    """A fitted clustering, which scales new rows as the original ones were and assigns them to clusters."""

    kind = "clustering"

    method: str
    preparation: PointScaling
    rule: Rule
    measuring: Measuring | None = None

    @property
    def holds_training_rows(self) -> bool:
        return self.method not in ("kmeans", "gmm", "som") and self.preparation.medians is not None

    def measure(
        self, table: pd.DataFrame, *, reading: Reading = Reading(), client: Executor | None = None
    ) -> MeasuredTable:
        """The table with the features that the model needs, which for a case list come from its images."""
        return measure_like(table, self.measuring, self.preparation.columns, reading, client)

    def predict(self, table: TableLike) -> pd.DataFrame:
        """Assign new rows to the clusters.

        Columns are scaled as those of the original table were.

        Parameters
        ----------
        table
            The new rows. A model of dissimilarities needs a column for each object that was clustered.

        Returns
        -------
        pandas.DataFrame
            The id columns and `prediction`: the cluster from 1, or 0 for noise and for rows without values. A
            mixture adds `probability_<cluster>`.
        """
        return with_index(*self.predict_measured(self.measure(as_table(table)).tied_to(input_index(table))))

    def predict_measured(self, measured: MeasuredTable) -> tuple[pd.DataFrame, pd.Index | None]:
        """The predictions, and the labels of the input's rows that they are for."""
        rows = measured.table
        points, usable = self.preparation.read(rows)
        rule, clusters = self.rule, np.zeros(len(rows), np.int64)
        if usable.any():
            found = rule.labels(points.T) if isinstance(rule, Mixture) else rule.place(points)
            clusters[usable] = found + 1
        placed = pd.DataFrame({"prediction": clusters, **probability_columns(rule, points, usable)})
        return beside_ids(output_ids(rows, self.preparation.columns), placed), measured.index

    def anonymised(self) -> Self:
        """Without the names of the objects, if it was made from dissimilarities."""
        if self.preparation.medians is not None:
            return self
        return replace(self, preparation=self.preparation.nameless())

    def to_content(self) -> Content:
        rule = {part.name: _widened(getattr(self.rule, part.name)) for part in fields(self.rule)}
        return {
            "method": self.method,
            "preparation": vars(self.preparation),
            "rule": {"type": _RULES[type(self.rule)], **rule},
            "measuring": self.measuring and asdict(self.measuring),
        }

    @classmethod
    def from_content(cls, content: Content) -> Self:
        preparation, rule = PointScaling.from_content(content["preparation"]), content["rule"]
        check_choice("the rule", rule["type"], _RULES.values())
        read = _read_mixture if rule["type"] == "mixture" else _read_anchors
        measuring = content["measuring"] and Measuring.from_content(content["measuring"])
        return cls(str(content["method"]), preparation, read(rule, preparation), measuring)


def probability_columns(rule: Rule, points: np.ndarray, usable: np.ndarray) -> dict[str, np.ndarray]:
    """A mixture's posteriors, NaN in rows that are not `usable`. Other rules have none."""
    if not isinstance(rule, Mixture):
        return {}
    columns = np.full((len(rule.weights), len(usable)), np.nan)
    if usable.any():
        columns[:, usable] = rule.posteriors(points.T, np.float64)
    return {f"probability_{number}": column for number, column in enumerate(columns, 1)}


def _widened(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return value.astype(np.float64 if value.dtype.kind == "f" else np.int64)


def _read_mixture(rule: Content, preparation: PointScaling) -> Mixture:
    means = stored_array(rule["means"], np.float64, None, preparation.dimensions)
    covariances = stored_array(rule["covariances"], np.float64, *covariance_shape(rule["kind"], *means.shape))
    mixture = Mixture(stored_array(rule["weights"], np.float64, len(means)), means, covariances, rule["kind"])
    if not (len(means) and np.isfinite(means).all() and np.isfinite(mixture.density.log_peaks).all()):
        raise ValueError("the mixture is empty or not finite")
    return mixture


def _read_anchors(rule: Content, preparation: PointScaling) -> NearestAnchor | CoreReach:
    if preparation.medians is None:
        check_choice("the metric", rule["metric"], ["precomputed"])
        anchors = stored_array(rule["anchors"], np.int64, None)
        sound = ((anchors >= 0) & (anchors < preparation.dimensions)).all()
    else:
        check_choice("the metric", rule["metric"], ("euclidean", "manhattan", "cosine"))
        anchors = stored_array(rule["anchors"], np.float64, None, preparation.dimensions)
        sound = np.isfinite(anchors).all()
    if not sound or not (len(anchors) or rule["type"] == "reach"):
        raise ValueError("the anchors are missing or out of range")
    parts = anchors, stored_array(rule["labels"], np.int64, len(anchors)), rule["metric"]
    return NearestAnchor(*parts) if rule["type"] == "nearest" else CoreReach(*parts, float(rule["eps"]))
