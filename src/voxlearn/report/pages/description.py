"""The report of `info` and `convert`."""

from voxlearn.io.describe import Description
from voxlearn.report.alignment import with_alignment
from voxlearn.report.page import Page, Section, Table
from voxlearn.report.viewer import view_image


def build(result: Description) -> Page:
    image, grid = result.image, result.grid
    caption = "The first channel. " if image.multichannel and not image.provenance.colour else ""
    if image.shape != grid.shape:
        caption += f"Thinned to {' x '.join(map(str, image.shape))}."
    page = Page(
        title=image.name,
        lead=f"{' x '.join(map(str, grid.shape))} {'voxels' if image.ndim == 3 else 'pixels'}.",
        sections=[
            Section("Image", [view_image(image, caption.strip())]),
            Section("Facts", [Table(result.rows())]),
        ],
    )
    return with_alignment(page, [result.image])
