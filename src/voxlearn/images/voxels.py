"""The step from images to a matrix of samples, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.files import ImageLike
from voxlearn.images.image import Image
from voxlearn.images.labels import mask_array
from voxlearn.images.padding import note_padding, padding_values, tally_faces, without_padding
from voxlearn.images.reading import Reading, ScanLike
from voxlearn.runtime.errors import InputError, check_range
from voxlearn.runtime.remarks import warn
from voxlearn.runtime.threads import blocks, map_threads


@dataclass(frozen=True, eq=False)
class Voxels:
    """The voxels that a job works on: inside the mask, and finite in every channel.

    They are listed with the first axis running fastest, as in NIfTI, whatever the arrays' memory order.
    """

    channels: list[Image]
    inside: NDArray[np.bool_]
    """In Fortran order, so that `inside.T` is C-contiguous."""

    @property
    def grid(self) -> Image:
        """The image on whose grid the outputs lie."""
        return self.channels[0]

    @cached_property
    def count(self) -> int:
        return self._slabs[-1][1].stop

    @cached_property
    def values(self) -> NDArray[np.floating[Any]]:
        """Channels by voxels: float32 where that holds the values exactly, else float64."""
        dtype = np.result_type(np.float32, *(channel.data.dtype for channel in self.channels))
        values = np.empty((len(self.channels), self.count), np.float32 if dtype == np.float32 else np.float64)

        def gather(slab: slice, span: slice) -> None:
            for row, channel in zip(values, self.channels, strict=True):
                row[span] = channel.data.T[slab][self.inside.T[slab]]

        self._map_slabs(gather)
        return values

    def pick(self, volume: NDArray[Any]) -> NDArray[Any]:
        """These voxels' values in an array on the same grid."""
        return np.concatenate(self._map_slabs(lambda slab, _: volume.T[slab][self.inside.T[slab]]))

    def to_image(self, values: NDArray[Any], outside: float = 0) -> Image:
        """Put one value per voxel, or channels by voxels, back on the grid."""
        volume = np.zeros((*values.shape[:-1], *self.inside.T.shape), values.dtype)
        if outside:
            volume.fill(outside)

        def scatter(slab: slice, span: slice) -> None:
            for channel in np.ndindex(values.shape[:-1]):
                volume[channel][slab][self.inside.T[slab]] = values[channel][span]

        self._map_slabs(scatter)
        return self.grid.with_data(volume.T)

    def with_values(self, values: NDArray[Any]) -> "Voxels":
        """The same voxels with other values, channels by voxels."""
        images = [self.to_image(row).data for row in values]
        return Voxels(
            [old.with_data(new, old.provenance) for old, new in zip(self.channels, images, strict=True)],
            self.inside,
        )

    def _map_slabs(self, work: Callable[[slice, slice], Any]) -> list[Any]:
        return map_threads(lambda bounds: work(*bounds), self._slabs)

    @cached_property
    def _slabs(self) -> list[tuple[slice, slice]]:
        """Ranges of the last axis, each with the range that its voxels have in the list."""
        planes = self.inside.T
        slabs = [slice(*bounds) for bounds in blocks(len(planes), max(1, 2**19 // planes[0].size))]
        ends = np.cumsum([0, *(np.count_nonzero(planes[slab]) for slab in slabs)]).tolist()
        return [(slab, slice(*span)) for slab, span in zip(slabs, pairwise(ends), strict=True)]


def select_voxels(
    scan: ScanLike, mask: ImageLike | None = None, *, keep_padding: bool = False, distinct: int = 2
) -> Voxels:
    """Read a scan's channels and choose its voxels.

    Without a mask, padding is left out, unless `keep_padding` is set, `mask` is "none", or fewer than
    `distinct` different values would remain.
    """
    channels = [channel for image in Reading().scan(scan) for channel in image.channels()]
    region = Reading().mask(mask, channels[0])
    if isinstance(region, Image):
        inside = np.asfortranarray(mask_array(region))
    elif region is None and not keep_padding:
        inside = _without_padding(channels, distinct)
    else:
        inside = np.ones(channels[0].shape, bool, order="F")
    usable = only_finite(channels, inside)
    counts = (int(np.count_nonzero(chosen)) for chosen in (inside, usable))
    check_counts(channels[0].name, getattr(region, "name", None), *counts)
    for channel in channels:
        if channel.data.dtype.itemsize > 4 and channel.data.dtype.kind == "f":
            extremes = [extreme(channel.data, where=usable, initial=0) for extreme in (np.min, np.max)]
            check_range(float(np.abs(extremes).max()))
    return Voxels(channels, usable)


def _without_padding(channels: list[Image], distinct: int) -> NDArray[np.bool_]:
    shape = channels[0].shape
    whole = tuple(slice(0, length) for length in shape)
    if values := padding_values((tally_faces(image.data, whole, shape) for image in channels), shape):
        inside = without_padding(channels, values)
        if _has_distinct(Voxels(channels, inside), distinct):
            note_padding(inside.size - int(np.count_nonzero(inside)), values)
            return inside
    return np.ones(shape, bool, order="F")


def _has_distinct(voxels: Voxels, needed: int) -> bool:
    values = voxels.values
    sample = values[:, :: max(1, voxels.count // (16 * needed))]
    return any(np.unique(part, axis=1).shape[1] >= needed for part in (sample, values))


def only_finite(channels: list[Image], inside: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """`inside` less the voxels that are NaN or infinite in any channel; the same array if there are none."""
    for channel in channels:
        if channel.data.dtype.kind == "f" and not (finite := np.isfinite(channel.data)).all():
            inside = np.asfortranarray(inside & finite)
    return inside


def check_counts(scan: str, mask: str | None, chosen: int, usable: int) -> None:
    """Refuse a choice that leaves no voxels, and warn of those that are not finite."""
    if not chosen:
        raise InputError(f"The mask ({mask}) is empty: all its voxels are 0.")
    if not usable:
        raise InputError(f"Every voxel of {scan} that was to be used is NaN or infinite.")
    if lost := chosen - usable:
        warn(
            f"{lost:,} {'voxel is' if lost == 1 else 'voxels are'} NaN or infinite, and left out as label 0."
        )
