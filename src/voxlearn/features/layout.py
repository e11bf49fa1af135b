"""The one order of axes in which images are measured, however they are stored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.grid import reordered
from voxlearn.images.image import Image

_UPRIGHT = -np.eye(3)[::-1]
_THICKER = 1.1


class Layout:
    """[slice, row, column], with each slice the way that it is viewed.

    Slices are axial, unless the voxels are clearly longest along another axis, across which the scan was
    then acquired. An image that is one voxel thick is flat.
    """

    def __init__(self, grid: Image) -> None:
        self._grid = grid
        shape = (*grid.shape, 1)[:3]
        self.flat = 1 in shape
        own = grid.affine[:3, :3] / np.linalg.norm(grid.affine[:3, :3], axis=0)
        self._turn = np.eye(3) if self.flat and not grid.space.placed else own.T @ _UPRIGHT
        turned, affine = reordered(np.broadcast_to(0, shape), grid.affine, self._turn)
        spacing = np.linalg.norm(affine[:3, :3], axis=0)
        across = int(spacing.argmax()) if spacing.max() > _THICKER * np.sort(spacing)[1] else 0
        if self.flat:
            across = turned.shape.index(1)
        self._order = [across, *(axis for axis in range(3) if axis != across)]
        self.shape = tuple(turned.shape[axis] for axis in self._order)
        products = affine[:3, self._order].T @ affine[:3, self._order]
        if self.flat:
            products[0] = products[:, 0] = [1, 0, 0]
        self.steps: NDArray[Any] = np.linalg.cholesky(products).T.copy()
        """The step along each axis in mm, as columns. Rotation is taken out, and shear is kept."""

    @property
    def spacing(self) -> tuple[float, ...]:
        """In the order of `FeatureSettings.resample`: along a row, down a column, and between any slices."""
        return tuple(np.linalg.norm(self.steps, axis=0)[::-1].tolist()[: 3 - self.flat])

    def arrange(self, data: NDArray[Any]) -> NDArray[Any]:
        """A view of an array on the image's grid. Any channels stay last."""
        volume = data[:, :, None] if self._grid.ndim == 2 else data
        turned, _ = reordered(volume, self._grid.affine, self._turn)
        return turned.transpose(*self._order, *range(3, turned.ndim))


def measured_spacing(image: Image) -> tuple[float, ...]:
    """The spacing in the order of `FeatureSettings.resample`, whatever the order of the stored axes."""
    return Layout(image).spacing
