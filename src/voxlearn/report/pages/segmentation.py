"""The report of `segment`."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from voxlearn.report.alignment import with_alignment
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.pages.comparison import agreement
from voxlearn.report.palette import GREY, INK, colour
from voxlearn.report.plots import plot
from voxlearn.report.som import som_plots
from voxlearn.report.viewer import view_labels, view_map
from voxlearn.segmentation.segmentation import Segmentation

_MOST_IN_LEGEND = 12


def build(result: Segmentation) -> Page:
    scan = result.voxels.grid
    method = result.settings["method"]
    taught = method in ("forest", "bayes")
    names = {label: result.names.get(label, f"class {label}") for label in sorted(result.numbers.tolist())}
    names |= {0: "background"} if 0 in names else {}
    source = f"a taught {method} model" if taught else f"the {method} method"
    lead = f"{result.voxels.count:,} voxels in {len(names)} classes, by {source}."
    fused = method == "atlases"
    if fused:
        lead = f"{len(result.rows())} structures, from {len(result.fit.details['atlases'])} labelled scans."
    if result.brain_volume_ml:
        lead = f"A brain of {result.brain_volume_ml:,.0f} mL, counting grey and white matter. {lead}"
    legend = {label: name for label, name in names.items() if label}
    if result.comparison:
        lead += f" Mean Dice against the truth: {result.comparison.summary()['mean_dice']:.3f}."
    page = Page(
        title=f"Segmentation of {scan.name}",
        lead=lead,
        sections=[
            Section("Labels", [view_labels(scan, result.labels, legend), Table(result.rows())]),
            Section("Brain", _brain(result) if result.brain else []),
            Section("Fit", _atlases(result) if fused else _fit(result, names)),
            Section("Uncertainty", [view_uncertainty(result)] if taught or fused else []),
            Section("The map", _map(result) if method == "som" else []),
            Section("Agreement with the truth", agreement(result.comparison) if result.comparison else []),
        ],
    )
    return with_alignment(page, [*result.voxels.sources, result.comparison and result.comparison.truth])


def view_uncertainty(result: Segmentation) -> Block:
    caption = "Where two classes are nearly tied."
    if result.settings["method"] != "atlases":
        caption += " More marks help most here."
    return view_map(result.voxels.grid, result.uncertainty, 0.3, 1, caption)


def _atlases(result: Segmentation) -> list[Block]:
    caption = "The atlases that voted, the most similar first. Some were also labelled from the others."
    return [Table(result.fit.details["atlases"], caption)]


def _brain(result: Segmentation) -> list[Block]:
    caption = "The outline of what was segmented. It should hold the whole brain, and no skull or scalp."
    return [view_labels(result.voxels.grid, result.brain_mask, {}, caption, outlines=True)]


def _map(result: Segmentation) -> list[Block]:
    channels = [f"channel {number}" for number in range(1, result.voxels.channel_count + 1)]
    return som_plots(result.fit.model, channels, (result.numbers - 1).tolist())


def _fit(result: Segmentation, names: dict[int, str]) -> list[Block]:
    fit = result.fit
    caption = "The first channel's values" if result.voxels.channel_count > 1 else "The voxels' values"
    values = result.voxels.values[0]
    if fit.details.get("bias_range") is not None:
        values = result.voxels.pick(result.corrected.channel(0).data)
        caption += " without the bias"
    caption += ", by class. Lines are the fitted classes." if fit.gaussians else ", by class."
    blocks: list[Block] = [plot(lambda axes: _draw_histogram(axes, result, values, names), caption)]
    if len(fit.history) > 1:
        blocks.append(
            plot(lambda axes: _draw_history(axes, result), f"The {fit.objective} as the fit went on.")
        )
    return blocks


def _draw_histogram(axes: Any, result: Segmentation, values: NDArray[Any], names: dict[int, str]) -> None:
    edges = bin_edges(values)
    axes.stairs(np.histogram(values, edges)[0], edges, color=GREY, label="all")
    fine = np.linspace(edges[0], edges[-1], 400)
    for index in np.argsort(result.numbers):
        label = int(result.numbers[index])
        counts = np.histogram(values[result.fit.labels == index], edges)[0]
        axes.stairs(counts, edges, fill=True, alpha=0.45, color=colour(label - 1), label=names[label])
        if gaussians := [gaussian for gaussian in result.fit.gaussians if gaussian.index == index]:
            curve = (
                sum(gaussian.density(fine) for gaussian in gaussians) * len(values) * (edges[1] - edges[0])
            )
            axes.plot(fine, np.minimum(curve, 1.5 * axes.get_ylim()[1]), color=colour(label - 1))
    for cut in result.fit.details.get("thresholds", ()):
        axes.axvline(cut, color=INK, linestyle=":", linewidth=1)
    axes.set(xlabel="value", ylabel="voxels")
    if len(names) <= _MOST_IN_LEGEND:
        axes.legend()


def bin_edges(values: NDArray[Any]) -> NDArray[np.float64]:
    """About 100 bins over all but the extremes. Whole numbers get whole bins, or the plot would be a comb."""
    sample = values[:: 1 + len(values) // 100_000].astype(np.float64)
    low, high = np.quantile(sample, [0.0005, 0.9995], method="nearest")
    if low == high:
        low, high = float(values.min()), float(values.max())
    if low == high or (sample == np.rint(sample)).all():
        step = np.ceil((high - low + 1) / 100)
        return np.arange(low - 0.5, high + step, step)
    return np.linspace(low, high, 101)


def _draw_history(axes: Any, result: Segmentation) -> None:
    axes.plot(range(1, len(result.fit.history) + 1), result.fit.history, color=INK, marker=".")
    axes.set(xlabel="iteration", ylabel=result.fit.objective)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
