"""The report of `embed`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator, PercentFormatter

from voxlearn.algorithms.pairwise.distances import all_distances
from voxlearn.exploration.embedding import Embedding
from voxlearn.exploration.observations import Observations
from voxlearn.metrics.pairwise import pairwise_distances
from voxlearn.report.group_plots import Scatter, draw_map, draw_shaded_map, shortened
from voxlearn.report.page import Block, Page, Plot, Section, Table
from voxlearn.report.palette import GREY, INK, colour
from voxlearn.report.plots import plot
from voxlearn.runtime.formatting import counted
from voxlearn.runtime.messages import private_name

_TITLES = {"pca": "PCA", "mds": "MDS", "isomap": "Isomap"}
_MOST_LOADINGS = 15
_SHEPARD_ROWS = 150


def build(result: Embedding) -> Page:
    data, reduction = result.data, result.reduction
    count = reduction.coordinates.shape[1]
    lead = f"{len(data):,} rows in {counted(count, 'component')}"
    if reduction.shares is not None:
        lead += f", with {reduction.shares.sum():.0%} of the variance"
    pairs = [slice(0, 2), slice(1, 3)][: 1 + (count > 2)]
    views = [
        Scatter(reduction.coordinates[:, pair], reduction.axis_names[pair], data.names) for pair in pairs
    ]
    maps = [labelled_map(data, view, large=count < 3) for view in views]
    faithfulness: list[Block] = [Table(rows) for rows in result.tables()]
    if reduction.shares is not None:
        caption = "The variance that each component explains."
        faithfulness.append(plot(lambda axes: _draw_variance(axes, result), caption))
    if reduction.method != "isomap":
        caption = "Distances on the map against the true ones. A faithful map keeps them on the line."
        faithfulness.append(plot(lambda axes: _draw_distances(axes, result), caption))
    sections = [Section("Map", maps), Section("How faithful it is", faithfulness)]
    if result.loadings is not None:
        loadings = [_loadings(result.loadings, name) for name in result.loadings.columns[:4]]
        sections.append(Section("Loadings", loadings))
    return Page(f"{_TITLES[reduction.method]} of {private_name(data.source)}", f"{lead}.", sections)


def labelled_map(data: Observations, view: Scatter, *, large: bool = False) -> Plot:
    """The rows, coloured by their label if they have one."""
    size: dict[str, Any] = {"wide": large, "height": 6.6 if large else 4.2}
    if data.labels is None or not (data.has_classes or view.points.shape[1] > 1):
        return plot(
            lambda axes: draw_map(axes, view, np.zeros(len(data), int), {}), "Each dot is a row.", **size
        )
    title = str(data.labels.name)
    if not data.has_classes:
        values = data.labels.to_numpy(float, na_value=np.nan)
        return plot(lambda axes: draw_shaded_map(axes, view, values, title), f"Shaded by {title}.", **size)
    codes, names = data.classes()
    legend = dict(enumerate(names)) | ({-1: "none"} if codes.min() < 0 else {})
    return plot(lambda axes: draw_map(axes, view, codes, legend, title), f"Coloured by {title}.", **size)


def _draw_variance(axes: Any, result: Embedding) -> None:
    kept = len(result.rows())
    shares = np.asarray(result.reduction.scree)[: max(10, kept + 3)]
    numbers = np.arange(1, len(shares) + 1)
    axes.bar(numbers[:kept], shares[:kept], 0.6, label="kept")
    if kept < len(shares):
        axes.bar(numbers[kept:], shares[kept:], 0.6, color=GREY, label="left out")
    axes.plot(numbers, shares.cumsum(), "o-", color=INK, markersize=3.5, label="together")
    axes.set(xlabel="Component", ylabel="Explained variance", ylim=(0, 1.03))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="center right")


def _draw_distances(axes: Any, result: Embedding) -> None:
    rows, space = result.data.sample(_SHEPARD_ROWS, 0)
    true = all_distances(space)
    mapped, pairs = pairwise_distances(result.reduction.coordinates[rows]), np.triu_indices(len(rows), 1)
    few = len(rows) < 40
    axes.scatter(true[pairs], mapped[pairs], 14 if few else 3, alpha=0.7 if few else 0.3, linewidths=0)
    axes.axline((0, 0), slope=1, color=GREY, linestyle=":")
    axes.set(xlabel="True distance", ylabel="Distance on the map")


def _loadings(loadings: pd.DataFrame, name: str) -> Plot:
    weights = loadings[name].sort_values(key=abs).tail(_MOST_LOADINGS)

    def draw(axes: Any) -> None:
        inks = [colour(0 if weight > 0 else 1) for weight in weights]
        axes.barh(range(len(weights)), weights, color=inks)
        axes.set_yticks(range(len(weights)), [shortened(column, 30) for column in weights.index], size=8)
        axes.axvline(0, color=INK, linewidth=0.8)
        axes.set(xlabel=f"Weight in {name.replace('_', ' ')}")

    heaviest = f"The {len(weights)} heaviest of {len(loadings):,} columns"
    some = heaviest if len(weights) < len(loadings) else "The columns"
    return plot(draw, f"{some} in {name.replace('_', ' ')}.", height=1.2 + 0.17 * len(weights))
