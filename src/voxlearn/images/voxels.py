"""The step from images to a matrix of samples, and back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.images.grid import match_grid
from voxlearn.images.image import Image
from voxlearn.images.labels import mask_array
from voxlearn.images.padding import (
    corner_padding,
    find_padding,
    in_any_channel,
    note_padding,
    note_unmeasured,
    unmeasured_value,
    without_padding,
)
from voxlearn.runtime.checks import check_distinct, check_range
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import warn
from voxlearn.runtime.threads import blocks, map_threads

_SLAB_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class Voxels:
    """The voxels that a job works on: inside the mask, and finite in every channel.

    They are listed with the first axis running fastest, as in NIfTI, whatever the arrays' memory order.
    """

    images: list[Image]
    """The scan: images on one grid, each with one channel or several."""
    inside: NDArray[np.bool_]
    """In Fortran order, so that `inside.T` is C-contiguous."""
    mask: Image | None = None
    """The image that chose them, if one did."""

    @property
    def sources(self) -> list[Image]:
        """The scan's images, and any mask."""
        return self.images if self.mask is None else [*self.images, self.mask]

    @cached_property
    def channels(self) -> list[Image]:
        return [channel for image in self.images for channel in image.channels()]

    @property
    def channel_count(self) -> int:
        return sum(image.channel_count for image in self.images)

    @cached_property
    def grid(self) -> Image:
        """The first channel, on whose grid the outputs lie."""
        return self.images[0].channel(0)

    @cached_property
    def count(self) -> int:
        return self._slabs[-1][1].stop if self._slabs else 0

    @cached_property
    def values(self) -> NDArray[np.floating[Any]]:
        """Channels by voxels: float32 where that holds the values exactly, else float64."""
        dtype = np.result_type(np.float32, *(image.data.dtype for image in self.images))
        values = np.empty((self.channel_count, self.count), np.float32 if dtype == np.float32 else np.float64)
        rows = np.split(values, list(accumulate(image.channel_count for image in self.images[:-1])))

        def gather(slab: slice, span: slice) -> None:
            chosen = self.inside.T[slab]
            for image, own in zip(self.images, rows, strict=True):
                own[:, span] = _chosen_values(image, slab, chosen)

        self._map_slabs(gather)
        return values

    def count_distinct(self, enough: int) -> int:
        """How many different values, over all channels, these voxels take; counted only up to `enough`."""
        step = round((self.count / (16 * enough)) ** (1 / self.inside.ndim))
        if step > 1:  # a few voxels nearly always settle it
            lattice = (slice(step // 2, None, step),) * self.inside.ndim
            rows = [image.data[lattice][self.inside[lattice]] for image in self.images]
            if _count_distinct(np.column_stack(rows).T, enough) == enough:
                return enough
        return _count_distinct(self.values, enough)

    def require_distinct(self, classes: int) -> None:
        """Refuse voxels that take too few different values to make this many classes."""
        check_distinct(self.count_distinct(classes), classes, self.channel_count)

    def pick(self, volume: NDArray[Any]) -> NDArray[Any]:
        """These voxels' values in an array on the same grid."""
        values = np.empty(self.count, volume.dtype)
        self._map_slabs(lambda slab, span: np.copyto(values[span], volume.T[slab][self.inside.T[slab]]))
        return values

    def to_image(self, values: NDArray[Any]) -> Image:
        """Put one value per voxel, or channels by voxels, back on the grid, with 0 around them."""
        volume = np.zeros((*values.shape[:-1], *self.inside.T.shape), values.dtype)

        def scatter(slab: slice, span: slice) -> None:
            for channel in np.ndindex(values.shape[:-1]):
                volume[channel][slab][self.inside.T[slab]] = values[channel][span]

        self._map_slabs(scatter)
        return self.grid.with_data(volume.T)

    def with_values(self, values: NDArray[Any]) -> "Voxels":
        """The same voxels with other values, channels by voxels."""
        pairs = zip(self.channels, values, strict=True)
        images = [old.with_data(self.to_image(row).data, old.provenance) for old, row in pairs]
        return Voxels(images, self.inside, self.mask)

    def _map_slabs(self, work: Callable[[slice, slice], None]) -> None:
        map_threads(lambda bounds: work(*bounds), self._slabs)

    @cached_property
    def _slabs(self) -> list[tuple[slice, slice]]:
        """The ranges of the last axis that hold voxels, each with its voxels' range in the list."""
        planes = self.inside.T
        thickness = max(1, _SLAB_VALUES // (planes[0].size * self.images[0].channel_count))
        slabs = [slice(*bounds) for bounds in blocks(len(planes), thickness)]
        counts = [int(np.count_nonzero(planes[slab])) for slab in slabs]
        spans = (slice(*ends) for ends in pairwise(accumulate(counts, initial=0)))
        return [(slab, span) for slab, span in zip(slabs, spans, strict=True) if span.stop > span.start]


def select_voxels(
    scan: ArrayLike | Sequence[Image],
    mask: ArrayLike | None = None,
    *,
    keep_padding: bool = False,
    distinct: int = 2,
    corners: bool = False,
) -> Voxels:
    """Choose the voxels of an image or array, or of a list of them that are channels of one scan.

    Without a mask, padding is left out, unless `keep_padding` is set, `mask` is "none", or fewer than
    `distinct` different values would remain. With `corners`, so is the `corner_padding`, which saved
    models do not know. For files, use `Reading.voxels`.
    """
    first, *others = map(_as_image, scan if isinstance(scan, list | tuple) else [scan])
    images = [first, *(match_grid(other, first) for other in others)]
    if mask is not None and not (isinstance(mask, str) and mask == "none"):
        region = match_grid(_as_image(mask), first)
        inside = mask_array(region)
        return _usable(images, inside if keep_padding else _measured(images, inside, stated=False), region)
    padding = None
    if mask is None and not keep_padding:
        padding = find_padding(images) or (corner_padding(images) if corners else None)
    if padding:
        inside = without_padding(images, padding)
        if Voxels(images, only_finite(images, inside)).count_distinct(distinct) == distinct:
            note_padding(inside.size - int(np.count_nonzero(inside)), padding)
            return _usable(images, _measured(images, inside, stated=True))
    inside = np.ones(images[0].shape, bool, order="F")
    if mask is None and not keep_padding:
        inside = _measured(images, inside, stated=True)
    return _usable(images, inside)


def _measured(images: list[Image], inside: NDArray[np.bool_], *, stated: bool) -> NDArray[np.bool_]:
    """`inside`, less what the scanner did not measure in some channel; unless that is all of it."""
    for image in images:
        if (value := unmeasured_value(image, stated=stated)) is None:
            continue
        measured = inside & (image.data != value)
        if (lost := np.count_nonzero(inside) - np.count_nonzero(measured)) and measured.any():
            note_unmeasured(image, int(lost), value)
            inside = measured
    return inside


def only_finite(images: list[Image], inside: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """`inside`, in Fortran order, less the voxels that are NaN or infinite in any channel."""
    for image in images:
        if image.data.dtype.kind == "f" and not (finite := np.isfinite(image.data)).all():
            inside = inside & ~in_any_channel(~finite, image.ndim)
    return np.asfortranarray(inside)


def check_counts(scan: str, mask: str | None, chosen: int, usable: int) -> None:
    """Refuse a choice that leaves no voxels, and warn of those that are not finite."""
    if not chosen:
        raise InputError(f"The mask ({mask}) is empty: all its voxels are 0.")
    if not usable:
        raise InputError(f"Every voxel of {scan} that was to be used is NaN or infinite.")
    if lost := chosen - usable:
        voxels = "1 voxel is" if lost == 1 else f"{lost:,} voxels are"
        warn(f"{voxels} NaN or infinite, and left out as label 0.")


def _as_image(source: Any) -> Image:
    return source if isinstance(source, Image) else Image(source)


def _usable(images: list[Image], inside: NDArray[np.bool_], mask: Image | None = None) -> Voxels:
    """The finite voxels among those `inside`, which must be neither too large nor too small to square."""
    voxels = Voxels(images, only_finite(images, inside), mask)
    check_counts(
        images[0].name, None if mask is None else mask.name, int(np.count_nonzero(inside)), voxels.count
    )
    if any(image.data.dtype.kind == "f" and image.data.itemsize > 4 for image in images):
        for largest in np.maximum(voxels.values.max(axis=1), -voxels.values.min(axis=1)).tolist():
            check_range(largest)
    return voxels


def _chosen_values(image: Image, slab: slice, chosen: NDArray[np.bool_]) -> NDArray[Any]:
    """The values of some voxels in a slab, channels first."""
    if not image.multichannel:
        return image.data.T[slab][chosen]
    block = image.data.T[:, slab]
    if len(block) > 4 and image.data.flags.c_contiguous:  # a voxel's channels are copied in one piece
        return block[:, chosen]
    block = block.reshape(len(block), -1)
    return block if chosen.all() else block.compress(chosen.ravel(), axis=1)


def _count_distinct(values: NDArray[Any], enough: int) -> int:
    """The number of different columns, up to `enough`."""
    for found in range(enough):
        if not values.size:
            return found
        values = values[:, (values != values[:, :1]).any(axis=0)]
    return enough
