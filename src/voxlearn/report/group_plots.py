"""Plots of rows in groups: maps, the curves behind a number of clusters, and agreement with labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from voxlearn.report.page import Plot
from voxlearn.report.palette import GREY, INK, colour
from voxlearn.report.plots import plot
from voxlearn.runtime.results import Row

_MOST_DOTS = 20_000
_MOST_NAMED = 40
_MOST_KEYS = 15


@dataclass(frozen=True, eq=False)
class Scatter:
    """Rows on a plane, or on a line."""

    points: NDArray[Any]
    axis_names: Sequence[str]
    row_names: Sequence[str] = ()
    to_scale: bool = True
    """Whether both axes have one unit, so that distances on the page mean something."""


def shortened(text: str, most: int = 18) -> str:
    """Text that fits a label, without its middle if need be."""
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def draw_map(
    axes: Any, view: Scatter, groups: NDArray[np.integer], legend: dict[int, str], title: str = ""
) -> None:
    """A dot for each row, in the colour of its group; group -1 is grey. One axis gives a histogram."""
    if view.points.shape[1] == 1:
        present = np.unique(groups)
        parts = [view.points[groups == group, 0] for group in present]
        bins = int(np.clip(2 * len(groups) ** 0.5, 10, 80))
        axes.hist(parts, bins, stacked=True, color=[colour(group) for group in present])
        axes.set(xlabel=shortened(view.axis_names[0], 50), ylabel="Rows")
    else:
        inks = np.array([colour(group) for group in range(-1, groups.max() + 1)])
        _draw_dots(axes, view, c=inks[groups + 1])
    keys = [Line2D([], [], marker="o", linestyle="", color=colour(group)) for group in legend][:_MOST_KEYS]
    texts = [shortened(text, 16) for text in legend.values()][:_MOST_KEYS]
    if len(legend) > _MOST_KEYS:
        keys[-1], texts[-1] = Line2D([], [], linestyle=""), f"{len(legend) - _MOST_KEYS + 1} more"
    if legend:
        style = {"fontsize": 9, "handletextpad": 0.1, "labelspacing": 0.25}
        axes.figure.legend(keys, texts, title=shortened(title, 16), loc="outside right upper", **style)


def draw_shaded_map(axes: Any, view: Scatter, values: NDArray[Any], title: str) -> None:
    """A dot for each row, shaded by a quantity."""
    axes.figure.colorbar(_draw_dots(axes, view, c=values), label=shortened(title, 40))


def draw_ellipses(axes: Any, means: NDArray[Any], covariances: NDArray[Any]) -> None:
    """The outline of each two-dimensional Gaussian at two standard deviations."""
    for group, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
        variances, directions = np.linalg.eigh(covariance)
        angle = np.degrees(np.arctan2(directions[1, 0], directions[0, 0]))
        width, height = 4 * np.sqrt(np.maximum(variances, 0))
        axes.add_patch(Ellipse(mean, width, height, angle=angle, fill=False, color=colour(group)))


def count_plots(curve: Sequence[Row], chosen: int | None) -> list[Plot]:
    """A plot for each measure in `curve`, whose rows are numbers of clusters."""

    def lines(names: dict[str, str], label: str, caption: str, *, logarithmic: bool = False) -> Plot:
        def draw(axes: Any) -> None:
            for name, text in names.items():
                values = np.array([row[name] for row in curve], float)
                shown = np.where(values > 0, values, np.nan) if logarithmic else values
                axes.plot([row["clusters"] for row in curve], shown, "o-", markersize=3.5, label=text)
            if chosen:
                axes.axvline(chosen, color=GREY, linestyle="--", linewidth=1, label=f"chosen: {chosen}")
            axes.set(xlabel="Clusters", ylabel=label, yscale="log" if logarithmic else "linear")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.legend()

        return plot(draw, caption)

    plots = []
    if "within" in curve[0]:
        both = {"within": "within clusters", "between": "between clusters"}
        caption = "The variation within and between clusters, for each number of clusters."
        plots.append(lines(both, "Sum of squares", caption))
        if curve[0]["within"] > 30 * curve[-1]["within"] > 0:
            caption = "The same on a logarithmic scale, where a late elbow shows."
            plots.append(lines({"within": "within clusters"}, "Sum of squares", caption, logarithmic=True))
    if "silhouette" in curve[0]:
        caption = "A higher silhouette is better. Below 0.25 the clusters are hardly distinct."
        plots.append(lines({"silhouette": "mean silhouette"}, "Silhouette", caption))
    if "bic" in curve[0]:
        caption = "Lower is better. A gap is a mixture that collapsed onto a few rows."
        plots.append(lines({"bic": "BIC"}, "Bayesian information criterion", caption))
    return plots


def k_distance_plot(distances: NDArray[Any], eps: float, neighbours: int) -> Plot:
    def draw(axes: Any) -> None:
        axes.plot(np.linspace(0, 100, len(distances)), distances)
        axes.axhline(eps, color=GREY, linestyle="--", linewidth=1, label=f"eps = {eps:.3g}")
        axes.set(xlabel="Rows, sorted (%)", ylabel=f"Radius that holds {neighbours} rows", ylim=(0, None))
        axes.legend()

    caption = "The k-distance curve. Rows below the line are core; a good eps lies at the top of the bend."
    return plot(draw, caption)


def draw_counts(axes: Any, counts: NDArray[Any], rows: Sequence[str], columns: Sequence[str]) -> None:
    """A table of counts, shaded by each row's shares."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    size = float(np.clip(110 / max(counts.shape), 5, 10))
    legible = max(counts.shape) <= 40
    axes.set_xticks(range(len(columns) * legible), columns if legible else [], size=size)
    axes.set_yticks(range(len(rows) * legible), [shortened(row) for row in rows if legible], size=size)
    for row, column in np.argwhere(counts) if max(counts.shape) <= 20 else ():
        ink = "white" if shares[row, column] > 0.55 else INK
        axes.text(column, row, counts[row, column], ha="center", va="center", color=ink, size=0.9 * size)


def _draw_dots(axes: Any, view: Scatter, c: NDArray[Any]) -> Any:
    # Shuffled, so that no group hides another by being drawn last.
    shown = np.random.default_rng(0).permutation(len(view.points))[:_MOST_DOTS]
    x, y = view.points[shown, 0], view.points[shown, 1]
    size = float(np.clip(500 / len(shown) ** 0.6, 2, 36))
    dots = axes.scatter(x, y, size, c[shown], linewidths=0, alpha=0.85)
    axes.set(xlabel=shortened(view.axis_names[0], 50), ylabel=shortened(view.axis_names[1], 40))
    if view.to_scale:
        axes.set_aspect("equal", "datalim")
    if 0 < len(view.row_names) <= _MOST_NAMED:
        axes.margins(0.1)
        for name, point in zip(view.row_names, view.points[:, :2], strict=True):
            axes.annotate(shortened(name), point, (0, 4), textcoords="offset points", ha="center", size=8)
    return dots
