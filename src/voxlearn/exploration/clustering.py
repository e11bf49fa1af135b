"""Finding groups among the rows of a table, or the objects of a dissimilarity matrix."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.mixtures.gaussians import Mixture
from voxlearn.algorithms.pairwise.cluster_sums import silhouettes
from voxlearn.cases.runner import Executor
from voxlearn.exploration.clustering_methods import (
    ANY_METRIC,
    METHODS,
    ClusteringMethod,
    ClusteringOptions,
    ClusteringRequest,
    Grouping,
    in_input_units,
)
from voxlearn.exploration.clustering_model import ClusteringModel, probability_columns
from voxlearn.exploration.column_choice import ColumnChoice, beside_ids
from voxlearn.exploration.embedding import EmbeddingMethod, reduce_rows, reduced
from voxlearn.exploration.observations import Observations, observe
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.matrices import Dissimilarities
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.metrics.clustering import NOISE, MatchedConfusion, adjusted_rand, matched_confusion, variation
from voxlearn.runtime.checks import check_choice, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Result, Row, job
from voxlearn.tables.origin import with_index

_MOST_COMPARED = 20_000  # the silhouette visits every pair


@dataclass(frozen=True, eq=False)
class Agreement:
    """Clusters against the classes of the rows that have one."""

    classes: list[str]
    """In the order of the confusion matrix's rows."""
    confusion: MatchedConfusion
    adjusted_rand: float

    def class_of(self, cluster: int) -> str | None:
        """The class that it was matched with, unless they were both left over and share no row."""
        paired, shared = self.confusion.clusters[: self.confusion.matched], self.confusion.counts.diagonal()
        return next((self.classes[row] for row in np.flatnonzero(paired == cluster) if shared[row]), None)


def measure_quality(data: Observations, labels: NDArray[np.integer], seed: int) -> tuple[Row, list[Row]]:
    """Compactness, separation and silhouette: overall, and for each cluster that has rows."""
    sums = variation(data.points, labels, data.metric)
    sampled, space = data.sample(_MOST_COMPARED, seed)
    groups = labels[sampled]
    if groups.min() == NOISE:
        space, groups = space[np.flatnonzero(groups != NOISE)], groups[groups != NOISE]
    widths = pd.Series(silhouettes(space, np.unique(groups, return_inverse=True)[1]))
    if widths.isna().all():
        note("The silhouette is undefined: it needs two clusters, and a cluster of more than one row.")
    elif len(sampled) < len(data):
        note(f"Silhouettes were measured on {len(sampled):,} random rows.")
    table = {
        "cluster": sums.clusters.astype(np.int64) + 1,
        "rows": sums.sizes,
        "compactness": sums.within,
        "separation": sums.between,
        "silhouette": widths.groupby(groups).mean().reindex(sums.clusters).to_numpy(),
    }
    overall = {"compactness": sums.compactness, "separation": sums.separation}
    return overall | {"silhouette": float(widths.mean())}, pd.DataFrame(table).to_dict("records")


def measure_agreement(data: Observations, labels: NDArray[np.integer]) -> Agreement | None:
    """None without labels, or if they are a quantity."""
    if data.labels is None:
        return None
    if not data.has_classes:
        warn(f"{data.labels.name} is a quantity, not classes, so it shades the map but gives no accuracy.")
        return None
    truth, names = data.classes()
    known = truth >= 0
    if not known.all():
        note(f"Rows without a label count in neither accuracy nor Rand index: {np.count_nonzero(~known):,}.")
    confusion = matched_confusion(truth[known], labels[known])
    classes = [names[code] for code in confusion.classes]
    return Agreement(classes, confusion, adjusted_rand(truth[known], labels[known]))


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
    def failures(self) -> Mapping[str, str]:
        """Why each case of a case list that has no row could not be measured."""
        return self.data.failures

    @property
    def table(self) -> pd.DataFrame:
        """The id columns and `cluster`. DBSCAN adds `role`: core, border or noise."""
        table = pd.DataFrame({"cluster": self.labels})
        if self.grouping.roles is not None:
            table["role"] = pd.Series(self.grouping.roles, np.flatnonzero(self.data.usable))
        return with_index(beside_ids(self.data.ids, table), self.data.index)

    @property
    def probabilities(self) -> pd.DataFrame:
        """A mixture's `probability_<cluster>` for each row. Other methods have no such columns."""
        columns = probability_columns(self.grouping.rule, self.data.points, self.data.usable)
        return pd.DataFrame(columns, self.data.index)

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
        raise InputError(
            f"A clustering after `embed={embedding!r}` cannot be saved. Use `embed='pca'`, or none."
        )


@job
def find_clusters(
    table: "TableLike | Dissimilarities",
    *,
    method: ClusteringMethod | None = None,
    clusters: int | Literal["auto"] = "auto",
    max_clusters: int = 30,
    criterion: Literal["elbow", "silhouette", "bic"] | None = None,
    embed: EmbeddingMethod | None = None,
    components: int | None = None,
    seed: int = 0,
    selection: ColumnChoice = ColumnChoice(),
    options: ClusteringOptions = ClusteringOptions(),
    tables: TableReading = TableReading(),
    reading: Reading = Reading(),
    client: Executor | None = None,
) -> Clustering:
    """Find groups among a table's rows, or in a matrix of dissimilarities.

    Parameters
    ----------
    table
        Measurements with a row for each case, a case list, or with `distances=True` a matrix.
    method
        By default kmeans, or kmedoids for a matrix or a non-Euclidean metric. The others are hierarchical,
        dbscan, meanshift, gmm (a Gaussian mixture) and som (a self-organising map).
    clusters
        The number of clusters, or "auto" to choose it.
    max_clusters
        The highest number of clusters that "auto" tries.
    criterion
        How "auto" chooses. By default elbow for kmeans and som, bic for gmm, and otherwise silhouette.
    embed
        Reduce the dimensions with "pca", "mds" or "isomap" before clustering.
    components
        How many dimensions to keep. By default pca keeps 90% of the variance, and the others keep 2.
    seed
        Fixes every random choice.
    selection
        Which columns are used, and how they are scaled; see `ColumnChoice`.
    options
        The options of single methods; see `ClusteringOptions`.
    tables
        How the table is read, and what is joined to it: `decimal=`, `sheet=`, `join=` and so on.
    reading
        How the images of a case list are read.
    client
        A Dask `Client` that measures the scans of a case list.

    Returns
    -------
    Clustering
        Each row's cluster in `table` and `labels`, their quality, and a `model` that places new rows.

    Examples
    --------
    >>> rows = np.array([[0.0, 0], [0, 1], [1, 0], [9, 9], [9, 8], [8, 9]])
    >>> find_clusters(rows, clusters=2).n_clusters
    2
    """
    count = None if clusters == "auto" else clusters
    request = ClusteringRequest(count, max_clusters, criterion, seed, options)
    is_matrix = selection.distances or isinstance(table, Dissimilarities)
    euclidean = bool(embed) or (selection.metric == "euclidean" and not is_matrix)
    method = method or ("kmeans" if euclidean else "kmedoids")
    _check(method, request, euclidean)  # first, since measuring a case list takes long
    if components is not None and embed is None:
        raise InputError(
            "`components=` says how many to keep of an embedding. Name one, as in `embed='pca'`."
        )
    data = observe(table, selection, tables, reading, client)
    if count and count > len(data):
        raise InputError(f"{data.source} has {len(data):,} rows, which cannot make {count:,} clusters.")
    settings = data.settings()
    if embed:
        data = reduced(data, reduce_rows(data, embed, components, seed=seed))
        settings |= {"embed": embed, "components": data.points.shape[1]}
    grouping = METHODS[method](data, request)
    quality, cluster_quality = measure_quality(data, grouping.labels, seed)
    return Clustering(
        data=data,
        grouping=grouping,
        quality=quality,
        cluster_quality=cluster_quality,
        agreement=measure_agreement(data, grouping.labels),
        settings={"method": method, "clusters": clusters, **grouping.settings, **settings, "seed": seed},
    )


def _check(method: str, request: ClusteringRequest, euclidean: bool) -> None:
    check_choice("method", method, METHODS)
    request.options.check(method)
    check_count("max_clusters", request.most, 2)
    check_count("seed", request.seed, 0)
    if request.clusters is not None:
        check_count('clusters, unless "auto",', request.clusters)
    settled = request.clusters or request.options.height is not None or method in ("dbscan", "meanshift")
    if request.criterion and settled:
        raise InputError(
            "`criterion=` chooses the number of clusters, which is settled otherwise here. Leave it out."
        )
    if not euclidean and method not in ANY_METRIC:
        raise InputError(
            f"{method} needs measurements and Euclidean distances. For other dissimilarities use one of the "
            f"methods {', '.join(ANY_METRIC)}, or make coordinates first with `embed='mds'`."
        )
