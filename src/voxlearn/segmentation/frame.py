"""A job's voxels as algorithms on whole volumes take them, however the file stored its axes."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.lattice import Lattice
from voxlearn.algorithms.volumes.regions import bounding_box
from voxlearn.images.image import Image, pair_axes
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.memory import require_memory


class Frame:
    """Views with three axes that run up, forwards and right. A 2-D image is one slice thick.

    A NIfTI file in RAS order is then C-contiguous without a copy.
    """

    def __init__(self, voxels: Voxels) -> None:
        self.voxels = voxels
        steps = voxels.grid.affine[2::-1, :3].T
        lengths = np.linalg.norm(steps, axis=1)
        self._order = pair_axes(steps / lengths[:, None])
        self._flips = tuple(
            slice(None, None, -1 if steps[self._order[axis], axis] < 0 else 1) for axis in range(3)
        )
        if voxels.grid.ndim == 2:
            lengths[2] = lengths[:2].min()
        self.spacing: tuple[float, ...] = tuple(lengths[self._order].tolist())
        self.inside = self.turn(voxels.inside)

    @property
    def channels(self) -> list[NDArray[Any]]:
        return [self.turn(channel.data) for channel in self.voxels.channels]

    @cached_property
    def lattice(self) -> Lattice:
        return Lattice(self.inside, self.spacing)

    def cropped(self) -> tuple[list[NDArray[Any]], NDArray[np.bool_]]:
        """The channels and the mask within the smallest box around the voxels."""
        return [channel[self._box] for channel in self.channels], np.ascontiguousarray(self.inside[self._box])

    def require_memory(self, doing: str, size: int) -> None:
        require_memory(
            size, purpose=f"{doing} {self.voxels.grid.name}", instead="Crop it or use fewer channels."
        )

    def turn(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view, with these axes, of an array on the voxels' grid."""
        return np.atleast_3d(array).transpose(self._order)[self._flips]

    def to_image(self, cropped: NDArray[Any]) -> Image:
        """A cropped array as an image on the voxels' grid, with 0 around it."""
        return self.voxels.grid.with_data(self._placed(cropped, self._box))

    def per_voxel(self, flat: NDArray[Any]) -> NDArray[Any]:
        """One value for each voxel from one for each of the lattice's sites."""
        return self.voxels.pick(self._placed(self.lattice.box(flat), self.lattice.crop))

    @cached_property
    def _box(self) -> tuple[slice, ...]:
        return bounding_box(self.inside)

    def _placed(self, cropped: NDArray[Any], box: tuple[slice, ...]) -> NDArray[Any]:
        volume = np.zeros(self.voxels.inside.shape, cropped.dtype, order="F")
        self.turn(volume)[box] = cropped
        return volume
