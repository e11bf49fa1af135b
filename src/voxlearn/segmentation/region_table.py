"""The table of a label image's regions, which supervoxels and anomalies share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.image import Image
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.results import Row
from voxlearn.segmentation.sizes import size_unit


def region_rows(labels: Image, voxels: Voxels) -> list[Row]:
    """For each label from 1: its size, its centroid in world mm, and each channel's mean and spread."""
    owners = voxels.pick(labels.data).astype(np.intp)
    sizes = np.bincount(owners)[1:]

    def means_of(values: NDArray[Any]) -> NDArray[np.float64]:
        return np.bincount(owners, values)[1:] / sizes

    unit, size = size_unit(labels)
    columns = {"label": np.arange(1, len(sizes) + 1), "voxels": sizes, unit: sizes * size}
    indices = np.broadcast_arrays(*np.indices(labels.shape, np.int32, sparse=True))
    centroids = labels.affine[:3, : labels.ndim] @ [means_of(voxels.pick(index)) for index in indices]
    columns |= dict(zip(("x_mm", "y_mm", "z_mm"), centroids + labels.affine[:3, 3:], strict=True))
    for number, values in enumerate(voxels.values, 1):
        means = means_of(values)
        variances = means_of(np.square(values - np.append(0, means)[owners]))
        suffix = f"_{number}" if len(voxels.channels) > 1 else ""
        columns |= {f"mean{suffix}": means, f"sd{suffix}": np.sqrt(variances)}
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
