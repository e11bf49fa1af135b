"""The section that shows each aligned image over the scan that it was fitted to."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from voxlearn.images.image import Alignment, Image
from voxlearn.images.labels import mask_array
from voxlearn.report.page import Page, Section, Viewer
from voxlearn.report.viewer import view_labels

_CHECK = "Headers alone placed it, so check that its edges follow the anatomy."


def with_alignment(page: Page, images: Iterable[object]) -> Page:
    """`page`, followed by a view of each of a job's images that was aligned. Others are passed over."""
    views = []
    for image in images:
        if isinstance(image, Image) and (alignment := image.provenance.alignment):
            views.append(_view(image, alignment))
    if not views:
        return page
    sections = [*page.sections, Section("Alignment", views)]
    return replace(page, sections=sections)


def _view(aligned: Image, alignment: Alignment) -> Viewer:
    if alignment.labels:
        inside, what = mask_array(aligned), aligned.name
    else:
        values = aligned.channel(0).data
        finite = values[np.isfinite(values)]
        inside, what = values > (finite.mean() if finite.size else 0), f"the bright part of {aligned.name}"
    scan = alignment.scan
    placed = _CHECK
    if alignment.moved is not None:
        placed = f"It had moved by {alignment.moved:.1f} mm, and was registered rigidly."
    caption = f"The outline of {what}, resampled, over {scan.name}. {placed}"
    return view_labels(scan, scan.with_data(inside), {}, caption, outlines=True)
