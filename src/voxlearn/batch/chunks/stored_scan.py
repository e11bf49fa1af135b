"""A scan that stays in its files, and passes over its boxes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box, cut
from voxlearn.cases.runner import Client, run_tasks
from voxlearn.images.image import Image, Provenance
from voxlearn.images.labels import MaskLevels, mask_array
from voxlearn.images.padding import without_padding
from voxlearn.images.voxels import Voxels, only_finite
from voxlearn.io.image_files import ImageLike, write_image
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.io.stored import StoredImage

Value = TypeVar("Value")

_MEMORY_FOR_A_BOX = 5e8


@dataclass(frozen=True, eq=False)
class StoredScan:
    """Where a scan's channels and mask lie, and which of its voxels count. Workers get a copy."""

    images: Sequence[StoredImage]
    mask: StoredImage | None = None
    keep_padding: bool = False
    mask_levels: MaskLevels = MaskLevels(height=1, smoothed_cut=0)
    padding: tuple[float, ...] | None = None
    unmeasured: tuple[tuple[int, float], ...] = ()
    """For each image that has one: its index, and the value that stands for "not measured"."""
    convert: Callable[[list[Image]], list[Image]] = list
    """Applied to the images of each box, as when a model wants grey for colour."""

    @property
    def grid(self) -> Image:
        return self.images[0].outline

    @property
    def outlines(self) -> list[Image]:
        """Each channel's grid, type and provenance."""
        images = self.convert([image.outline for image in self.images])
        return [channel for image in images for channel in image.channels()]

    def read(self, box: Box) -> list[Image]:
        return self.convert([image.read(box) for image in self.images])

    def masked(self, box: Box) -> NDArray[np.bool_] | None:
        return None if self.mask is None else mask_array(self.mask.read(box), self.mask_levels)

    def chosen(self, box: Box, *, turned: bool = False) -> Voxels:
        """The voxels inside the mask or the padding. They are listed faster in arrays that are `turned`."""
        images, inside = self.read(box), self.masked(box)
        if turned:
            images = [Image(self.turn(image.data), multichannel=image.multichannel) for image in images]
            inside = None if inside is None else self.turn(inside)
        if inside is None and self.padding:
            inside = without_padding(images, self.padding)
        if inside is None:
            inside = np.ones(images[0].shape, bool, "F")
        for index, value in self.unmeasured:
            inside = inside & (images[index].data != value)
        return Voxels(images, np.asfortranarray(inside))

    def voxels(self, box: Box, *, turned: bool = False) -> Voxels:
        """The `chosen` voxels that are finite."""
        chosen = self.chosen(box, turned=turned)
        return Voxels(chosen.images, only_finite(chosen.images, chosen.inside))

    def turn(self, data: NDArray[Any]) -> NDArray[Any]:
        """A view whose first axis is the one that runs fastest in the file. A second turn undoes it."""
        axes = self.images[0].axes
        return np.swapaxes(data, 0, len(axes) - 1) if axes[0] < axes[-1] else data


def open_scan(images: Sequence[Path], mask: ImageLike | None, reading: Reading, scratch: Path) -> StoredScan:
    """A mask or further channel that cannot be read by chunk is first copied to a form that can."""
    first = reading.stored(images[0])
    assert first is not None
    grid, keep_padding = first.outline, isinstance(mask, str) and mask == "none"
    if keep_padding:
        mask = None

    def copied(image: Image, name: str) -> StoredImage:
        write_image(image, scratch / f"{name}.zarr")
        stored = Reading().stored(scratch / f"{name}.zarr", grid)
        assert stored is not None
        return replace(stored, provenance=image.provenance)

    others = [
        reading.stored(path, grid)
        or copied(reading.scan(cast(ScanLike, [grid, path]))[1], f"channel{number}")
        for number, path in enumerate(images[1:], 2)
    ]
    region = None if mask is None else reading.stored(mask, grid)
    if mask is not None and (region is None or region.provenance.colour or region.provenance.lossy):
        whole = reading.labels(mask, grid)
        inside = grid.with_data(mask_array(whole).view(np.uint8), Provenance(whole.provenance.path))
        region = copied(inside, "mask")
    return StoredScan([first, *others], region, keep_padding)


@dataclass(frozen=True)
class Passes:
    """How a grid is cut, and who works on its boxes. The cuts never depend on the workers."""

    shape: tuple[int, ...]
    sides: tuple[int, ...]
    client: Client | None

    @property
    def boxes(self) -> list[Box]:
        return cut(self.shape, self.sides)

    def each(
        self, work: Callable[..., Value], *arguments: Any, doing: str, items: Sequence[Any] | None = None
    ) -> Iterator[Value]:
        """Yield `work(*arguments, box)` for each box, or for each of `items`, in order."""
        items = self.boxes if items is None else items
        return run_tasks(partial(work, *arguments), items, doing, self.client, memory=_MEMORY_FOR_A_BOX)

    def total(self, work: Callable[..., Value | None], *arguments: Any, doing: str) -> Value:
        """The sum of what the boxes give, less any None."""
        return reduce(add, (part for part in self.each(work, *arguments, doing=doing) if part is not None))
