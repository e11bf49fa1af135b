"""The report of `warp`."""

from voxlearn.registration.warp import Warped, WarpedPoints
from voxlearn.report.page import Page, Section, Table
from voxlearn.report.thumbnail import chequerboard
from voxlearn.report.viewer import view_image, view_labels


def build(result: Warped | WarpedPoints) -> Page:
    if isinstance(result, WarpedPoints):
        lead = f"{len(result.points):,} points, in {result.settings['coordinates'].upper()} coordinates."
        return Page("Warped points", lead, [Section("Points", [Table(result.rows())])])
    image, like, interpolation = result.image, result.like, result.settings["interpolation"]
    if interpolation == "nearest" and not image.multichannel:
        view = view_labels(like, image, image.provenance.label_names, f"The moved labels over {like.name}.")
    else:
        view = view_image(chequerboard(like, image), f"The moved image and {like.name}, as a chequerboard.")
    lead = f"On the grid of {like.name}, by {interpolation} interpolation."
    return Page("Warped image", lead, [Section("Result", [view])])
