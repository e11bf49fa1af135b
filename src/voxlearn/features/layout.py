"""The one order of axes in which images are measured, however they are stored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.image import Image, pair_axes

_UPRIGHT = -np.eye(3)[::-1]
_THICKER = 1.1


class Layout:
    """[slice, row, column], with each slice the way that it is viewed.

    Slices are axial, unless the voxels are clearly longest along another axis, across which the scan was
    then acquired. An image that is one voxel thick is flat.
    """

    def __init__(self, grid: Image) -> None:
        shape, steps = (*grid.shape, 1)[:3], grid.affine[:3, :3]
        self._ndim, self.flat = grid.ndim, 1 in shape
        sizes = np.sqrt((steps**2).sum(0))
        turn = np.eye(3) if self.flat and not grid.space.placed else (steps / sizes).T @ _UPRIGHT
        upright = list(pair_axes(turn))
        if self.flat:
            across = next(axis for axis in upright if shape[axis] == 1)
        else:
            across = int(sizes.argmax()) if sizes.max() > _THICKER * sorted(sizes)[1] else upright[0]
        self._order = [across, *(axis for axis in upright if axis != across)]
        signs = [-1 if turn[axis, upright.index(axis)] < 0 else 1 for axis in self._order]
        self._flips = tuple(slice(None, None, sign) for sign in signs)
        self.shape = tuple(shape[axis] for axis in self._order)

        steps = steps[:, self._order] * signs
        products = steps.T @ steps
        if self.flat:
            products[0] = products[:, 0] = [1, 0, 0]
        self.steps: NDArray[Any] = np.linalg.cholesky(products).T.copy()
        """The step along each axis in mm, as columns. Rotation is taken out, and shear is kept."""
        self.spacing = tuple(np.sqrt((self.steps**2).sum(0))[::-1].tolist()[: 3 - self.flat])
        """In the order of `FeatureSettings.resample`: along a row, down a column, and between any slices."""

    def arrange(self, data: NDArray[Any]) -> NDArray[Any]:
        """A view of an array on the image's grid. Any channels stay last."""
        volume = data[:, :, None] if self._ndim == 2 else data
        return volume.transpose(*self._order, *range(3, volume.ndim))[self._flips]


def measured_spacing(image: Image) -> tuple[float, ...]:
    """The spacing in the order of `FeatureSettings.resample`, whatever the order of the stored axes."""
    return Layout(image).spacing
