"""The short way for one channel of 8 or 16 bits: count each grey level once, and label by a table.

The counts say all that the voxels would, so the fit is the same and takes no further pass.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.ranks.counting import all_values, count_values, translate
from voxlearn.algorithms.volumes.boxes import Box
from voxlearn.algorithms.volumes.class_moments import ClassMoments
from voxlearn.batch.chunks.scan import Passes, StoredScan
from voxlearn.batch.chunks.selection import Census
from voxlearn.batch.chunks.writer import Painted


def has_levels(scan: StoredScan) -> bool:
    dtype = scan.grid.data.dtype
    return len(scan.outlines) == 1 and dtype.kind in "iu" and dtype.itemsize <= 2


def count_levels(scan: StoredScan, passes: Passes, enough: int) -> Census:
    values, counts = all_values(scan.grid.data.dtype), passes.total(_count, scan, doing="Counting")
    if scan.padding:
        counts[values == scan.padding[0]] = 0
    used = np.flatnonzero(counts)
    used = used[np.argsort(values[used])]
    total = int(counts.sum())
    return Census(total, total, values[used, None].astype(np.float64), weights=counts[used])


def level_moments(census: Census, found: NDArray[np.integer], classes: int) -> ClassMoments:
    """The classes' moments, given the class (from 0) that each of the census's levels was `found` in."""
    values, weights = census.distinct[:, 0], np.asarray(census.weights)
    counts = np.bincount(found, weights, classes)
    sizes = np.where(counts > 0, counts, np.nan)
    means = np.bincount(found, weights * values, classes) / sizes
    variances = np.bincount(found, weights * (values - means[found]) ** 2, classes) / sizes
    return ClassMoments(counts.astype(np.int64), means[:, None], np.sqrt(variances)[:, None])


def level_painter(scan: StoredScan, census: Census, labels: NDArray[np.integer]) -> Callable[[Box], Painted]:
    """`labels` are those of the census's levels. Any other level, such as the padding's, gets 0."""
    dtype = scan.grid.data.dtype
    table = np.zeros(256**dtype.itemsize, np.uint8)
    table[census.distinct[:, 0].astype(dtype).view(f"u{dtype.itemsize}")] = labels
    return partial(_paint, scan, table)


def _paint(scan: StoredScan, table: NDArray[np.uint8], box: Box) -> Painted:
    data, inside = scan.read(box)[0].data, scan.masked(box)
    labels = scan.turn(translate(scan.turn(data).T, table).T)
    return Painted(data, {"labels": labels if inside is None else labels * inside})


def _count(scan: StoredScan, box: Box) -> NDArray[np.int64]:
    data, inside = scan.turn(scan.read(box)[0].data).T, scan.masked(box)
    return count_values(data if inside is None else data[scan.turn(inside).T])
