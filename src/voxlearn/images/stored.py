"""Images that stay in their files and are read a box at a time."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.damage import naming_damage
from voxlearn.images.grid import match_as_arrays, match_grid
from voxlearn.images.image import Image, Provenance, Space, pair_axes
from voxlearn.images.values import rescaled

Box = tuple[slice, ...]


class FileArray(Protocol):
    """An array in a file. It holds nothing open, so it can be sent to another process."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def grain(self) -> tuple[int, ...]:
        """The shape of the pieces that can only be read whole."""

    def read(self, box: Box) -> NDArray[Any]: ...


@dataclass(frozen=True)
class RawArray:
    """Uncompressed values, with the last axis running fastest."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def grain(self) -> tuple[int, ...]:
        return (*[1] * (len(self.shape) - 1), min(self.shape[-1], 512))

    def read(self, box: Box) -> NDArray[Any]:
        # Mapped anew for each box, so that the pages read do not stay in this process's memory.
        return np.array(np.memmap(self.path, self.dtype, "r", self.offset, self.shape)[box])


@dataclass(frozen=True, eq=False)
class StoredImage:
    """Which axes of a `FileArray` make an image, and where that lies."""

    array: FileArray
    axes: tuple[int, ...]
    """The array's axis for each of the image's spatial axes. Those not here or `fixed` hold channels."""
    affine: NDArray[np.float64]
    space: Space
    provenance: Provenance
    fixed: Mapping[int, int] = field(default_factory=dict)
    flipped: tuple[int, ...] = ()
    """The image's axes that run against the array's."""
    rescale: tuple[float, float] = (1, 0)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[axis] for axis in self.axes)

    @property
    def grain(self) -> tuple[int, ...]:
        return tuple(self.array.grain[axis] for axis in self.axes)

    @property
    def outline(self) -> Image:
        """An image of zeros with this one's grid, type and channels. It takes no memory."""
        channels = math.prod(self.array.shape[axis] for axis in self._channel_axes)
        zero = self._real(np.zeros(1, self.array.dtype))[0]
        return self._image(np.broadcast_to(zero, (*self.shape, channels)), self.affine)

    def read(self, box: Box | None = None) -> Image:
        """The voxels in a box of the spatial axes, by default all."""
        box = box or tuple(slice(0, length) for length in self.shape)
        index = [slice(0, length) for length in self.array.shape]
        for axis, place in self.fixed.items():
            index[axis] = slice(place, place + 1)
        for own, (axis, span, length) in enumerate(zip(self.axes, box, self.shape, strict=True)):
            index[axis] = slice(length - span.stop, length - span.start) if own in self.flipped else span
        with naming_damage(self.provenance.path or Path("the image")):
            data = self._real(self.array.read(tuple(index)))
        data = data.transpose(*self.axes, *self._channel_axes, *self.fixed)
        data = np.flip(data.reshape(*data.shape[: len(box)], -1), self.flipped)
        affine = self.affine.copy()
        affine[:, 3] += affine[:, : len(box)] @ [span.start for span in box]
        return self._image(data, affine)

    def with_grid(self, grid: Image) -> "StoredImage":
        return replace(self, affine=grid.affine, space=grid.space)

    def matched(self, like: Image) -> "StoredImage | None":
        """As `match_grid`; or None if the axes fit only after some of length 1 are dropped."""
        outline = self.outline
        match_grid(outline, like)
        if outline.ndim != like.ndim:
            return None
        if match_as_arrays(outline, like):
            return self.with_grid(like) if self.shape == like.shape else None
        steps = np.linalg.solve(self.affine, like.affine)[:3, :3]
        order = pair_axes(steps)[: like.ndim]
        if max(order) >= like.ndim:
            return None
        flipped = tuple(new for new, old in enumerate(order) if steps[old, new] < 0)
        return replace(self.with_grid(like), axes=tuple(self.axes[old] for old in order), flipped=flipped)

    @property
    def _channel_axes(self) -> list[int]:
        return [axis for axis in range(len(self.array.shape)) if axis not in (*self.axes, *self.fixed)]

    def _real(self, stored: NDArray[Any]) -> NDArray[Any]:
        native = np.float32 if stored.dtype == np.float16 else stored.dtype.newbyteorder("=")
        return rescaled(stored.astype(native, copy=False), *self.rescale)

    def _image(self, data: NDArray[Any], affine: NDArray[np.float64]) -> Image:
        several = data.shape[-1] > 1
        return Image(
            data if several else data[..., 0],
            affine,
            multichannel=several,
            provenance=self.provenance,
            space=self.space,
        )
