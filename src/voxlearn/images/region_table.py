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

CENTROID = ("x_mm", "y_mm", "z_mm")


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
    moments = class_moments(voxels.values, voxels.pick(labels.data), count)
    return object_columns(labels, count) | value_columns(moments)


def object_columns(labels: Image, count: int) -> Columns:
    """For each label from 1 to `count`: its size, and its centroid in world mm."""
    order = slice(None, None, 1 if labels.data.flags.c_contiguous else -1)  # of the axes in memory
    data = labels.data.transpose(list(range(labels.ndim))[order])
    # Sums are taken over the runs of equal labels along the last axis, which are far fewer than the voxels.
    begins = np.ones(data.shape, bool)
    np.not_equal(data[..., 1:], data[..., :-1], out=begins[..., 1:])
    starts = np.flatnonzero(begins)
    lengths = np.diff(starts, append=data.size)
    *rows, columns = np.unravel_index(starts, data.shape)
    owners = data[*rows, columns].astype(np.intp)
    counts = np.bincount(owners, lengths, count + 1)[1:].astype(np.intp)
    middles = [*rows, columns + (lengths - 1) / 2][order]
    sums = np.array([np.bincount(owners, lengths * middle, count + 1)[1:] for middle in middles])
    places = labels.affine[:3, : labels.ndim] @ (sums / np.where(counts, counts, np.nan))
    return size_columns(labels, counts) | dict(zip(CENTROID, places + labels.affine[:3, 3:], strict=True))


def detection_scores(true: int, marked: int, found: int, false: int) -> Row:
    """The columns that say how well objects were found, in one scan or in many."""
    recall = found / true if true else np.nan
    precision = (marked - false) / marked if marked else np.nan
    f1 = 0.0 if 0 in (recall, precision) else 2 * precision * recall / (precision + recall)
    counts = {"true": true, "marked": marked, "found": found, "missed": true - found, "false": false}
    return counts | {"precision": precision, "recall": recall, "f1": f1}


def size_and_place(columns: Collection[str]) -> set[str]:
    """The names that describe no values, if these are the columns of a table from `region_columns`."""
    always = {"voxels", *CENTROID}
    if always | {"label"} <= set(columns):
        return always | {"volume_ml", "area_mm2", "object"}
    return set()


def as_rows(columns: Mapping[str, NDArray[Any]]) -> list[Row]:
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
