"""A job's voxels as algorithms on whole volumes take them, however the file stored its axes."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import bounding_box
from voxlearn.algorithms.volumes.lattice import Lattice
from voxlearn.images.axes import Axes
from voxlearn.images.image import Image
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.memory import require_memory


class Frame(Axes):
    """A job's voxels along axes that run up, forwards and right."""

    def __init__(self, voxels: Voxels) -> None:
        super().__init__(voxels.grid)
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
