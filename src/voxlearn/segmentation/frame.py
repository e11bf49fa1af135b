"""Voxels on a lattice whose axes run the same way however the file stored them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.lattice import Lattice
from voxlearn.images.grid import as_volume, reordered
from voxlearn.images.voxels import Voxels

_SLOWEST_FIRST = np.eye(3)[::-1]  # up, forwards, right: a NIfTI file in RAS order needs no copy


class Frame:
    """The way from a job's voxels to a `Lattice` and back."""

    def __init__(self, voxels: Voxels) -> None:
        self.voxels = voxels
        mask, affine = self._reordered(voxels.inside)
        self.lattice = Lattice(mask, np.linalg.norm(affine[:3, :3], axis=0).tolist())

    def turn(self, array: NDArray[Any]) -> NDArray[Any]:
        """A 3-D view, with the lattice's axes, of an array on the voxels' grid."""
        return self._reordered(array)[0]

    def per_voxel(self, flat: NDArray[Any]) -> NDArray[Any]:
        """One value for each voxel from one for each site."""
        volume = np.zeros(self.voxels.inside.shape, flat.dtype, order="F")
        self.turn(volume)[self.lattice.crop] = self.lattice.box(flat)
        return self.voxels.pick(volume)

    def _reordered(self, array: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.float64]]:
        grid = self.voxels.grid
        directions = grid.affine[:3, :3] / np.linalg.norm(grid.affine[:3, :3], axis=0)
        return reordered(as_volume(grid.with_data(array)), grid.affine, directions.T @ _SLOWEST_FIRST)
