"""Named regions, as RTSTRUCT, DICOM SEG and Slicer hold them, turned into one label image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.image import Image, Provenance
from voxlearn.images.labels import label_dtype
from voxlearn.io.request import ChoiceError, Request, region_options


@dataclass(frozen=True)
class NamedRegion:
    """A region whose voxels are worked out only if it is wanted."""

    label: int
    name: str
    voxels: Callable[[], NDArray[np.bool_]]


def merge_regions(regions: Sequence[NamedRegion], grid: Image, request: Request) -> Image:
    """The requested region as label 1; or, if none is named, all of them under their own numbers."""
    path = grid.provenance.path or Path(grid.name)
    names = {region.label: region.name for region in regions}
    if request.roi is not None:
        label = request.pick_region(path, names)
        chosen = next(region for region in regions if region.label == label)
        return grid.with_data(
            chosen.voxels().view(np.uint8), Provenance(path, label_names={1: chosen.name}, cropped=True)
        )
    labels = np.zeros(grid.shape, label_dtype(max(names)), order="F")
    for region in regions:
        inside = region.voxels()
        if taken := labels[inside].max(initial=0):
            raise ChoiceError.of(
                f"In {path.name}, {names[taken]} and {region.name} overlap, so they cannot share one label "
                f"image. Choose one region with `roi=`: {', '.join(names.values())}.",
                "roi",
                region_options(names),
            )
        labels[inside] = region.label
    return grid.with_data(labels, Provenance(path, label_names=names, cropped=True))
