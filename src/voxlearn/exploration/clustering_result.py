"""The result of clustering a table."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.mixtures.parameters import Mixture
from voxlearn.exploration.clustering_model import ClusteringModel, probability_columns
from voxlearn.exploration.columns import beside_ids
from voxlearn.exploration.mixtures import in_input_units
from voxlearn.exploration.observations import Observations
from voxlearn.exploration.quality import Agreement, measure_agreement
from voxlearn.exploration.request import Grouping
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.results import Result, Row


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Clustering(Result):
    """Each row's cluster, and what the clusters are like. Clusters count from 1, and 0 is noise.

    Attributes
    ----------
    table, labels, n_clusters
        The id columns with `cluster`; that column as an array; how many clusters there are.
    centres
        Each cluster's medoid, Gaussian mean or mean, in the input's units.
    probabilities, mixture
        For "gmm": each row's posteriors, and the weights, means and covariances in the input's units.
    scores(), rows()
        The measures of the whole clustering, and those of each cluster.
    model
        Places new rows with `predict(table)`, and is stored by `save(path)`.
    """

    kind = "clustering"

    data: Observations
    grouping: Grouping
    quality: Row
    cluster_quality: list[Row]
    agreement: Agreement | None

    @property
    def n_clusters(self) -> int:
        return len(self.cluster_quality)

    @property
    def labels(self) -> NDArray[np.int64]:
        """One for each of the table's rows."""
        labels = np.zeros(len(self.data.ids), np.int64)
        labels[self.data.usable] = self.grouping.labels + 1
        return labels

    @property
    def table(self) -> pd.DataFrame:
        """The id columns and `cluster`. DBSCAN adds `role`: core, border or noise."""
        table = pd.DataFrame({"cluster": self.labels})
        if self.grouping.roles is not None:
            table["role"] = pd.Series(self.grouping.roles, np.flatnonzero(self.data.usable))
        return beside_ids(self.data.ids, table)

    @property
    def probabilities(self) -> pd.DataFrame:
        """A mixture's `probability_<cluster>` for each row. Other methods have no such columns."""
        return pd.DataFrame(probability_columns(self.grouping.rule, self.data.points, self.data.usable))

    @property
    def mixture(self) -> Mixture | None:
        """The weights, means and covariances in the input's units, if the method was a mixture."""
        rule = self.grouping.rule
        return in_input_units(rule, self.data) if isinstance(rule, Mixture) else None

    @property
    def centres(self) -> pd.DataFrame | None:
        """Each cluster's medoid, Gaussian mean or else mean, in the input's units. A matrix has none."""
        values, numbers = self.data.values, [row["cluster"] for row in self.cluster_quality]
        if values is None:
            return None
        if self.grouping.medoids is not None:
            centres = pd.DataFrame(values[self.grouping.medoids])
        elif mixture := self.mixture:
            centres = pd.DataFrame(mixture.means)
        else:
            centres = pd.DataFrame(values).groupby(self.grouping.labels).mean()
        centres = centres.set_axis(centres.index + 1).set_axis(self.data.preparation.columns, axis=1)
        return centres.loc[numbers].rename_axis("cluster")

    @property
    def model(self) -> ClusteringModel:
        """What places new rows: `.predict(table)`, and `.save(path)` for `voxlearn predict`."""
        check_savable(self.data.embedded)
        return ClusteringModel(
            self.settings["method"], self.data.preparation, self.grouping.rule, self.data.measuring
        )

    def rows(self) -> list[Row]:
        """One for each cluster."""
        rows = [dict(row) for row in self.cluster_quality]
        medoids = self._medoid_names()
        for row in rows:
            if medoids:
                row["medoid"] = medoids[row["cluster"] - 1]
            if isinstance(self.grouping.rule, Mixture):
                row["weight"] = float(self.grouping.rule.weights[row["cluster"] - 1])
            if self.agreement:
                row["class"] = self.agreement.class_of(row["cluster"] - 1)
        return rows

    def scores(self) -> Row:
        """The measures of the whole clustering."""
        scores = {"clusters": self.n_clusters, **self.quality, **self.grouping.scores}
        if (roles := self.grouping.roles) is not None:
            scores |= {role: int(np.count_nonzero(roles == role)) for role in ("core", "border", "noise")}
        if self.agreement:
            scores["accuracy"] = self.agreement.confusion.accuracy
            scores["adjusted_rand"] = self.agreement.adjusted_rand
        return scores

    def tables(self) -> list[list[Row]]:
        compared = list(self.grouping.mixtures) if len(self.grouping.mixtures) > 1 else []
        return [self.rows(), compared, [self.scores()]]

    def summary(self) -> dict[str, Any]:
        centres, mixture, agreement = self.centres, self.mixture, self.agreement
        summary = {"rows": len(self.data), **self.scores(), "table": self.rows()}
        summary["failures"] = self.data.failures
        if centres is not None:
            summary |= {"columns": list(centres.columns), "centres": centres.to_numpy()}
        if medoids := self._medoid_names():
            summary["medoids"] = medoids
        if mixture:
            shape = (
                {"variances": mixture.variances} if mixture.diagonal else {"covariances": mixture.matrices}
            )
            summary |= {"weights": mixture.weights, **shape, "mixtures": self.grouping.mixtures}
        if agreement:
            confusion = agreement.confusion
            summary["confusion"] = {
                "classes": agreement.classes,
                "clusters": confusion.clusters + 1,
                "counts": confusion.counts,
            }
        return summary | ({"curve": self.grouping.curve} if self.grouping.curve else {})

    def anonymised(self) -> Self:
        data = self.data.anonymised()
        agreement = self.agreement and measure_agreement(data, self.grouping.labels)
        return replace(self, data=data, agreement=agreement)

    def _medoid_names(self) -> list[str]:
        if self.grouping.medoids is None:
            return []
        names = self.data.names
        return [names[row] for row in self.grouping.medoids]


def check_savable(embedding: str | None) -> None:
    """Refuse a model whose reduction the file format does not hold."""
    if embedding not in (None, "pca"):
        raise InputError(f"A clustering after --embed {embedding} cannot be saved. Use --embed pca, or none.")
