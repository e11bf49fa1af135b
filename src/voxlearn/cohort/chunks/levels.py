"""The short way for one channel of 8 or 16 bits: count each grey level once, and label by a table.

The counts say all that the voxels would, so the fit is the same and takes no further pass.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.supervised.codes import all_values, count_values, translate
from voxlearn.algorithms.volumes.class_moments import ClassMoments
from voxlearn.cohort.chunks.census import Census
from voxlearn.cohort.chunks.scan import Passes, StoredScan
from voxlearn.cohort.chunks.writing import Painted
from voxlearn.images.stored import Box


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
    """The moments of the classes, from 0, that the census's levels were `found` in."""
    values, weights = census.distinct[:, 0], np.asarray(census.weights)
    counts = np.bincount(found, weights, classes)
    sizes = np.where(counts > 0, counts, np.nan)
    means = np.bincount(found, weights * values, classes) / sizes
    variances = np.bincount(found, weights * (values - means[found]) ** 2, classes) / sizes
    return ClassMoments(counts.astype(np.int64), means[:, None], np.sqrt(variances)[:, None])


@dataclass(frozen=True, eq=False)
class LevelPainter:
    scan: StoredScan
    table: NDArray[np.uint8]

    @classmethod
    def of(cls, scan: StoredScan, census: Census, labels: NDArray[np.integer]) -> "LevelPainter":
        """`labels` are those of the census's levels. Any other, such as the padding's, gets 0."""
        dtype = scan.grid.data.dtype
        table = np.zeros(256**dtype.itemsize, np.uint8)
        table[census.distinct[:, 0].astype(dtype).view(f"u{dtype.itemsize}")] = labels
        return cls(scan, table)

    def __call__(self, box: Box) -> Painted:
        data, inside = self.scan.channels(box)[0].data, self.scan.masked(box)
        labels = self.scan.turn(translate(self.scan.turn(data).T, self.table).T)
        return Painted(data, {"labels": labels if inside is None else labels * inside})


def _count(scan: StoredScan, box: Box) -> NDArray[np.int64]:
    data, inside = scan.turn(scan.channels(box)[0].data).T, scan.masked(box)
    return count_values(data if inside is None else data[scan.turn(inside).T])
