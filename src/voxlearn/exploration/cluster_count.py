"""Choosing the number of clusters: by the elbow, or by the best mean silhouette."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.kmeans.elbow_rule import find_elbow
from voxlearn.algorithms.pairwise.cluster_sums import silhouettes, sums_of_squares
from voxlearn.algorithms.pairwise.distances import Matrix, Space, distances_to_read, space_of
from voxlearn.cluster import KMeans
from voxlearn.exploration.observations import Observations
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.progress import track
from voxlearn.runtime.results import Row

_JUDGED_ROWS = 2000
_FEW_COLUMNS = 32  # with more, reading a distance is quicker than computing it again
_WEAK_SILHOUETTE, _STRONG_SILHOUETTE = 0.25, 0.7  # Kaufman and Rousseeuw's "no substantial" and "strong"
_NOISE_TABLES, _NOISE_ROWS = 12, 500
_CLEAR_MARGIN = 3  # standard deviations, since the best of many counts is tested


class RowSample(NamedTuple):
    """The rows on which numbers of clusters are compared: all, or a sample of many."""

    rows: NDArray[np.intp]
    space: Space
    share: float


def sample_rows(data: Observations, seed: int, *, as_matrix: bool = False) -> RowSample:
    rows, space = data.sample(_JUDGED_ROWS, seed)
    if as_matrix or data.metric == "precomputed" or data.points.shape[1] > _FEW_COLUMNS:
        space = Matrix(distances_to_read(space), range(len(rows)))
    return RowSample(rows, space, len(rows) / len(data))


def score_counts(
    sample: RowSample, labellings: Iterable[NDArray[np.integer]], most: int, sums: Sequence[float] = ()
) -> list[Row]:
    """The variation and silhouette of the sampled rows' labels for 1 to `most` clusters.

    `sums` are the exact sums of squares within the clusters, where the method knows them.
    """
    curve: list[Row] = []
    for index, labels in enumerate(track(labellings, "Comparing numbers of clusters", most)):
        groups = np.unique(labels, return_inverse=True)[1]
        within = sums[index] if sums else float(sums_of_squares(sample.space, groups)[0].sum()) / sample.share
        between = curve[0]["within"] - within if curve else 0.0
        silhouette = float(silhouettes(sample.space, groups).mean())
        curve.append({"clusters": index + 1, "within": within, "between": between, "silhouette": silhouette})
    return curve


def choose_count(curve: list[Row], criterion: str, data: Observations, most: int, seed: int) -> int:
    """The count that the criterion favours. Without an elbow the silhouette decides, if it beats chance."""
    searched, rows = f"from 1 to {len(curve)} clusters", len(data)
    exhausted = [0.0] * (len(curve) < most)
    elbow = find_elbow([row["within"] for row in curve] + exhausted, rows)
    if elbow and criterion == "elbow":
        note(f"The elbow of the curve {searched} is at {elbow}.")
        return elbow
    widths = np.array([row["silhouette"] for row in curve[: max(2, rows // 2)]])
    if np.isnan(widths).all():
        warn("No elbow and no silhouette: too few different rows or counts to compare. All make one cluster.")
        return 1
    count = int(np.nanargmax(widths)) + 1
    choice = f"{count} clusters have the best silhouette ({widths[count - 1]:.2f})"
    has_elbow = elbow and 2 * elbow <= len(curve) + 1  # later bends are often a method's rough search
    if not (has_elbow or elbow == count) and not _beats_chance(widths[count - 1], count, data, seed):
        warn(
            f"The rows show no distinct groups, so all make one cluster. {choice}, but random data "
            "score as well. To divide them anyway, give `clusters=`."
        )
        return 1
    if criterion == "elbow":
        note(f"There is no elbow {searched}. {choice}, and were used.")
    elif widths[count - 1] < _WEAK_SILHOUETTE:
        warn(f"{choice}, but that is weak: the rows may have no distinct groups.")
    else:
        note(f"{choice}, in a search {searched}.")
    warn_if_highest(count, most)
    return count


def _beats_chance(silhouette: float, count: int, data: Observations, seed: int) -> bool:
    """Whether as many clusters of uniform noise, as widely spread along each principal axis, do worse.

    That is the reference of the gap statistic (Tibshirani, Walther and Hastie, JRSS B 63, 2001).
    """
    if data.metric != "euclidean":
        return silhouette >= _WEAK_SILHOUETTE
    points = data.points[data.sample(_NOISE_ROWS, seed)[0]]
    if silhouette > _STRONG_SILHOUETTE or 2 * count > len(points):
        return True
    spreads = np.linalg.svd(points - points.mean(0), compute_uv=False)
    random, found = np.random.default_rng(seed), []
    for _ in range(_NOISE_TABLES):
        noise = spreads * random.random((len(points), len(spreads)))
        labels = KMeans(count, n_init=3, random_state=seed).fit(noise).labels_
        found.append(silhouettes(space_of(noise, "euclidean"), labels.astype(np.intp)).mean())
    return bool(silhouette > np.mean(found) + _CLEAR_MARGIN * np.std(found, ddof=1))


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
