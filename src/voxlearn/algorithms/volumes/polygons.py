"""Filling the contours of one plane, by DICOM's rules (PS3.3, C.8.8.6.3): a contour's path is inside.

Each edge flips the pixels beyond it on the lines that it crosses. The cost is the crossings plus the pixels.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box

Points = NDArray[np.float64]

_ROUNDING = 0.02  # in pixels: files keep positions as short decimals
_ON_PATH = 1e-6


def fill_polygons(
    polygons: Sequence[Points], shape: Sequence[int], *, xor: bool = False
) -> NDArray[np.bool_]:
    """The pixels whose centres lie inside or on a path. A polygon is its corners, as rows of two indices.

    A polygon wholly inside another is a hole, and one inside a hole an island. Polygons that only overlap
    are united, unless `xor` is set.
    """
    inside, paths = np.zeros((2, *shape), bool)
    depths = np.zeros(shape, np.int16)
    distinct = {}  # a repeated polygon would erase itself
    for corners in polygons:
        box, covered, path = _pixels(corners, shape)
        paths[box][tuple(path.T)] = True
        if covered.any():
            distinct[str(box), np.packbits(covered).tobytes()] = box, covered
    for box, covered in sorted(distinct.values(), key=lambda pair: -np.count_nonzero(pair[1])):
        enclosing = depths[box] if xor else depths[box][covered].min()
        np.copyto(inside[box], enclosing % 2 == 0, where=covered)
        depths[box] += covered
    return inside | paths


def _pixels(corners: Points, shape: Sequence[int]) -> tuple[Box, NDArray[np.bool_], NDArray[np.intp]]:
    """One polygon's box and, within that, the pixels that it covers and the indices of those on its path."""
    traced = np.rint(2 * corners) / 2  # a polygon made from a mask runs through centres, or midway
    corners = traced if np.abs(corners - traced).max() < _ROUNDING else corners.round(4)
    low = np.floor(corners.min(axis=0)).clip(0, shape).astype(np.intp)
    size = (np.floor(corners.max(axis=0)) + 1).clip(0, shape).astype(np.intp) - low
    corners = corners - low

    by_row = _crossings(corners, size[0])
    flips = np.zeros((size[0], size[1] + 1), bool)
    np.logical_xor.at(flips, tuple(np.ceil(by_row).clip(0, size).astype(np.intp).T), True)
    covered = np.logical_xor.accumulate(flips[:, :-1], axis=1)

    by_column = _crossings(corners[:, ::-1], size[1])[:, ::-1]
    points = np.concatenate([corners, by_row, by_column])
    centres = np.rint(points)
    on_path = (np.abs(points - centres) < _ON_PATH) & (centres >= 0) & (centres < size)
    path = centres[on_path.all(axis=1)].astype(np.intp)
    covered[tuple(path.T)] = True
    return tuple(map(slice, low.tolist(), (low + size).tolist())), covered, path


def _crossings(corners: Points, rows: int) -> Points:
    """The points at which the edges cross whole rows. An edge holds its lower end, and not its upper."""
    ends = np.roll(corners, -1, axis=0)
    first, last = np.ceil(np.sort([corners[:, 0], ends[:, 0]], axis=0)).clip(0, rows).astype(np.intp)
    counts = last - first
    edges = np.repeat(np.arange(len(corners)), counts)
    lines = np.arange(len(edges)) - np.repeat(np.cumsum(counts) - counts - first, counts)
    start, run = corners[edges], (ends - corners)[edges]
    return np.column_stack([lines, start[:, 1] + (lines - start[:, 0]) * run[:, 1] / run[:, 0]])
