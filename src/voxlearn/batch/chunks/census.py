"""Choosing a stored scan's voxels by the rules of `select_voxels`, and counting them."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.ranks.counting import all_values, count_values
from voxlearn.algorithms.sampling.samples import Block, Samples
from voxlearn.algorithms.volumes.boxes import Box, bounding_box, whole_box, within
from voxlearn.batch.chunks.stored_scan import Passes, StoredScan
from voxlearn.images.image import Image
from voxlearn.images.labels import MaskLevels, mask_levels
from voxlearn.images.padding import (
    FaceCounts,
    faces_of,
    note_padding,
    note_unmeasured,
    padding_values,
    tally_channels,
    unmeasured_value,
)
from voxlearn.images.voxels import Voxels, check_counts, only_finite
from voxlearn.io.stored import StoredImage
from voxlearn.runtime.checks import check_range


@dataclass(frozen=True, eq=False)
class Census:
    """What one pass learns of the chosen voxels."""

    chosen: int
    """The voxels inside the mask or the padding."""
    usable: int
    """Those that are finite."""
    distinct: NDArray[np.float64]
    """Some distinct values, as rows of channels: as many as were asked for, or all that there are."""
    occupied: tuple[tuple[Box, int], ...] = ()
    """For each box that has usable voxels: the smallest box round them, and their count."""
    weights: NDArray[np.int64] | None = None
    """If `distinct` lists all values, the voxels of each."""


def has_levels(scan: StoredScan) -> bool:
    """One channel of 8 or 16 bits. Fitting to its levels' counts, and labelling by table, halves the time."""
    dtype = scan.grid.data.dtype
    return len(scan.outlines) == 1 and dtype.kind in "iu" and dtype.itemsize <= 2


def count_levels(scan: StoredScan, passes: Passes, enough: int) -> Census:
    values, counts = all_values(scan.grid.data.dtype), passes.total(_count_levels, scan, doing="Counting")
    if scan.padding:
        counts[values == scan.padding[0]] = 0
    for _, value in scan.unmeasured:
        counts[values == value] = 0
    used = np.flatnonzero(counts)
    used = used[np.argsort(values[used])]
    total = int(counts.sum())
    return Census(total, total, values[used, None].astype(np.float64), weights=counts[used])


def take_census(scan: StoredScan, passes: Passes, enough: int) -> Census:
    chosen, distinct = 0, np.empty((0, len(scan.outlines)))
    occupied: list[tuple[Box, int]] = []
    for part in passes.each(_census, scan, enough, doing="Counting"):
        chosen += part.chosen
        distinct = np.unique(np.vstack([distinct, part.distinct]), axis=0)[:enough]
        occupied += part.occupied
    return Census(chosen, sum(count for _, count in occupied), distinct, tuple(occupied))


def select(
    scan: StoredScan, passes: Passes, *, keep_padding: bool = False, distinct: int = 2, by_level: bool = False
) -> tuple[StoredScan, Census]:
    """The scan with its padding found, unless it has a mask or fewer than `distinct` values would remain."""
    census, count = None, count_levels if by_level else take_census
    keep_padding |= scan.keep_padding
    if scan.mask is not None:
        scan = replace(scan, mask_levels=max(passes.each(_mask_levels, scan.mask, doing="Reading the mask")))
    faces = cache(partial(_count_faces, scan, passes))
    if scan.mask is None and not keep_padding and (padding := padding_values(faces(), passes.shape)):
        unpadded = replace(scan, padding=padding)
        if len((inner := count(unpadded, passes, distinct)).distinct) >= distinct:
            scan, census = unpadded, inner
            note_padding(math.prod(passes.shape) - inner.chosen, padding)
    census = census or count(scan, passes, distinct)
    if not keep_padding:
        for index, image, value in _unmeasured_values(scan, faces):
            measured = replace(scan, unmeasured=(*scan.unmeasured, (index, value)))
            if 0 < (fewer := count(measured, passes, distinct)).chosen < census.chosen:
                note_unmeasured(image, census.chosen - fewer.chosen, value)
                scan, census = measured, fewer
    check_counts(scan.grid.name, scan.mask.outline.name if scan.mask else None, census.chosen, census.usable)
    return scan, census


class ChunkedSamples(Samples):
    """The values of a stored scan's voxels. Each statistic of them takes one pass over its files."""

    def __init__(self, scan: StoredScan, passes: Passes, census: Census) -> None:
        self._scan, self._passes, self._census = scan, passes, census
        self.channels, self.count = len(scan.outlines), census.usable

    def sum_blocks(self, statistic: Callable[..., Any], *arguments: Any) -> Any:
        return self._passes.total(_sum_blocks, self._scan, statistic, arguments, doing="Fitting")

    def distinct(self, enough: int) -> NDArray[np.float64]:
        known = self._census.distinct
        return known[:enough] if len(known) >= enough else super().distinct(enough)


def _sum_blocks(
    scan: StoredScan, statistic: Callable[[Block], Any], arguments: tuple[Any, ...], box: Box
) -> Any:
    voxels = scan.voxels(box, turned=True)
    part = int(np.ravel_multi_index([span.start for span in box], scan.grid.shape))
    return Samples(voxels.values, part=part).sum_blocks(statistic, *arguments) if voxels.count else None


def _census(scan: StoredScan, enough: int, box: Box) -> Census:
    chosen = scan.chosen(box, turned=True)
    voxels = Voxels(chosen.images, only_finite(chosen.images, chosen.inside))
    if not voxels.count:
        return Census(chosen.count, 0, np.empty((0, voxels.channel_count)))
    check_range(max(abs(float(voxels.values.min())), float(voxels.values.max())), may_be_tiny=True)
    bounds = within(bounding_box(np.atleast_3d(scan.turn(voxels.inside)))[: len(box)], box)
    distinct = Samples(voxels.values).distinct(enough)
    return Census(chosen.count, voxels.count, distinct, ((bounds, voxels.count),))


def _count_levels(scan: StoredScan, box: Box) -> NDArray[np.int64]:
    data, inside = scan.turn(scan.read(box)[0].data).T, scan.masked(box)
    return count_values(data if inside is None else data[scan.turn(inside).T])


def _mask_levels(mask: StoredImage, box: Box) -> MaskLevels:
    return mask_levels(mask.read(box))


def _unmeasured_values(
    scan: StoredScan, faces: Callable[[], list[FaceCounts]]
) -> Iterator[tuple[int, Image, float]]:
    """Each image that has an `unmeasured_value`, with its index and that value."""
    channel = 0
    for index, corner in enumerate(scan.read(whole_box([1] * scan.grid.ndim))):
        value = unmeasured_value(corner, stated=scan.mask is None, faces=lambda: faces()[channel])  # noqa: B023
        if value is not None and scan.padding != (value,):
            yield index, corner, value
        channel += corner.channel_count


def _count_faces(scan: StoredScan, passes: Passes) -> list[FaceCounts]:
    totals: list[FaceCounts] = [Counter() for _ in scan.outlines]
    border = [box for box in passes.boxes if faces_of(box, passes.shape)]
    for tallies in passes.each(_tally_faces, scan, doing="Looking for padding", items=border):
        for total, tally in zip(totals, tallies, strict=True):
            total.update(tally)
    return totals


def _tally_faces(scan: StoredScan, box: Box) -> list[FaceCounts]:
    shape = scan.grid.shape
    if len(faces := faces_of(box, shape)) == 1:  # the rest of the box need not be read
        ((axis, index),) = faces
        box = (*box[:axis], slice(index, index + 1), *box[axis + 1 :])
    return [tally for image in scan.read(box) for tally in tally_channels(image.data, box, shape)]
