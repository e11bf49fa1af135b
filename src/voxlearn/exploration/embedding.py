"""Mapping the rows of a table, or the objects of a dissimilarity matrix, in a few dimensions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd

from voxlearn.algorithms.arrays import Floats
from voxlearn.cases.runner import Executor
from voxlearn.embed import MDS, PCA, Isomap
from voxlearn.exploration.column_choice import ColumnChoice, beside_ids
from voxlearn.exploration.observations import Observations, observe
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.matrices import Dissimilarities
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.runtime.checks import check_choice, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import counted
from voxlearn.runtime.messages import note
from voxlearn.runtime.results import Result, Row, job
from voxlearn.runtime.threads import serial_blas
from voxlearn.tables.origin import with_index

EmbeddingMethod = Literal["pca", "mds", "isomap"]

_ENOUGH_VARIANCE = 0.9
_NEIGHBOURS = 10
_CLEARLY_NEGATIVE = 0.01  # of the largest eigenvalue


@dataclass(frozen=True, eq=False)
class Reduction:
    """The coordinates, and what tells how faithful they are."""

    method: str
    coordinates: Floats
    settings: Row = field(default_factory=dict)
    scores: Row = field(default_factory=dict)
    eigenvalues: Floats | None = None
    scree: Floats | None = None
    """Each principal component's share of the variance, kept or not."""
    origin: Floats | None = None
    axes: Floats | None = None
    """The principal axes, one a row."""

    @property
    def shares(self) -> Floats | None:
        """Those of the kept components."""
        return None if self.scree is None else self.scree[: self.coordinates.shape[1]]

    @property
    def axis_names(self) -> list[str]:
        if self.shares is not None:
            return [f"Component {number} ({share:.0%})" for number, share in enumerate(self.shares, 1)]
        return [f"Component {number + 1}" for number in range(self.coordinates.shape[1])]


def natural_method(data: Observations) -> EmbeddingMethod:
    """PCA where there are Euclidean coordinates, else MDS."""
    return "pca" if data.metric == "euclidean" else "mds"


def reduce_rows(
    data: Observations,
    method: str,
    components: int | None,
    *,
    smacof: bool = False,
    neighbours: int | None = None,
    landmarks: int | None = None,
    seed: int = 0,
) -> Reduction:
    """Without a number of `components`, PCA keeps 90% of the variance and the others keep two."""
    check_choice("The embedding", method, get_args(EmbeddingMethod))
    for option, given, owners in (
        ("smacof", smacof or None, "mds"),
        ("neighbours", neighbours, "isomap"),
        ("landmarks", landmarks, "mds or isomap"),
    ):
        if given is not None and method not in owners:
            raise InputError(f"`{option}=` belongs to {owners}, not {method}.")
    if components is not None:
        check_count("components", components, samples=len(data))
    if method == "pca":
        return _pca(data, components)
    shared: dict[str, Any] = {"n_components": components or 2, "metric": data.metric, "random_state": seed}
    shared["n_landmarks"] = "auto" if landmarks is None else landmarks
    if method == "mds":
        return _mds(MDS(method="smacof" if smacof else "classical", **shared).fit(data.points))
    neighbours = min(_NEIGHBOURS, max(1, len(data) // 3)) if neighbours is None else neighbours
    model = Isomap(n_neighbors=neighbours, **shared).fit(data.points)
    scores = {"parts": model.n_connected_components_}
    return Reduction("isomap", model.embedding_, {"neighbours": neighbours}, scores, model.eigenvalues_)


def reduced(data: Observations, reduction: Reduction) -> Observations:
    """The same rows with the reduction's coordinates as their points."""
    count = reduction.coordinates.shape[1]
    kept = "" if reduction.shares is None else f", which explain {reduction.shares.sum():.0%} of the variance"
    note(f"The rows were clustered in {counted(count, f'{reduction.method} component')}{kept}.")
    preparation = replace(data.preparation, origin=reduction.origin, axes=reduction.axes)
    points, method = reduction.coordinates, reduction.method
    return replace(data, points=points, metric="euclidean", preparation=preparation, embedded=method)


def _pca(data: Observations, components: int | None) -> Reduction:
    if data.metric != "euclidean":
        raise InputError(
            "PCA needs measurements and Euclidean distances. For other dissimilarities, use mds."
        )
    width = data.points.shape[1]
    if components is not None and components > width:
        raise InputError(
            f"{counted(width, 'column')} cannot give {components} components. Lower `components=`."
        )
    if not np.ptp(data.points, axis=0).any():
        raise InputError(f"All rows of {data.source} are the same, so they have no components.")
    with serial_blas:
        model = PCA(svd_solver="covariance_eigh" if len(data) > width else "full").fit(data.points)
        shares = model.explained_variance_ratio_
        count = components or int(np.searchsorted(shares.cumsum(), _ENOUGH_VARIANCE)) + 1
        axes = model.components_[:count].copy()
        coordinates = (data.points - model.mean_) @ axes.T
    scores = {"explained_variance": float(shares[:count].sum())}
    variances = model.explained_variance_[:count]
    return Reduction("pca", coordinates, {}, scores, variances, shares, model.mean_, axes)


def _mds(model: MDS) -> Reduction:
    if model.method == "smacof":
        scores = {"stress": model.normalized_stress_, "iterations": model.n_iter_}
        return Reduction("mds", model.embedding_, {"smacof": True}, scores)
    scores = {}
    if model.spectrum_ is not None and model.goodness_of_fit_:
        spectrum = model.spectrum_
        scores = {
            "goodness_of_fit": model.goodness_of_fit_[0],
            "goodness_of_fit_positive": model.goodness_of_fit_[1],
            "negative_eigenvalues": int(np.count_nonzero(spectrum < -1e-9 * spectrum[0])),
        }
        if spectrum.min() < -_CLEARLY_NEGATIVE * spectrum[0]:
            note(
                f"These dissimilarities are not Euclidean ({scores['negative_eigenvalues']} eigenvalues are "
                "negative), so no map can show them exactly."
            )
    return Reduction("mds", model.embedding_, {"smacof": False}, scores, model.eigenvalues_)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Embedding(Result):
    """Coordinates for each row.

    Attributes
    ----------
    table
        The id columns and `component_1`, `component_2`, ...
    loadings
        For PCA: each scaled column's weight in each component.
    """

    kind = "embedding"

    data: Observations
    reduction: Reduction

    @property
    def failures(self) -> Mapping[str, str]:
        """Why each case of a case list that has no row could not be measured."""
        return self.data.failures

    @property
    def table(self) -> pd.DataFrame:
        """The id columns and `component_1`, `component_2`, ..., which are empty for a row without values."""
        coordinates = np.full((len(self.data.ids), self.reduction.coordinates.shape[1]), np.nan)
        coordinates[self.data.usable] = self.reduction.coordinates
        table = beside_ids(self.data.ids, pd.DataFrame(coordinates, columns=self._names))
        return with_index(table, self.data.index)

    @property
    def loadings(self) -> pd.DataFrame | None:
        """From PCA: each scaled column's weight in each component. A component's weights have length 1."""
        axes = self.reduction.axes
        return None if axes is None else pd.DataFrame(axes.T, self.data.preparation.columns, self._names)

    def rows(self) -> list[Row]:
        """One for each component."""
        measures = {"eigenvalue": self.reduction.eigenvalues, "explained_variance": self.reduction.shares}
        return [
            {"component": index + 1}
            | {name: float(values[index]) for name, values in measures.items() if values is not None}
            for index in range(len(self._names))
        ]

    def tables(self) -> list[list[Row]]:
        if self.reduction.shares is not None:  # PCA's one score is the sum of a column
            return [self.rows()]
        components = self.rows() if self.reduction.eigenvalues is not None else []
        return [components, [self.reduction.scores] if self.reduction.scores else []]

    def summary(self) -> dict[str, Any]:
        return {
            "rows": len(self.data),
            "components": len(self._names),
            "columns": None if self.data.values is None else self.data.preparation.columns,
            **self.reduction.scores,
            "eigenvalues": self.reduction.eigenvalues,
            "explained_variance_ratio": self.reduction.shares,
            "loadings": self.reduction.axes,
            "failures": self.data.failures,
        }

    def anonymised(self) -> Self:
        return replace(self, data=self.data.anonymised())

    @property
    def _names(self) -> list[str]:
        return [f"component_{index + 1}" for index in range(self.reduction.coordinates.shape[1])]


@job
def embed_table(
    table: "TableLike | Dissimilarities",
    *,
    method: EmbeddingMethod | None = None,
    components: int = 2,
    smacof: bool = False,
    neighbours: int | None = None,
    landmarks: int | None = None,
    seed: int = 0,
    selection: ColumnChoice = ColumnChoice(),
    tables: TableReading = TableReading(),
    reading: Reading = Reading(),
    client: Executor | None = None,
) -> Embedding:
    """Reduce a table's rows, or a matrix of dissimilarities, to a few dimensions by PCA, MDS or Isomap.

    Parameters
    ----------
    table
        Measurements with a row for each case, a case list, or with `distances=True` a matrix.
    method
        By default pca, or mds for a matrix or a non-Euclidean metric. isomap follows curved data.
    components
        How many coordinates each row gets.
    smacof
        mds: lower the stress iteratively, starting from the classical solution.
    neighbours
        isomap: the number of nearest neighbours. By default 10, or at most a third of the rows.
    landmarks
        mds and isomap: embed this many rows, and place the rest relative to them. By default this is done
        only above 10,000 rows.
    seed
        Fixes every random choice.
    selection
        Which columns are used, and how they are scaled; see `ColumnChoice`.
    tables
        How the table is read, and what is joined to it: `decimal=`, `sheet=`, `join=` and so on.
    reading
        How the images of a case list are read.
    client
        A Dask `Client` that measures the scans of a case list.

    Returns
    -------
    Embedding
        Each row's coordinates in `table`, and for PCA the `loadings`.

    Examples
    --------
    >>> embed_table(np.eye(4, 3), components=2).table.columns[-2:].tolist()
    ['component_1', 'component_2']
    """
    check_count("components", components)
    data = observe(table, selection, tables, reading, client, wanted_columns=components)
    method = method or natural_method(data)
    reduction = reduce_rows(
        data, method, components, smacof=smacof, neighbours=neighbours, landmarks=landmarks, seed=seed
    )
    settings = {"method": method, "components": components, **reduction.settings, **data.settings()}
    return Embedding(data=data, reduction=reduction, settings=settings | {"seed": seed})
