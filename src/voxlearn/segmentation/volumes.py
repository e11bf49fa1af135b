"""A job's voxels as algorithms on whole volumes take them: three axes, the last running fastest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.regions import region_moments, region_sums
from voxlearn.images.image import Image
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.results import Row
from voxlearn.segmentation.sizes import size_unit


@dataclass(frozen=True, eq=False)
class Volumes:
    """Views of the channels and the mask, with their axes reversed. A 2-D image is one slice thick."""

    voxels: Voxels

    @property
    def channels(self) -> list[NDArray[Any]]:
        return [self.lift(channel.data) for channel in self.voxels.channels]

    @property
    def inside(self) -> NDArray[np.bool_]:
        return self.lift(self.voxels.inside)

    @property
    def spacing(self) -> tuple[float, ...]:
        spacing = self.voxels.grid.spacing[::-1]
        return spacing if len(spacing) == 3 else (min(spacing), *spacing)

    def lift(self, data: NDArray[Any]) -> NDArray[Any]:
        """An array on the grid, in this layout."""
        return data.T if data.ndim == 3 else data.T[None]

    def to_image(self, volume: NDArray[Any]) -> Image:
        """An array in this layout, with any channels first, as an image on the grid."""
        return self.voxels.grid.with_data((volume if self.voxels.grid.ndim == 3 else volume[..., 0, :, :]).T)


def region_means(labels: NDArray[np.int32], values: NDArray[Any]) -> NDArray[np.float64]:
    """The means of `values`, channels by voxels, under each label from 1: channels by labels."""
    sizes = np.bincount(labels)[1:]
    return np.array([region_sums(labels, len(sizes), row) for row in values]) / sizes


def region_rows(labels: Image, voxels: Voxels) -> list[Row]:
    """For each label from 1: its size, its centroid in world mm, and each channel's mean and spread."""
    volume = np.ascontiguousarray(Volumes(voxels).lift(labels.data), np.int32)
    if not (count := int(volume.max())):
        return []
    moments = region_moments(volume, count)
    unit, size = size_unit(labels)
    columns = {"label": np.arange(1, count + 1), "voxels": moments.sizes, unit: moments.sizes * size}
    centroids = labels.affine[:3, 2::-1] @ moments.centroids.T + labels.affine[:3, 3:]
    columns |= dict(zip(("x_mm", "y_mm", "z_mm"), centroids, strict=True))

    owners = volume[volume > 0]
    for number, channel in enumerate(Volumes(voxels).channels, 1):
        values = channel[volume > 0].astype(np.float64)
        means = region_sums(owners, count, values) / moments.sizes
        variances = region_sums(owners, count, np.square(values - means[owners - 1])) / moments.sizes
        suffix = f"_{number}" if len(voxels.channels) > 1 else ""
        columns |= {f"mean{suffix}": means, f"sd{suffix}": np.sqrt(variances)}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
