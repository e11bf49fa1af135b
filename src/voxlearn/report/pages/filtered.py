"""The report of `filter`."""

from voxlearn.processing.filtering import Filtered
from voxlearn.report.page import Page, Section, Table
from voxlearn.report.viewer import view_image

_MOST_SHOWN = 8


def build(result: Filtered) -> Page:
    shown = list(zip(result.image.channels(), result.names, strict=True))[:_MOST_SHOWN]
    pictures = [view_image(result.original, "The image."), *(view_image(*response) for response in shown)]
    return Page(
        title=f"Filtering {result.original.name}",
        lead=f"The response to {result.settings['filter']}.",
        sections=[Section("Image and response", pictures), Section("Values", [Table(result.rows())])],
    )
