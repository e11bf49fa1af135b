"""How tight and how far apart a table's clusters are, and how well they match known classes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from voxlearn.algorithms.pairwise.cluster_sums import silhouettes
from voxlearn.exploration.observations import Observations
from voxlearn.metrics.clustering import NOISE, MatchedConfusion, adjusted_rand, matched_confusion, variation
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Row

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
        paired, shared = self.confusion.clusters[: self.confusion.matched], self.confusion.counts.diagonal()
        return next((self.classes[row] for row in np.flatnonzero(paired == cluster) if shared[row]), None)


def measure_quality(data: Observations, labels: NDArray[np.integer], seed: int) -> tuple[Row, list[Row]]:
    """Compactness, separation and silhouette: overall, and for each cluster that has rows."""
    sums = variation(data.points, labels, data.metric)
    judged, space = data.sample(_MOST_COMPARED, seed)
    groups = labels[judged]
    if groups.min() == NOISE:
        space, groups = space[np.flatnonzero(groups != NOISE)], groups[groups != NOISE]
    widths = pd.Series(silhouettes(space, np.unique(groups, return_inverse=True)[1]))
    if widths.isna().all():
        note("The silhouette is undefined: it needs two clusters, and a cluster of more than one row.")
    elif len(judged) < len(data):
        note(f"Silhouettes were measured on {len(judged):,} random rows.")
    table = {
        "cluster": sums.clusters.astype(np.int64) + 1,
        "rows": sums.sizes,
        "compactness": sums.within,
        "separation": sums.between,
        "silhouette": widths.groupby(groups).mean().reindex(sums.clusters).to_numpy(),
    }
    overall = {"compactness": sums.compactness, "separation": sums.separation}
    return overall | {"silhouette": float(widths.mean())}, pd.DataFrame(table).to_dict("records")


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
    classes = [names[code] for code in confusion.classes]
    return Agreement(classes, confusion, adjusted_rand(truth[known], labels[known]))
