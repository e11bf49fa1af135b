"""Cutting an image into small regions that follow its edges."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.slic import slic
from voxlearn.algorithms.volumes.class_moments import ClassMoments, class_moments
from voxlearn.images.frame import Frame
from voxlearn.images.image import Image
from voxlearn.images.labels import label_dtype
from voxlearn.images.region_table import as_rows, region_columns
from voxlearn.images.voxels import Voxels
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.runtime.checks import check_amount, check_count
from voxlearn.runtime.messages import note
from voxlearn.runtime.results import Result, Row, job

COMPACTNESS = 0.15
_USUAL_COUNT = 2000
_SMALLEST_USUAL_SIZE = 64  # voxels


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Supervoxels(Result):
    """Small connected regions of a scan.

    Attributes
    ----------
    labels
        An image of 1 to `count`, with 0 outside the mask.
    count
        How many supervoxels were made.
    mean
        The image with each voxel set to its supervoxel's mean, and 0 outside.
    table
        Each supervoxel's size, centroid, and mean and standard deviation in each channel.
    """

    kind = "supervoxels"

    labels: Image
    count: int
    voxels: Voxels

    @cached_property
    def owners(self) -> NDArray[np.int32]:
        """The supervoxel of each of `voxels`, from 0."""
        return self.voxels.pick(self.labels.data).astype(np.int32) - 1

    @cached_property
    def moments(self) -> ClassMoments:
        return class_moments(self.voxels.values, self.voxels.pick(self.labels.data), self.count)

    @cached_property
    def mean(self) -> Image:
        values = self.moments.means.T.astype(self.voxels.values.dtype)[:, self.owners]
        return self.voxels.to_image(values if len(values) > 1 else values[0])

    def rows(self) -> list[Row]:
        numbers = np.arange(1, self.count + 1)
        return as_rows({"label": numbers, **region_columns(self.labels, self.count, self.voxels)})

    def tables(self) -> list[list[Row]]:
        return [[self.summary()]]

    def summary(self) -> dict[str, Any]:
        sizes, means = self.moments.counts, self.moments.means - self.moments.means[0]
        between = sizes @ np.square(means - sizes @ means / sizes.sum())
        total = between + sizes @ np.square(self.moments.deviations)
        return {
            "count": self.count,
            "voxels": self.voxels.count,
            "smallest": int(sizes.min()),
            "median": int(np.median(sizes)),
            "largest": int(sizes.max()),
            "variance_kept": float(np.mean(between[total > 0] / total[total > 0])) if total.any() else None,
        }


@job
def supervoxels(
    scan: ScanLike,
    count: int | None = None,
    mask: ImageLike | None = None,
    *,
    compactness: float = COMPACTNESS,
    reading: Reading = Reading(),
) -> Supervoxels:
    """Divide a scan into supervoxels by SLIC: small connected regions of similar size that follow edges.

    Parameters
    ----------
    scan
        An image, or several that are channels of one scan.
    count
        How many to make. By default 2,000, or one for every 64 voxels of a small image.
    mask
        Use only the voxels inside this mask. By default the image's padding is left out; "none" includes it.
    compactness
        Higher values give rounder regions, and lower ones follow fainter edges. A difference of this share of
        the intensity range counts as much as a distance of one supervoxel's width.
    reading
        How images are read.

    Returns
    -------
    Supervoxels
        Their labels, means and table.

    References
    ----------
    Achanta et al., SLIC superpixels compared to state-of-the-art superpixel methods, IEEE TPAMI 34(11), 2012.

    Examples
    --------
    >>> square = np.pad(np.ones((20, 20)), 10)
    >>> supervoxels(square, count=16).count
    16
    """
    return find_supervoxels(reading.voxels(scan, mask), count, compactness)


def find_supervoxels(voxels: Voxels, count: int | None, compactness: float = COMPACTNESS) -> Supervoxels:
    """`supervoxels` of voxels that are already chosen."""
    if count is None:
        count = min(_USUAL_COUNT, max(1, voxels.count // _SMALLEST_USUAL_SIZE))
    check_count("The count of supervoxels", count, 1, voxels.count)
    check_amount("compactness", compactness, 0.001, 10**6)
    frame = Frame(voxels)
    channels, inside = frame.cropped()
    frame.require_memory("Finding supervoxels in", inside.size * (20 + 8 * len(channels)))
    labels = slic(channels, inside, frame.spacing, int(count), compactness)
    found = int(labels.max())
    if found > count:
        note(f"Small separate parts of the mask are supervoxels of their own, which makes {found:,} in all.")
    return Supervoxels(
        labels=frame.to_image(labels.astype(label_dtype(found))),
        count=found,
        voxels=voxels,
        settings={"count": count, "compactness": compactness},
    )
