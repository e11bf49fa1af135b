"""A job's voxels as algorithms on whole volumes take them, however the file stored its axes."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.lattice import Lattice
from voxlearn.images.image import Image, pair_axes
from voxlearn.images.voxels import Voxels


class Frame:
    """Views with three axes that run up, forwards and right. A 2-D image is one slice thick.

    A NIfTI file in RAS order is then C-contiguous without a copy.
    """

    def __init__(self, voxels: Voxels) -> None:
        self.voxels = voxels
        steps = voxels.grid.affine[2::-1, :3].T
        lengths = np.linalg.norm(steps, axis=1)
        self._order = pair_axes(steps / lengths[:, None])
        self._flips = tuple(np.flatnonzero(steps[self._order, range(3)] < 0).tolist())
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

    def turn(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view, with these axes, of an array on the voxels' grid."""
        return np.flip(np.atleast_3d(array).transpose(self._order), self._flips)

    def to_image(self, volume: NDArray[Any]) -> Image:
        """An array with these axes as an image on the voxels' grid."""
        stored = np.flip(volume, self._flips).transpose(np.argsort(self._order))
        return self.voxels.grid.with_data(np.asfortranarray(stored).reshape(self.voxels.inside.shape))

    def per_voxel(self, flat: NDArray[Any]) -> NDArray[Any]:
        """One value for each voxel from one for each of the lattice's sites."""
        volume = np.zeros(self.voxels.inside.shape, flat.dtype, order="F")
        self.turn(volume)[self.lattice.crop] = self.lattice.box(flat)
        return self.voxels.pick(volume)
