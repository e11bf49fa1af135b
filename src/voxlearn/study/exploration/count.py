"""Choosing the number of clusters: by the elbow, or by the best mean silhouette."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.centres.elbow import find_elbow
from voxlearn.metrics.clustering import variation
from voxlearn.metrics.pairwise import pairwise_distances
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.progress import track
from voxlearn.runtime.remarks import note, warn
from voxlearn.runtime.results import Row
from voxlearn.study.exploration.observations import Observations
from voxlearn.study.exploration.quality import silhouettes

Labelling = Callable[[int], NDArray[np.integer]]

JUDGED_ROWS = 2000
_FEW_COLUMNS = 32  # with more, reading a distance is quicker than computing it again
_WEAK_SILHOUETTE = 0.25  # Kaufman and Rousseeuw's limit for "no substantial structure"


def trace_curve(
    data: Observations, labelling: Labelling, most: int, seed: int, sums: list[float] | None = None
) -> list[Row]:
    """The variation and silhouette for each count, given `labelling(count)` of all of the rows.

    Both are estimated from a sample if the rows are many, unless the `sums` of squares are known.
    """
    judged, sample = data.some(JUDGED_ROWS, seed)
    metric = data.metric
    if metric != "precomputed" and sample.shape[1] > _FEW_COLUMNS:
        sample, metric = pairwise_distances(sample, metric=metric), "precomputed"
    curve: list[Row] = []
    for count in track(range(1, most + 1), "Comparing numbers of clusters"):
        labels = labelling(count)
        if sums is not None:
            within = sums[count - 1]
        else:
            within = variation(sample, labels[judged], metric).compactness * len(data) / len(judged)
        total = curve[0]["within"] if curve else within
        silhouette = float(silhouettes(sample, labels[judged], metric).mean())
        curve.append(
            {"clusters": count, "within": within, "between": total - within, "silhouette": silhouette}
        )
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
    if count == most:
        warn(f"{count} is the highest count that was tried. To look further, raise --max-clusters.")
    return count


def check_criterion(criterion: str | None, method: str, allowed: tuple[str, ...]) -> str:
    """The criterion to use: the first allowed one by default."""
    if criterion not in (None, *allowed):
        raise InputError(f"With --method {method}, --criterion is {' or '.join(allowed)}; got {criterion!r}.")
    return criterion or allowed[0]
