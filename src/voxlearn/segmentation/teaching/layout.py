"""A scan's axes in one order and direction, however its file stored them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.scale_space import Box
from voxlearn.images.image import Image, pair_axes

_OVERVIEW_VOXELS = 200_000


class Layout:
    """Three axes that run up, forwards and right. A picture's are its own, reversed.

    It reads no values, so the grid of an image that is not in memory may hold a broadcast array.
    """

    def __init__(self, grid: Image, spacing: Sequence[float]) -> None:
        steps = grid.affine[:3, :3] if grid.space.placed else np.eye(3)
        towards = (steps / np.linalg.norm(steps, axis=0)).T[:, ::-1]
        self._order = pair_axes(towards)
        self._flipped = towards[self._order, range(3)] < 0
        self._ndim = grid.ndim
        self.shape = self._turned(grid.shape, 1)
        self.spacing = self._turned(spacing, min(spacing))

    def turn(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view, with these axes, of an array on the grid or on a part of it."""
        volume = array if array.ndim == 3 else array[:, :, None]
        return np.flip(volume.transpose(self._order), tuple(np.flatnonzero(self._flipped)))

    def stored(self, per_axis: Sequence[Any]) -> tuple[Any, ...]:
        """One item for each of the grid's own axes, from one for each of these."""
        return tuple(per_axis[self._order.index(axis)] for axis in range(self._ndim))

    def corner(self, part: Box) -> NDArray[np.intp]:
        """Where a part of the grid starts, along these axes."""
        starts, stops = self._turned([p.start for p in part], 0), self._turned([p.stop for p in part], 1)
        return np.where(self._flipped, self.shape - stops, starts)

    def overview(self, box: Box, count: int) -> Box:
        """Slices of the grid that thin out the `box` round a mask of `count` voxels to an even sample."""
        starts, stops = self._turned([p.start for p in box], 0), self._turned([p.stop for p in box], 1)
        long = stops - starts > 1
        cell = (count / _OVERVIEW_VOXELS * self.spacing[long].prod()) ** (1 / max(long.sum(), 1))
        strides = np.maximum(np.floor(cell / self.spacing + 0.501), 1).astype(int)
        left_over = (stops - 1 - starts) % strides
        starts, stops = starts + left_over * self._flipped, stops - left_over * ~self._flipped
        return self.stored(list(map(slice, starts.tolist(), stops.tolist(), strides.tolist())))

    def strides(self, overview: Box) -> NDArray[np.intp]:
        """An overview's steps along these axes."""
        return self._turned([part.step for part in overview], 1)

    def _turned(self, per_axis: Sequence[Any], third: Any) -> NDArray[Any]:
        return np.array([*per_axis, third])[self._order]
