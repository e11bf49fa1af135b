"""Mapping the rows of a table, or the objects of a dissimilarity matrix, in a few dimensions."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from voxlearn.cases.runner import Executor
from voxlearn.exploration.columns import beside_ids
from voxlearn.exploration.observations import Observations, observe
from voxlearn.exploration.options import Selection
from voxlearn.exploration.reduction import Reduction, natural_method, reduce_rows
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.matrices import Dissimilarities
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.results import Result, Row, job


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
    def table(self) -> pd.DataFrame:
        """The id columns and `component_1`, `component_2`, ..., which are empty for a row without values."""
        coordinates = np.full((len(self.data.ids), self.reduction.coordinates.shape[1]), np.nan)
        coordinates[self.data.usable] = self.reduction.coordinates
        return beside_ids(self.data.ids, pd.DataFrame(coordinates, columns=self._names))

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
    method: str | None = None,
    components: int = 2,
    smacof: bool = False,
    neighbours: int | None = None,
    landmarks: int | None = None,
    seed: int = 0,
    reading: Reading = Reading(),
    client: Executor | None = None,
    **selection: Any,
) -> Embedding:
    """Give each row a few coordinates that keep as much as they can of the distances between rows.

    Parameters
    ----------
    table
        A path, DataFrame or array: measurements, or with `distances=True` a dissimilarity matrix.
    method
        "pca", "mds" or "isomap". By default PCA, or MDS for a matrix or another metric.
    smacof
        For MDS: lower the stress iteratively, starting from the classical solution.
    neighbours
        For Isomap: how many near rows each is joined to. By default 10, or at most a third of the rows.
    landmarks
        For MDS and Isomap: map this many rows and place the rest. By default only above 10,000 rows.
    reading, client
        For a case list: how to read its images, and a Dask client or executor that measures them.
    **selection
        `distances`, `label`, `columns`, `exclude`, `scale`, `range`, `metric` and `as_scanned`, which mean
        what the command's options do.
    """
    check_count("components", components)
    data = observe(table, Selection(**selection), reading, client, wanted_columns=components)
    method = method or natural_method(data)
    reduction = reduce_rows(
        data, method, components, smacof=smacof, neighbours=neighbours, landmarks=landmarks, seed=seed
    )
    settings = {"method": method, "components": components, **reduction.settings, **data.settings()}
    return Embedding(data=data, reduction=reduction, settings=settings | {"seed": seed})
