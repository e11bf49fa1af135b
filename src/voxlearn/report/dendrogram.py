"""A dendrogram that stays legible: a large tree shows only its top, each branch with its number of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from numpy.typing import NDArray
from scipy.cluster import hierarchy

from voxlearn.report.group_plots import shortened
from voxlearn.report.page import Plot
from voxlearn.report.palette import GREY, INK, colour
from voxlearn.report.plots import plot

_MOST_LEAVES = 60


def dendrogram(merges: NDArray[np.float64], labels: NDArray[np.integer], names: Sequence[str]) -> Plot:
    """Draw SciPy's linkage matrix `merges`, coloured by the rows' `labels`, which count from 0."""
    count = len(labels)
    leaves = hierarchy.dendrogram(merges, _MOST_LEAVES, "lastp", no_plot=True)["leaves"]
    first_drawn = count - len(leaves)
    clusters = labels.tolist()  # of each node, or -1 if it spans several
    for left, right in merges[:, :2].astype(int).tolist():
        clusters.append(clusters[left] if clusters[left] == clusters[right] else -1)

    def draw(axes: Any) -> None:
        places = {leaf: (float(x), 0.0) for x, leaf in enumerate(leaves)}
        lines, inks = [], []
        for node, (left, right, height, _) in enumerate(merges[first_drawn:], count + first_drawn):
            (x_left, _), (x_right, _) = places[int(left)], places[int(right)]
            places[node] = ((x_left + x_right) / 2, height)
            for child in (int(left), int(right)):
                lines.append([places[child], (places[child][0], height), places[node]])
                inks.append(colour(clusters[child]) if clusters[child] >= 0 else INK)
        axes.add_collection(LineCollection(lines, colors=inks, linewidths=1.4))
        cut = count - 1 - int(labels.max())
        if 0 < cut < len(merges):
            axes.axhline(merges[cut - 1 : cut + 1, 2].mean(), color=GREY, linestyle="--", linewidth=1)
        ticks = [
            shortened(names[leaf]) if leaf < count else f"({merges[leaf - count, 3]:,.0f})" for leaf in leaves
        ]
        upright = len(ticks) * (2 + max(map(len, ticks))) < 110
        axes.set_xticks(range(len(leaves)), ticks, rotation=0 if upright else 90, size=10 if upright else 8)
        axes.set(xlim=(-0.7, len(leaves) - 0.3), ylim=(0, 1.04 * merges[:, 2].max() or 1), ylabel="Height")
        axes.tick_params(axis="x", length=0)

    caption = "The tree of merges, coloured by cluster. The dashed line is the cut."
    if first_drawn:
        caption += f" These are its top {len(leaves)} branches; brackets give the rows in each."
    return plot(draw, caption, wide=True, height=4.2)
