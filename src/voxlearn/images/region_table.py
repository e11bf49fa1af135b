"""The columns that the tables of classes, supervoxels, findings and scores share."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.class_moments import ClassMoments, class_moments
from voxlearn.images.image import Image
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.results import Row

Columns = dict[str, NDArray[Any]]


def size_unit(grid: Image) -> tuple[str, float]:
    """The name of the column of sizes, and one voxel's size in its unit."""
    if grid.ndim == 3:
        return "volume_ml", grid.voxel_size / 1000
    return ("area_mm2", grid.voxel_size)


def size_columns(grid: Image, counts: NDArray[Any]) -> Columns:
    unit, size = size_unit(grid)
    return {"voxels": counts, unit: counts * size}


def value_columns(moments: ClassMoments) -> Columns:
    """`mean` and `sd`, numbered if there are several channels."""
    columns: Columns = {}
    channels = moments.means.shape[1]
    for channel in range(channels):
        suffix = f"_{channel + 1}" if channels > 1 else ""
        columns |= {f"mean{suffix}": moments.means[:, channel], f"sd{suffix}": moments.deviations[:, channel]}
    return columns


def region_columns(labels: Image, count: int, voxels: Voxels) -> Columns:
    """For each label from 1 to `count`: its size, its centroid in world mm, and its values."""
    owners = voxels.pick(labels.data)
    moments = class_moments(voxels.values, owners, count)
    indices = np.broadcast_arrays(*np.indices(labels.shape, np.float32, sparse=True))
    centroids = class_moments(np.array([voxels.pick(index) for index in indices]), owners, count).means
    x, y, z = labels.affine[:3, : labels.ndim] @ centroids.T + labels.affine[:3, 3:]
    return size_columns(labels, moments.counts) | {"x_mm": x, "y_mm": y, "z_mm": z} | value_columns(moments)


def size_and_place(columns: Collection[str]) -> set[str]:
    """The names that describe no values, if these are the columns of a table from `region_columns`."""
    always = {"voxels", "x_mm", "y_mm", "z_mm"}
    if always | {"label"} <= set(columns):
        return always | {"volume_ml", "area_mm2"}
    return set()


def as_rows(columns: Mapping[str, NDArray[Any]]) -> list[Row]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
