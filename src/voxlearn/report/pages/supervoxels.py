"""The report of `supervoxels`."""

from typing import Any

import numpy as np

from voxlearn.report.alignment import with_alignment
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.plots import plot
from voxlearn.report.viewer import view_image, view_labels
from voxlearn.segmentation.supervoxels import Supervoxels


def build(result: Supervoxels) -> Page:
    image, summary = result.voxels.grid, result.summary()
    sizes, means = result.moments.counts, result.moments.means[:, 0]
    lead = f"{result.count:,} supervoxels, typically of {summary['median']:,} voxels."
    if summary["variance_kept"] is not None:
        lead += f" Their means keep {summary['variance_kept']:.0%} of the image's variance."

    def draw_sizes(axes: Any) -> None:
        axes.hist(sizes, 40)
        axes.set(xlabel="voxels", ylabel="supervoxels")

    def draw_means(axes: Any) -> None:
        edges = np.histogram_bin_edges(means, 50)
        axes.hist(result.voxels.values[0], edges, density=True, histtype="step", label="voxels")
        axes.hist(means, edges, weights=sizes, density=True, alpha=0.6, label="means")
        axes.set(xlabel="intensity", yticks=[])
        axes.legend()

    pictures = [
        view_labels(image, result.labels, {}, "Borders should follow the edges in the image.", outlines=True),
        view_image(result.mean, "Each voxel set to its supervoxel's mean.", window_of=image),
    ]
    figures: list[Block] = [
        plot(draw_sizes, "Sizes. A small supervoxel is kept if it differs sharply from its neighbours."),
        plot(draw_means, "The first channel before and after averaging."),
        Table(result.rows(), "Positions are centroids in world coordinates.", most_rows=20),
    ]
    page = Page(
        title=f"Supervoxels of {image.name}",
        lead=lead,
        sections=[Section("Supervoxels", pictures), Section("Sizes and intensities", figures)],
    )
    return with_alignment(page, result.voxels.sources)
