"""The report of `denoise`."""

from typing import Any

import numpy as np

from voxlearn.processing.denoise import Denoised
from voxlearn.report.alignment import with_alignment
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.pages.segmentation import bin_edges
from voxlearn.report.palette import GREY
from voxlearn.report.plots import plot
from voxlearn.report.viewer import view_image
from voxlearn.runtime.formatting import to_text


def build(result: Denoised) -> Page:
    original, voxels = result.voxels.images[0], result.voxels
    before, after = voxels.values[0], voxels.pick(result.image.channel(0).data)
    removed = before - after

    def draw_intensities(axes: Any) -> None:
        axes.hist([before, after], bin_edges(before), histtype="step", log=True, label=["before", "after"])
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
        caption = "What was removed. Anatomy seen here is detail that was lost."
        spread_caption = "What was removed should be a little narrower than the noise."
        if result.noises[0].rician:
            caption += " Dark regions stand out because Rician noise had made them brighter."
            spread_caption += " Rician noise in dark regions moves it to the right."
        checks += [
            view_image(voxels.to_image(removed), caption),
            plot(draw_intensities, "Denoising narrows the peak of each tissue."),
            plot(draw_removed, spread_caption),
        ]
    page = Page(
        title=f"Denoising {original.name}",
        lead=lead,
        sections=[Section("Before and after", pictures), Section("Noise", checks)],
    )
    return with_alignment(page, result.voxels.sources)
