"""Writing OME-Zarr 0.4, whole or a box at a time, with coarser levels for viewers if it is large."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box, box_shape, cut
from voxlearn.images.dtypes import storable
from voxlearn.images.image import Image
from voxlearn.images.units import millimetres
from voxlearn.io.ome_zarr.arrays import ZarrArray, write_json
from voxlearn.runtime.threads import map_threads

_CHUNK_VOXELS = 2**20
_LONGEST_IN_COARSEST = 1024


@dataclass(frozen=True)
class Pyramid:
    """A new image's levels, as [channel,] [z,] y, x. Each takes every second voxel of the one before."""

    levels: tuple[ZarrArray, ...]
    ndim: int
    transposed: bool
    """The image's first axis is x, as a scan's is."""

    @classmethod
    def create(cls, path: Path, like: Image, sides: Sequence[int]) -> Self:
        """Zeros with the grid, type and channels of `like`, to be filled in boxes of these `sides`."""
        order = slice(None, None, -1 if like.space.placed else 1)
        shapes, grain = [like.shape[order]], _dividing(sides[order], like.shape[order])
        while max(shapes[-1]) > _LONGEST_IN_COARSEST:
            shapes.append(tuple((length + 1) // 2 for length in shapes[-1]))
        write_json(path / ".zgroup", {"zarr_format": 2})
        write_json(path / ".zattrs", _attributes(like, len(shapes), order))
        channels = (like.channel_count,) * like.multichannel
        levels = []
        for level, shape in enumerate(shapes):
            chunk = (*[1] * len(channels), *map(min, grain, shape))
            levels.append(ZarrArray.create(path / str(level), (*channels, *shape), like.data.dtype, chunk))
        return cls(tuple(levels), like.ndim, like.space.placed)

    def write(self, box: Box, values: NDArray[Any]) -> None:
        """Fill a box of the finest level."""
        if self.transposed:
            box, values = box[::-1], values.T
        elif values.ndim > self.ndim:
            values = np.moveaxis(values, -1, 0)
        self.levels[0].write((*[slice(None)] * (values.ndim - self.ndim), *box), values)

    def chunks(self, level: int) -> list[Box]:
        return cut(self.levels[level].shape, self.levels[level].grain)

    def shrink(self, level: int, chunk: Box) -> None:
        """Fill one of a level's `chunks` from the finished level before it."""
        finer = self.levels[level - 1]
        steps = [*[1] * (len(chunk) - self.ndim), *[2] * self.ndim]
        source = tuple(
            slice(step * span.start, min(step * span.stop, length))
            for span, step, length in zip(chunk, steps, finer.shape, strict=True)
        )
        self.levels[level].write(chunk, finer[source][tuple(slice(None, None, step) for step in steps)])


def write(image: Image, path: Path) -> None:
    image = image.with_data(storable(image.data), image.provenance)
    sides = box_shape(image.shape, [1] * image.ndim, 16 * _CHUNK_VOXELS)
    with filling(image, path, sides) as pyramid:
        for box in cut(image.shape, sides):
            pyramid.write(box, image.data[box])


@contextmanager
def filling(like: Image, path: Path, sides: Sequence[int]) -> Iterator[Pyramid]:
    """A new image to be written in boxes of these `sides`. Its coarser levels are made at the end."""
    pyramid = Pyramid.create(path, like, sides)
    yield pyramid
    for level in range(1, len(pyramid.levels)):
        map_threads(partial(pyramid.shrink, level), pyramid.chunks(level))


def _dividing(sides: Sequence[int], shape: Sequence[int]) -> tuple[int, ...]:
    """A chunk's shape such that no chunk lies in two boxes."""
    grain = list(sides)
    while math.prod(grain) > _CHUNK_VOXELS:
        free = [axis for axis, side in enumerate(grain) if side % 2 == 0 or sides[axis] == shape[axis]]
        if not free or grain[longest := max(free, key=grain.__getitem__)] <= 16:
            break
        grain[longest] = (grain[longest] + 1) // 2
    return tuple(grain)


def _attributes(image: Image, levels: int, order: slice) -> dict[str, Any]:
    space, provenance = image.space, image.provenance
    unit = space.unit if space.scaled else None
    steps = np.array(image.spacing[order]) / (millimetres(unit) or 1)
    corner = np.linalg.solve(image.affine[:3, :3], image.affine[:3, 3])[: image.ndim]  # in voxels
    origins = steps * (0 if space.placed else corner)
    axes = [{"name": "c", "type": "channel"}] * image.multichannel
    for name in "zyx"[-image.ndim :]:
        axes.append({"name": name, "type": "space"} | ({"unit": unit} if unit else {}))

    def transform(kind: str, values: NDArray[np.float64], channel: float) -> dict[str, Any]:
        rounded = [float(f"{value + 0:.14g}") for value in values]  # undoes the rounding of the trip to mm
        return {"type": kind, kind: [channel] * image.multichannel + rounded}

    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                transform("scale", steps * 2**level, 1.0),
                transform("translation", origins, 0.0),
            ],
        }
        for level in range(levels)
    ]
    own = {
        "affine": image.affine.tolist() if space.placed else None,
        "modality": provenance.modality,
        "colour": provenance.colour,
    }
    names = [{"label-value": int(value), "name": name} for value, name in provenance.label_names.items()]
    labels = {"version": "0.4", **({"properties": names} if names else {})}
    return {
        "multiscales": [{"version": "0.4", "name": "image", "axes": axes, "datasets": datasets}],
        "voxlearn": {name: value for name, value in own.items() if value},
        **({"image-label": labels} if provenance.labels or names else {}),
    }
