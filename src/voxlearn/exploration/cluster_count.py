"""Choosing the number of clusters: by the elbow, or by the best mean silhouette."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.kmeans.elbow_rule import find_elbow
from voxlearn.algorithms.pairwise.cluster_sums import silhouettes, sums_of_squares
from voxlearn.algorithms.pairwise.distances import Matrix, Space, distances_to_read
from voxlearn.exploration.observations import Observations
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.progress import track
from voxlearn.runtime.results import Row

_JUDGED_ROWS = 2000
_FEW_COLUMNS = 32  # with more, reading a distance is quicker than computing it again
_WEAK_SILHOUETTE = 0.25  # Kaufman and Rousseeuw's limit for "no substantial structure"


class Judged(NamedTuple):
    """The rows on which numbers of clusters are compared: all, or a sample of many."""

    rows: NDArray[np.intp]
    space: Space
    share: float


def judged_rows(data: Observations, seed: int, *, as_matrix: bool = False) -> Judged:
    rows, space = data.sample(_JUDGED_ROWS, seed)
    if as_matrix or data.metric == "precomputed" or data.points.shape[1] > _FEW_COLUMNS:
        space = Matrix(distances_to_read(space), range(len(rows)))
    return Judged(rows, space, len(rows) / len(data))


def trace_curve(
    judged: Judged, labellings: Iterable[NDArray[np.integer]], most: int, sums: Sequence[float] = ()
) -> list[Row]:
    """The variation and silhouette of the judged rows' labels for 1 to `most` clusters.

    `sums` are the exact sums of squares within the clusters, where the method knows them.
    """
    curve: list[Row] = []
    for index, labels in enumerate(track(labellings, "Comparing numbers of clusters", most)):
        groups = np.unique(labels, return_inverse=True)[1]
        within = sums[index] if sums else float(sums_of_squares(judged.space, groups)[0].sum()) / judged.share
        between = curve[0]["within"] - within if curve else 0.0
        silhouette = float(silhouettes(judged.space, groups).mean())
        curve.append({"clusters": index + 1, "within": within, "between": between, "silhouette": silhouette})
    return curve


def choose_count(curve: list[Row], criterion: str, rows: int, most: int) -> int:
    """The count that the criterion favours. Without an elbow the silhouette decides, with a warning."""
    searched = f"from 1 to {len(curve)} clusters"
    if criterion == "elbow":
        within = [row["within"] for row in curve]
        exhausted = [0.0] * (len(curve) < most)
        if count := find_elbow(within + exhausted, rows):
            note(f"The elbow of the curve {searched} is at {count}.")
            return count
    widths = np.array([row["silhouette"] for row in curve[: max(2, rows // 2)]])
    if np.isnan(widths).all():
        warn("No elbow and no silhouette: too few different rows or counts to compare. All make one cluster.")
        return 1
    count = int(np.nanargmax(widths)) + 1
    choice = f"{count} clusters have the best silhouette ({widths[count - 1]:.2f})"
    if criterion == "elbow":
        warn(f"No elbow {searched}, so the rows may have no distinct groups. {choice}, and were used.")
    elif widths[count - 1] < _WEAK_SILHOUETTE:
        warn(f"{choice}, but that is weak: the rows may have no distinct groups.")
    else:
        note(f"{choice}, in a search {searched}.")
    warn_if_highest(count, most)
    return count


def warn_if_highest(count: int, most: int) -> None:
    if count == most:
        warn(f"{count} is the highest count that was tried. To look further, raise `max_clusters=`.")


def check_criterion(criterion: str | None, method: str, allowed: tuple[str, ...]) -> str:
    """The criterion to use: the first allowed one by default."""
    if criterion not in (None, *allowed):
        raise InputError(
            f"With `method={method!r}`, `criterion=` is {' or '.join(allowed)}; got {criterion!r}."
        )
    return criterion or allowed[0]
