"""The options of `cluster` and `embed`, which are keywords in Python. Nothing heavy is imported here."""

from dataclasses import dataclass, fields
from typing import Any

from voxlearn.cluster.options import CentreOptions, option_of
from voxlearn.runtime.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which columns count, and how rows are compared.

    Parameters
    ----------
    distances
        The table is a matrix of dissimilarities, square or one triangle.
    label
        A column of known classes to compare with and colour by. It is never a feature.
    columns
        Use only these columns; `*` stands for any text, as in `'mean_*'`. By default, all measurements.
    exclude
        Leave these columns out.
    scale
        auto, none, zscore, minmax, unit (0 to 1), softmax or robust. auto z-scores named columns whose
        spreads differ widely, and leaves coordinates and pixels alone.
    range
        What `--scale minmax` maps each column onto; 0 1 by default.
    metric
        euclidean, manhattan or cosine.
    as_scanned
        Measure a case list's scans as they are, without evening out their spacing and intensity.
    """

    distances: bool = False
    label: str | None = None
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    scale: str = "auto"
    range: tuple[float, float] | None = None
    metric: str = "euclidean"
    as_scanned: bool = False

    def __post_init__(self) -> None:
        for name in ("columns", "exclude"):
            names = getattr(self, name)
            names = [names] if isinstance(names, str) else () if names is None else names
            object.__setattr__(self, name, tuple(names))


@dataclass(frozen=True, kw_only=True)
class MethodOptions(CentreOptions):
    """What only one method takes. Lengths are in the units that remain after scaling.

    Parameters
    ----------
    covariance
        gmm: full, tied, diag or spherical. Several are compared, and the lowest BIC is kept. By default
        full, or diag if there are under ten rows a column.
    linkage
        hierarchical: single, complete, average, centroid or ward. By default ward for Euclidean distances
        between rows, else average.
    height
        hierarchical: cut the tree at this height instead of by count.
    eps
        dbscan: the neighbourhood's radius. By default, suggested by the k-distance curve.
    min_samples
        dbscan: the rows within eps, itself included, that make a row core; 5 by default.
    shape
        som: the map's rows and columns. By default a square of about 5 √n units, at most 20 by 20.
    epochs
        som: passes over the rows; 10 by default.
    """

    covariance: tuple[str, ...] | None = option_of("gmm")
    linkage: str | None = option_of("hierarchical")
    height: float | None = option_of("hierarchical")
    eps: float | None = option_of("dbscan")
    min_samples: int | None = option_of("dbscan")
    epochs: int | None = option_of("som")

    def check(self, method: str) -> None:
        """Refuse an option that `method` would ignore."""
        for option in fields(self):
            owner = option.metadata["method"]
            if getattr(self, option.name) is not None and method != owner:
                flag = option.name.replace("_", "-")
                raise InputError(f"--{flag} belongs to --method {owner}, not {method}.")

    def given(self) -> dict[str, Any]:
        """The options that were set."""
        return {name: value for name, value in vars(self).items() if value is not None}
