"""How tight and how far apart a table's clusters are, and how well they match known classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.centres.samples import Doubles
from voxlearn.metrics.clustering import (
    NOISE,
    MatchedConfusion,
    adjusted_rand,
    matched_confusion,
    silhouette_samples,
    variation,
)
from voxlearn.runtime.remarks import note, warn
from voxlearn.runtime.results import Row
from voxlearn.study.exploration.observations import Observations

_MOST_COMPARED = 20_000  # the silhouette visits every pair


@dataclass(frozen=True, eq=False)
class Agreement:
    """Clusters against the classes of the rows that have one."""

    classes: list[str]
    """In the order of the confusion matrix's rows."""
    confusion: MatchedConfusion
    adjusted_rand: float

    def class_of(self, cluster: int) -> str | None:
        """The class that it was matched with, unless they were both left over and share no row."""
        confusion = self.confusion
        pairs = zip(
            confusion.clusters[: confusion.matched], self.classes, confusion.counts.diagonal(), strict=False
        )
        return next((name for paired, name, shared in pairs if paired == cluster and shared), None)


def silhouettes(points: Doubles, labels: NDArray[np.integer], metric: str) -> Doubles:
    """Each row's silhouette. NaN for noise, and for all if there are no two clusters to compare."""
    clustered = labels[labels != NOISE]
    if 1 < len(np.unique(clustered)) < len(clustered):
        return silhouette_samples(points, labels, metric, noise=NOISE)
    return np.full(len(labels), np.nan)


def measure_quality(data: Observations, labels: NDArray[np.integer], seed: int) -> tuple[Row, list[Row]]:
    """Compactness, separation and silhouette: overall, and for each cluster that has rows."""
    sums = variation(data.points, labels, data.metric)
    judged, sample = data.some(_MOST_COMPARED, seed)
    widths = silhouettes(sample, labels[judged], data.metric)
    known = ~np.isnan(widths)
    if not known.any():
        note("The silhouette is undefined: it needs two clusters, and a cluster of more than one row.")
    elif len(judged) < len(data):
        note(f"Silhouettes were measured on {len(judged):,} random rows.")
    groups, count = labels[judged][known], labels.max() + 1
    with np.errstate(invalid="ignore"):
        means = np.bincount(groups, widths[known], count) / np.bincount(groups, minlength=count)
    clusters = [
        {
            "cluster": label + 1,
            "rows": size,
            "compactness": within,
            "separation": between,
            "silhouette": float(means[label]),
        }
        for label, size, within, between in zip(
            *(part.tolist() for part in (sums.clusters, sums.sizes, sums.within, sums.between)), strict=True
        )
    ]
    mean_width = float(widths[known].mean()) if known.any() else np.nan
    return {
        "compactness": sums.compactness,
        "separation": sums.separation,
        "silhouette": mean_width,
    }, clusters


def measure_agreement(data: Observations, labels: NDArray[np.integer]) -> Agreement | None:
    """None without labels, or if they are a quantity."""
    if data.labels is None:
        return None
    if not data.has_classes:
        warn(f"{data.labels.name} is a quantity, not classes, so it shades the map but gives no accuracy.")
        return None
    truth, names = data.classes()
    known = truth >= 0
    if not known.all():
        note(f"Rows without a label count in neither accuracy nor Rand index: {np.count_nonzero(~known):,}.")
    confusion = matched_confusion(truth[known], labels[known])
    return Agreement(
        [names[code] for code in confusion.classes], confusion, adjusted_rand(truth[known], labels[known])
    )
