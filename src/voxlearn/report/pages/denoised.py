"""The report of `denoise`."""

from typing import Any

import numpy as np

from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.palette import GREY
from voxlearn.report.plots import plot
from voxlearn.report.viewer import view_image
from voxlearn.runtime.plain import to_text
from voxlearn.segmentation.denoise import Denoised


def build(result: Denoised) -> Page:
    original, voxels = result.original, result.voxels
    before, after = voxels.values[0], voxels.pick(result.image.channels()[0].data)
    removed = before - after

    def draw_intensities(axes: Any) -> None:
        edges = np.histogram_bin_edges(np.percentile(before, [0.1, 99.9]), 100)
        if voxels.grid.data.dtype.kind != "f":
            edges = np.arange(edges[0] - 0.5, edges[-1] + 1, np.ceil(edges[1] - edges[0]))
        axes.hist([before, after], edges, histtype="step", label=["before", "after"])
        axes.set(xlabel="intensity", ylabel="voxels")
        axes.legend()

    def draw_removed(axes: Any) -> None:
        spans = np.linspace(-4, 4, 81)
        axes.hist(removed / result.sigma, spans, density=True, label="removed")
        axes.plot(spans, np.exp(-(spans**2) / 2) / np.sqrt(2 * np.pi), color=GREY, label="Gaussian noise")
        axes.set(xlabel="difference, in units of sigma", yticks=[])
        axes.legend()

    pictures = [view_image(original, "Before."), view_image(result.image, "After.", window_of=original)]
    checks: list[Block] = [Table(result.rows())]
    lead = "The image is unchanged."
    if result.sigma > 0:
        kind = "Rician" if result.noises[0].rician else "Gaussian"
        lead = (
            f"{kind} noise with a standard deviation of {to_text(result.sigma)}, reduced by non-local means."
        )
        checks += [
            view_image(
                voxels.to_image(removed), "What was removed. Anatomy seen here is detail that was lost."
            ),
            plot(draw_intensities, "Peaks that stand for tissues grow narrower."),
            plot(draw_removed, "What was removed should be a little narrower than the noise."),
        ]
    return Page(
        title=f"Denoising {original.name}",
        lead=lead,
        sections=[Section("Before and after", pictures), Section("Noise", checks)],
        private_names=[original.name],
    )
