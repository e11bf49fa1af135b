"""The method options that `segment` and `cluster` share."""

from dataclasses import dataclass, field
from typing import Any, Literal


def option_of(method: str) -> Any:
    """A dataclass field for an option that only `method` takes. It is None unless the user sets it."""
    return field(default=None, metadata={"method": method})


@dataclass(frozen=True, kw_only=True)
class CentreOptions:
    """Options of k-means, mean shift and self-organising maps, shared by `segment` and `find_clusters`.

    Parameters
    ----------
    max_iter
        kmeans: the most iterations; 300 by default.
    tol
        kmeans: stop when the centres move less than this share of the variance; 1e-4 by default.
    online
        kmeans: move the centres after every row or voxel.
    min_size
        kmeans: drop clusters of fewer rows or voxels.
    max_size
        kmeans: split clusters of more rows or voxels.
    max_spread
        kmeans: split clusters with a larger standard deviation.
    bandwidth
        meanshift: the kernel's radius. By default it is chosen from the values.
    kernel
        meanshift: flat by default.
    shape
        som: the map's rows and columns.
    topology
        som: rectangular by default.
    """

    max_iter: int | None = option_of("kmeans")
    tol: float | None = option_of("kmeans")
    online: bool | None = option_of("kmeans")
    min_size: int | None = option_of("kmeans")
    max_size: int | None = option_of("kmeans")
    max_spread: float | None = option_of("kmeans")
    bandwidth: float | None = option_of("meanshift")
    kernel: Literal["flat", "gaussian"] | None = option_of("meanshift")
    shape: tuple[int, int] | None = option_of("som")
    topology: Literal["rectangular", "hexagonal"] | None = option_of("som")

    def given(self) -> dict[str, Any]:
        """The options that were set."""
        return {name: value for name, value in vars(self).items() if value is not None}
