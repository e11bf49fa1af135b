"""Dissimilarity matrices: square or one triangle, with or without names."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.tables.columns import column_roles, numeric_matrix
from voxlearn.tables.files import as_table
from voxlearn.tables.formats import TableLike


@dataclass(frozen=True, eq=False)
class Dissimilarities:
    """A checked matrix: symmetric, finite, not negative, zero on its diagonal."""

    values: NDArray[np.float64]
    rows: pd.DataFrame
    """A row for each object: its name (or its number from 1) in the first column, then any joined columns."""


def as_dissimilarities(source: "TableLike | Dissimilarities") -> Dissimilarities:
    """A path, DataFrame or array as a checked matrix."""
    if isinstance(source, Dissimilarities):
        return source
    table = as_table(source)
    names = table.columns[: table.shape[1] - len(table)].tolist()
    rows = table[names] if names else pd.DataFrame({"row": range(1, len(table) + 1)})
    return Dissimilarities(numeric_matrix(table, column_roles(table, exclude=names).numeric), rows)
