"""A job's voxels as algorithms on whole volumes take them, however the file stored its axes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.lattice import Lattice
from voxlearn.algorithms.volumes.regions import bounding_box
from voxlearn.images.image import Image, pair_axes, unit_steps
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.memory import require_memory


class Axes:
    """Three axes that run up, forwards and right. A 2-D image is one slice thick.

    A NIfTI file in RAS order is then C-contiguous without a copy.
    """

    def __init__(self, affine: NDArray[np.float64], spacing: Sequence[float]) -> None:
        directions = unit_steps(affine)[::-1].T
        self._order = pair_axes(directions)
        self._flipped = directions[self._order, [0, 1, 2]] < 0
        self._flips = tuple(slice(None, None, -1 if flipped else 1) for flipped in self._flipped)
        self.spacing: tuple[float, ...] = tuple(self._turned(spacing, min(spacing)).tolist())

    def turn(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view, with these axes, of an array on the grid or on a part of it."""
        return np.atleast_3d(array).transpose(self._order)[self._flips]

    def _turned(self, per_axis: Sequence[Any], third: Any) -> NDArray[Any]:
        """One number for each of these axes, from one for each of the grid's. A 2-D grid gets `third`."""
        return np.array([*per_axis, third])[self._order]


class Frame(Axes):
    """A job's voxels along those axes."""

    def __init__(self, voxels: Voxels) -> None:
        super().__init__(voxels.grid.affine, voxels.grid.spacing)
        self.voxels, self.inside = voxels, self.turn(voxels.inside)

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
