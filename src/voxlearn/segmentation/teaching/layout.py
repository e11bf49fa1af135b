"""Where parts of a scan lie along the axes that features use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.boxes import Box
from voxlearn.images.frame import Axes
from voxlearn.images.image import Image

_OVERVIEW_VOXELS = 200_000


class Layout(Axes):
    """A picture that has no place in the patient keeps its own axes, reversed.

    No values are read, so the grid of an image that is not in memory may hold a broadcast array.
    """

    def __init__(self, grid: Image, spacing: Sequence[float]) -> None:
        super().__init__(grid.affine if grid.space.placed else np.eye(4), spacing)
        self.shape, self._ndim = self._turned(grid.shape, 1), grid.ndim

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
        long, spacing = stops - starts > 1, np.array(self.spacing)
        cell = (count / _OVERVIEW_VOXELS * spacing[long].prod()) ** (1 / max(long.sum(), 1))
        strides = np.maximum(np.floor(cell / spacing + 0.501), 1).astype(int)
        left_over = (stops - 1 - starts) % strides
        starts, stops = starts + left_over * self._flipped, stops - left_over * ~self._flipped
        return self.stored(list(map(slice, starts.tolist(), stops.tolist(), strides.tolist())))

    def strides(self, overview: Box) -> NDArray[np.intp]:
        """An overview's steps along these axes."""
        return self._turned([part.step for part in overview], 1)
