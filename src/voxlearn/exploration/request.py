"""What a clustering method is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.som.sheet import Chart
from voxlearn.exploration.clustering_model import Rule
from voxlearn.exploration.options import MethodOptions
from voxlearn.runtime.results import Row


@dataclass(frozen=True)
class Request:
    clusters: int | None
    """None to choose."""
    most: int
    criterion: str | None
    seed: int
    options: MethodOptions


@dataclass(frozen=True, eq=False)
class Grouping:
    """Labels from 0, with -1 for noise; the rule that places new rows; and what else the method found."""

    labels: NDArray[np.integer]
    rule: Rule
    settings: dict[str, Any] = field(default_factory=dict)
    curve: Sequence[Row] = ()
    """The measures of each number of clusters, if that was chosen."""
    medoids: NDArray[np.intp] | None = None
    merges: Floats | None = None
    roles: NDArray[np.str_] | None = None
    """Whether each row is core, border or noise."""
    mixtures: Sequence[Row] = ()
    """One row for each covariance that was fitted."""
    chart: Chart | None = None
    scores: Row = field(default_factory=dict)
