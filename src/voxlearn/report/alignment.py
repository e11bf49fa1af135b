"""The section that shows what `--align` resampled, over the image that it was fitted to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voxlearn.images.labels import mask_array
from voxlearn.images.overlays import Overlay
from voxlearn.report.page import Page, Section, Viewer
from voxlearn.report.viewer import view_labels

_CHECK = "Headers alone placed it, so check that its edges follow the anatomy."


def with_alignment(page: Page, overlays: Sequence[Overlay]) -> Page:
    """`page`, followed by a view of each overlay."""
    if not overlays:
        return page
    names = [image.name for overlay in overlays for image in (overlay.scan, overlay.aligned)]
    section = Section("Alignment", [_view(overlay) for overlay in overlays])
    return replace(page, sections=[*page.sections, section], private_names=[*page.private_names, *names])


def _view(overlay: Overlay) -> Viewer:
    scan, aligned = overlay.scan, overlay.aligned
    if overlay.labels:
        inside, what = mask_array(aligned), aligned.name
    else:
        values = aligned.channel(0).data
        finite = values[np.isfinite(values)]
        inside, what = values > (finite.mean() if finite.size else 0), f"the bright part of {aligned.name}"
    caption = f"The outline of {what}, resampled, over {scan.name}. {_CHECK}"
    return view_labels(scan, scan.with_data(inside), {}, caption, outlines=True)
