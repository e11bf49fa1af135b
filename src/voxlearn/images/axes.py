"""The order and direction of an image's axes, so that no result depends on how a file stored them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box
from voxlearn.images.image import Image, pair_axes, unit_steps

UP_FORWARDS_RIGHT = np.eye(3)[::-1]
"""Directions in RAS, as columns. Along them, a NIfTI file in RAS order is C-contiguous without a copy."""
AS_VIEWED = -UP_FORWARDS_RIGHT
"""To the feet, the back and the patient's left: each slice is the picture that a radiologist expects."""

_THICKER = 1.1  # the ratio of steps from which voxels count as longer along one axis


class Axes:
    """A grid's axes, permuted and flipped. There are always three: a 2-D image is one slice thick.

    No values are read or kept, so this serves an image that is not in memory too.

    Parameters
    ----------
    grid
        The image whose axes are turned.
    steps
        Column j is the direction of new axis j, in the grid's own axes. By default the new axes run up,
        forwards and right.
    spacing
        Stands in for the grid's own.
    """

    def __init__(
        self, grid: Image, steps: NDArray[Any] | None = None, spacing: Sequence[float] | None = None
    ) -> None:
        if steps is None:
            steps = steps_along(grid, UP_FORWARDS_RIGHT)
        spacing = spacing or grid.spacing
        self.order = pair_axes(steps)
        """The stored axis that each of these is."""
        self.flipped: NDArray[np.bool_] = steps[self.order, [0, 1, 2]] < 0
        self.shape: tuple[int, ...] = tuple(self.per_axis(grid.shape, 1).tolist())
        self.spacing: tuple[float, ...] = tuple(self.per_axis(spacing, min(spacing)).tolist())
        self.affine = grid.affine[:, [*self.order, 3]]
        """Takes indices along these axes to RAS."""
        for axis in np.flatnonzero(self.flipped):
            self.affine[:, 3] += self.affine[:, axis] * (self.shape[axis] - 1)
            self.affine[:, axis] *= -1
        self._ndim = grid.ndim
        self._flips = tuple(slice(None, None, -1 if flipped else 1) for flipped in self.flipped)

    @property
    def flat(self) -> bool:
        """Whether the grid is one voxel thick."""
        return 1 in self.shape

    def turn(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view, with these axes, of an array on the grid or on a part of it. Any channels stay last."""
        if self._ndim == 2:
            array = array[:, :, None]
        return array.transpose(*self.order, *range(3, array.ndim))[self._flips]

    def per_axis(self, stored: Sequence[Any], third: Any) -> NDArray[Any]:
        """One number for each of these axes, from one for each of the grid's. A 2-D grid gets `third`."""
        return np.array([*stored, third][:3])[self.order]

    def stored(self, per_axis: Sequence[Any]) -> tuple[Any, ...]:
        """The reverse of `per_axis`."""
        return tuple(per_axis[self.order.index(axis)] for axis in range(self._ndim))

    def ends(self, box: Box) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The stored starts and stops of a box of the grid, in the order of these axes."""
        return self.per_axis([side.start for side in box], 0), self.per_axis([side.stop for side in box], 1)

    def corner(self, box: Box) -> NDArray[np.intp]:
        """Where a box of the grid starts, counted along these axes."""
        starts, stops = self.ends(box)
        return np.where(self.flipped, self.shape - stops, starts)


def steps_along(grid: Image, directions: NDArray[Any]) -> NDArray[np.float64]:
    """Directions in RAS, given as columns, in the grid's own axes."""
    return unit_steps(grid.affine).T @ directions


def slice_axes(grid: Image) -> Axes:
    """Slice, row and column, with each slice the way that it is viewed.

    Slices are axial, unless the voxels are clearly longest along another axis, across which the scan was
    then acquired.
    """
    if grid.space.placed or (grid.ndim == 3 and min(grid.shape) > 1):
        viewed = Axes(grid, steps_along(grid, AS_VIEWED))
    else:
        viewed = Axes(grid, np.eye(3))
    across = 0
    if viewed.flat:
        across = viewed.shape.index(1)
    elif max(viewed.spacing) > _THICKER * sorted(viewed.spacing)[1]:
        across = int(np.argmax(viewed.spacing))
    if across == 0:
        return viewed
    steps = np.eye(3)[:, viewed.order] * np.where(viewed.flipped, -1, 1)
    return Axes(grid, steps[:, [across, *np.delete(range(3), across)]])


def turned_to(image: Image, directions: NDArray[Any]) -> Image:
    """The same image with axis j running most nearly along the RAS direction `directions[:, j]`.

    The two axes of a 2-D image take the two directions that they are nearest to, in order.
    """
    axes = Axes(image, steps_along(image, directions))
    data, affine = axes.turn(image.data), axes.affine
    if image.ndim == 2:
        normal = axes.order.index(2)
        data, affine = data.squeeze(normal), affine[:, [*np.delete(range(3), normal), normal, 3]]
    return image.moved(affine, data)


def upright(image: Image) -> tuple[NDArray[Any], tuple[float, ...]]:
    """The data and spacing as they are viewed. A picture or an image without a grid stays as it is stored."""
    if image.space.placed:
        image = turned_to(image, AS_VIEWED)
    return image.data, image.spacing
