"""The options of `cluster` and `embed`, which are keywords in Python. Nothing heavy is imported here."""

from dataclasses import dataclass, field, fields
from typing import Any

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
            object.__setattr__(
                self, name, (names,) if isinstance(names, str) else tuple(() if names is None else names)
            )


def _of(method: str) -> Any:
    return field(default=None, metadata={"method": method})


@dataclass(frozen=True, kw_only=True)
class MethodOptions:
    """What only some methods take. Lengths are in the units that remain after scaling.

    Parameters
    ----------
    max_iter
        kmeans: the most iterations; 300 by default.
    tol
        kmeans: stop when the centres move less than this share of the variance; 1e-4 by default.
    online
        kmeans: move the centres after every row.
    min_size
        kmeans: drop clusters of fewer rows.
    max_size
        kmeans: split clusters of more rows.
    max_spread
        kmeans: split clusters with a larger standard deviation.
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
    bandwidth
        meanshift: the kernel's radius. By default, the narrowest at which the clusters are stable.
    kernel
        meanshift: flat (the default) or gaussian.
    shape
        som: the map's rows and columns. By default a square of about 5 √n units, at most 20 by 20.
    epochs
        som: passes over the rows; 10 by default.
    topology
        som: rectangular (the default) or hexagonal.
    """

    max_iter: int | None = _of("kmeans")
    tol: float | None = _of("kmeans")
    online: bool | None = _of("kmeans")
    min_size: int | None = _of("kmeans")
    max_size: int | None = _of("kmeans")
    max_spread: float | None = _of("kmeans")
    covariance: tuple[str, ...] | None = _of("gmm")
    linkage: str | None = _of("hierarchical")
    height: float | None = _of("hierarchical")
    eps: float | None = _of("dbscan")
    min_samples: int | None = _of("dbscan")
    bandwidth: float | None = _of("meanshift")
    kernel: str | None = _of("meanshift")
    shape: tuple[int, int] | None = _of("som")
    epochs: int | None = _of("som")
    topology: str | None = _of("som")

    def check(self, method: str) -> None:
        """Refuse an option that `method` would ignore."""
        for option in fields(self):
            owner = option.metadata["method"]
            if getattr(self, option.name) is not None and method != owner:
                raise InputError(
                    f"--{option.name.replace('_', '-')} belongs to --method {owner}, not {method}."
                )

    def given(self, **names: str) -> dict[str, Any]:
        """The named options that were set, under the keywords that an estimator knows them by."""
        return {key: getattr(self, name) for key, name in names.items() if getattr(self, name) is not None}
