"""The report of `info` and `convert`."""

from voxlearn.images.describe import Description
from voxlearn.report.page import Page, Section, Table
from voxlearn.report.viewer import view_image


def build(result: Description) -> Page:
    image = result.image
    caption = "The first channel." if image.multichannel and not image.provenance.colour else ""
    return Page(
        title=image.name,
        lead=f"{' x '.join(map(str, image.shape))} {'voxels' if image.ndim == 3 else 'pixels'}.",
        sections=[Section("Image", [view_image(image, caption)]), Section("Facts", [Table(result.rows())])],
        private_names=[image.name],
    )
