"""The report of `anomalies` on a scan."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.report.alignment import with_alignment
from voxlearn.report.page import Block, Page, Plot, Section, Table
from voxlearn.report.palette import GREY, INK, colour
from voxlearn.report.plots import plot
from voxlearn.report.viewer import view_labels, view_map
from voxlearn.runtime.formatting import to_text
from voxlearn.segmentation.anomalies import Anomalies

_SCORES = {
    "auto": "Scores: how far a voxel stands out, weighted by the probability of white matter.",
    "none": "Scores, in standard deviations of healthy tissue.",
}


def build(result: Anomalies) -> Page:
    image, summary, threshold = result.voxels.grid, result.summary(), result.settings["threshold"]
    size = f"{to_text(summary['volume_ml'])} mL" if image.ndim == 3 else f"{to_text(summary['area_mm2'])} mm²"
    lead = f"Nothing reaches a score of {threshold:g}."
    if count := summary["count"]:
        lead = (
            f"{count:,} finding{'s' * (count > 1)} of {size}: {summary['fraction']:.2%} of what was searched."
        )
    marked = result.voxels.pick(result.labels.data) > 0

    def draw_intensities(axes: Any) -> None:
        values = result.voxels.values[0].astype(np.float64)
        names, colours = ["the rest", "findings"], [GREY, colour(0)]
        axes.hist(
            [values[~marked], values[marked]], 80, histtype="step", log=True, label=names, color=colours
        )
        axes.set(xlabel="intensity", ylabel="voxels")
        axes.legend(reverse=True)

    findings: list[Block] = [
        view_labels(image, result.mask, {1: "finding"}, "A finding is unusual; it is not a diagnosis."),
        Table(summary["findings"], "From the highest score down. Positions are in world coordinates.", 30),
    ]
    low = 0.75 * threshold
    high_scores = image.with_data(result.scores.data * (result.scores.data > low))
    scores: list[Block] = [
        view_map(image, high_scores, low, 1.5 * threshold, _SCORES[result.settings["atlas"]]),
        plot_scores(result.voxels.pick(result.scores.data), threshold, "voxels"),
        plot(draw_intensities, "Where the findings lie among the first channel's intensities."),
    ]
    page = Page(
        title=f"Anomalies in {image.name}",
        lead=lead,
        sections=[Section("Findings", findings), Section("Scores", scores)],
    )
    return with_alignment(page, result.voxels.sources)


def plot_scores(scores: NDArray[Any], threshold: float, counted: str) -> Plot:
    """The scores' histogram beside the threshold."""

    def draw(axes: Any) -> None:
        axes.hist(scores.clip(0, 3 * threshold), np.linspace(0, 3 * threshold, 49), log=True)
        axes.axvline(threshold, color=INK, linestyle="--", label="threshold")
        axes.set(xlabel="score", ylabel=counted)
        axes.legend()

    return plot(draw, "The last bar also holds all higher scores.")
