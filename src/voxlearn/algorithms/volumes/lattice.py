"""A mask's bounding box as flat arrays, in which a voxel's neighbours lie at fixed offsets."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from voxlearn.algorithms.volumes.boxes import bounding_box
from voxlearn.runtime.threads import map_blocks

_SLAB_VOXELS = 2**17


class Lattice:
    """The box around a 3-D mask, with a rim of outside voxels so that no neighbour is out of bounds.

    An axis along which the mask is one voxel thick has no rim and no neighbours.
    """

    def __init__(self, mask: NDArray[np.bool_], spacing: Sequence[float]) -> None:
        self.crop = bounding_box(mask)
        self.mask = mask[self.crop]
        self.rim = np.array([int(length > 1) for length in self.mask.shape])
        self.shape = tuple((self.mask.shape + 2 * self.rim).tolist())
        self.strides = self.rim * [self.shape[1] * self.shape[2], self.shape[2], 1]
        self.spacing = np.array(spacing) / np.min(spacing, where=self.rim > 0, initial=max(spacing))
        self.inside = self.zeros(bool)
        self.box(self.inside)[...] = self.mask

    def zeros(self, dtype: DTypeLike, *leading: int) -> NDArray[Any]:
        """Flat arrays with one entry per site."""
        return np.zeros((*leading, int(np.prod(self.shape))), dtype)

    def box(self, flat: NDArray[Any]) -> NDArray[Any]:
        """A view of flat arrays that has the shape of `volume[self.crop]`."""
        z, y, x = (slice(rim, length - rim) for rim, length in zip(self.rim, self.shape, strict=True))
        return flat.reshape(*flat.shape[:-1], *self.shape)[..., z, y, x]

    def map_slabs(self, work: Callable[[slice], Any]) -> list[Any]:
        """Call `work` in threads on ranges of the box's first axis."""
        thickness = max(1, _SLAB_VOXELS // self.mask[0].size)
        return map_blocks(lambda start, stop: work(slice(start, stop)), len(self.mask), thickness)

    def positions(self, sites: NDArray[np.intp]) -> NDArray[np.intp]:
        """The sites' indices in the box: one row per axis."""
        return np.array(np.unravel_index(sites, self.shape)) - self.rim[:, None]

    @cached_property
    def surroundings(self) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """The offsets of a site and its face and edge neighbours, and weights that fall along long steps."""
        steps = np.array(list(product(*([-1, 0, 1] if rim else [0] for rim in self.rim))))
        steps = steps[np.abs(steps).sum(1) < 3]
        weights = np.prod(self.spacing ** (-2.0 * np.abs(steps)), axis=1)
        return steps @ self.strides, weights.astype(np.float32)
