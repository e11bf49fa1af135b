"""How the array in a file makes an image, which can then be read whole or a box at a time."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box, box_affine, box_lengths, pieces_in, slab_shape, whole_box
from voxlearn.images.axes import Axes
from voxlearn.images.dtypes import computable, rescaled
from voxlearn.images.grid import match_as_arrays, match_grid
from voxlearn.images.image import Image, Provenance, Space
from voxlearn.io.limits import check_size, naming_damage

_MOST_MAPPED_BYTES = 2**26


class FileArray(Protocol):
    """An array in a file. It can be sent to another process."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def chunks(self) -> tuple[int, ...]:
        """The shape of the chunks or tiles, which can only be read whole."""

    def __getitem__(self, box: Box) -> NDArray[Any]: ...


@dataclass(frozen=True)
class RawArray:
    """Uncompressed values, with the last axis running fastest."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def chunks(self) -> tuple[int, ...]:
        return (*[1] * (len(self.shape) - 1), min(self.shape[-1], 512))

    def __getitem__(self, box: Box) -> NDArray[Any]:
        values = np.empty(box_lengths(box), self.dtype)
        for mapped, place in self._mapped(box, "r"):
            values[place] = mapped
        return values

    def __setitem__(self, box: Box, values: NDArray[Any]) -> None:
        for mapped, place in self._mapped(box, "r+"):
            mapped[...] = values[place]

    def _mapped(self, box: Box, mode: Literal["r", "r+"]) -> Iterator[tuple[NDArray[Any], Box]]:
        """The parts of a box, each with its place in the box. Little of the file is mapped at a time."""
        sides = slab_shape(self.shape, _MOST_MAPPED_BYTES // self.dtype.itemsize)
        for index, in_slab, in_box in pieces_in(box, sides):
            corner = np.multiply(index, sides)
            start = self.offset + self.dtype.itemsize * int(np.ravel_multi_index(corner, self.shape))
            shape = tuple(np.minimum(sides, self.shape - corner))
            yield np.memmap(self.path, self.dtype, mode, start, shape)[in_slab], in_box


@dataclass(frozen=True, eq=False)
class StoredImage:
    """An array in the order of its file, with the meaning of each axis and its place in the world."""

    array: FileArray | NDArray[Any]
    axes: tuple[int, ...]
    """The array's axis for each of the image's spatial axes. Those not here or `fixed` hold channels."""
    affine: NDArray[np.float64]
    space: Space
    provenance: Provenance
    fixed: Mapping[int, int] = field(default_factory=dict)
    """The chosen index along axes such as time."""
    flipped: tuple[int, ...] = ()
    """The image's axes that run against the array's."""
    rescale: tuple[float, float] = (1, 0)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[axis] for axis in self.axes)

    @property
    def grain(self) -> tuple[int, ...]:
        grain = getattr(self.array, "chunks", self.array.shape)
        return tuple(grain[axis] for axis in self.axes)

    @property
    def outline(self) -> Image:
        """An image of zeros with this one's grid, type and channels. It takes no memory."""
        channels = math.prod(self.array.shape[axis] for axis in self._channel_axes)
        zero = self._real_values(np.zeros(1, self.array.dtype))[0]
        return self._image(np.broadcast_to(zero, (*self.shape, channels)), self.affine)

    def read(self, box: Box | None = None) -> Image:
        """The voxels in a box of the spatial axes, by default all."""
        box = box or whole_box(self.shape)
        path, in_array = self.provenance.path or Path("the image"), self._in_array(box)
        if not isinstance(self.array, np.ndarray) and box == whole_box(self.shape):
            check_size(path, box_lengths(in_array), self.array.dtype.itemsize)
        with naming_damage(path):
            data = self._real_values(self.array[in_array])
        if isinstance(self.array, np.ndarray) and data.size < self.array.size:
            data = data.copy(order="K")  # so that the other time points can be freed
        data = data.transpose(*self.axes, *self._channel_axes, *self.fixed)
        data = np.flip(data.reshape(*box_lengths(box), -1), self.flipped)
        return self._image(data, box_affine(self.affine, box))

    def write(self, box: Box, data: NDArray[Any]) -> None:
        """Fill a box of an uncompressed file: the reverse of `read`."""
        assert isinstance(self.array, RawArray)
        target, order = self._in_array(box), [*self.axes, *self._channel_axes, *self.fixed]
        data = np.flip(data, self.flipped).reshape(np.take(box_lengths(target), order))
        self.array[target] = data.transpose(np.argsort(order))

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
        turned = Axes(outline, np.linalg.solve(self.affine, like.affine))
        order = turned.order[: like.ndim]
        if max(order) >= like.ndim:
            return None
        axes = tuple(self.axes[old] for old in order)
        flipped = [new for new, old in enumerate(order) if turned.flipped[new] != (old in self.flipped)]
        return replace(self.with_grid(like), axes=axes, flipped=tuple(flipped))

    @property
    def _channel_axes(self) -> list[int]:
        return [axis for axis in range(len(self.array.shape)) if axis not in (*self.axes, *self.fixed)]

    def _in_array(self, box: Box) -> Box:
        spans = list(whole_box(self.array.shape))
        for axis, index in self.fixed.items():
            spans[axis] = slice(index, index + 1)
        for own, (axis, span, length) in enumerate(zip(self.axes, box, self.shape, strict=True)):
            spans[axis] = slice(length - span.stop, length - span.start) if own in self.flipped else span
        return tuple(spans)

    def _real_values(self, stored: NDArray[Any]) -> NDArray[Any]:
        return rescaled(computable(stored), *self.rescale)

    def _image(self, data: NDArray[Any], affine: NDArray[np.float64]) -> Image:
        several = data.shape[-1] > 1
        data = data if several else data[..., 0]
        return Image(data, affine, multichannel=several, provenance=self.provenance, space=self.space)


def is_rgb(image: Image) -> bool:
    """Whether the image is in the 24-bit colour that most formats have a type for."""
    return image.provenance.colour and image.channel_count == 3 and image.data.dtype == np.uint8
