"""OME-Zarr (ngff.openmicroscopy.org) and plain Zarr arrays, through zarr.

The finest level is read. Like a TIFF stack it is [slice,] row, column[, channel] and has no position in a
patient, unless voxlearn wrote it from a scan. Version 0.4 is written, which every viewer reads.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import zarr
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box, cut, whole_box
from voxlearn.images.dtypes import storable
from voxlearn.images.image import Image, Provenance, Space
from voxlearn.images.pictures import picture_affine, space_without_depth
from voxlearn.images.units import millimetres
from voxlearn.io.request import Option, Request
from voxlearn.io.stored import StoredImage
from voxlearn.runtime.errors import FileFormatError, OutputError
from voxlearn.runtime.messages import note
from voxlearn.runtime.threads import map_threads

_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
_CHUNK_VOXELS = 2**20
_LONGEST_IN_COARSEST = 1024
_ENCODING: dict[str, Any] = {
    "compressors": {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 1},
    "chunk_key_encoding": {"name": "v2", "separator": "/"},
    "fill_value": 0,
}


def read(path: Path, request: Request) -> Image:
    return open_stored(path, request).read()


def open_stored(path: Path, request: Request) -> StoredImage:
    node = _choose(path, request)
    facts = _attributes_of(node)
    if isinstance(node, zarr.Group):
        multiscale = facts["multiscales"][0]
        array: Any = node[multiscale["datasets"][0]["path"]]
        axes = _described_axes(multiscale)
    else:
        array, axes = node, _plain_axes(path, node)
    spatial = [place for place, axis in enumerate(axes) if axis.type == "space"]
    if len(axes) != len(array.shape) or len(spatial) not in (2, 3) or not min(array.shape):
        listed = ", ".join(axis.name for axis in axes)
        raise FileFormatError(f"{path.name} has the axes {listed} and the shape {array.shape}: no image.")
    if {axes[place].name for place in spatial} <= set("zyx"):
        spatial.sort(key=lambda place: axes[place].name, reverse=True)
    own = facts.get("voxlearn", {})
    if "affine" in own:
        spatial, affine, space = spatial[::-1], np.array(own["affine"], np.float64), Space()
    else:
        spatial = spatial[len(spatial) == 3 and array.shape[spatial[0]] == 1 :]
        affine, space = _geometry(path, [axes[place] for place in spatial])
    times = [place for place, axis in enumerate(axes) if axis.type == "time"]
    chosen = request.pick_time(path, array.shape[times[0]] if times else 1)
    names = {
        int(entry["label-value"]): str(entry["name"])
        for entry in facts.get("image-label", {}).get("properties", ())
        if "name" in entry
    }
    provenance = Provenance(path, own.get("modality"), own.get("colour", False), label_names=names)
    provenance = provenance.with_facts(own.get("facts", ""))
    return StoredImage(array, tuple(spatial), affine, space, provenance, dict.fromkeys(times[:1], chosen))


def write(image: Image, path: Path) -> None:
    image = image.with_data(storable(image.data), image.provenance)
    with filling(image, path, image.shape) as pyramid:
        pyramid.write(whole_box(image.shape), image.data)


@contextmanager
def filling(like: Image, path: Path, sides: Sequence[int]) -> Iterator["Pyramid"]:
    """A new image to be written in boxes of these `sides`. Its coarser levels are made at the end."""
    pyramid = Pyramid.create(path, like, sides)
    yield pyramid
    for level in range(1, len(pyramid.levels)):
        map_threads(partial(pyramid.shrink, level), pyramid.chunks(level))


@dataclass(frozen=True)
class Pyramid:
    """A new image's levels, as [channel,] [z,] y, x. Each takes every second voxel of the one before."""

    levels: tuple[Any, ...]
    ndim: int
    transposed: bool
    """The image's first axis is x, as a scan's is."""

    @classmethod
    def create(cls, path: Path, like: Image, sides: Sequence[int]) -> Self:
        """An image like `like`, to be filled in boxes of these `sides`. Chunks already at `path` stay."""
        order = slice(None, None, -1 if like.space.placed else 1)
        shapes, grain = [like.shape[order]], _dividing(sides[order], like.shape[order])
        while max(shapes[-1]) > _LONGEST_IN_COARSEST:
            shapes.append(tuple((length + 1) // 2 for length in shapes[-1]))
        for metadata in [*path.glob(".z*"), *path.glob("*/.z*")]:  # a power cut may have left them empty
            metadata.unlink()
        attributes = _new_attributes(like, len(shapes), order)
        group = zarr.create_group(path.absolute(), zarr_format=2, attributes=attributes)
        channels = (like.channel_count,) * like.multichannel
        levels = []
        for level, shape in enumerate(shapes):
            chunks = (*[1] * len(channels), *map(min, grain, shape))
            array = group.create_array(
                str(level), shape=(*channels, *shape), dtype=like.data.dtype, chunks=chunks, **_ENCODING
            )
            levels.append(array)
        return cls(tuple(levels), like.ndim, like.space.placed)

    def read(self, box: Box) -> NDArray[Any]:
        """A box of the finest level."""
        if self.transposed:
            return self.levels[0][..., *box[::-1]].T
        values = self.levels[0][..., *box]
        return np.moveaxis(values, 0, -1) if values.ndim > self.ndim else values

    def write(self, box: Box, values: NDArray[Any]) -> None:
        """Fill a box of the finest level. Boxes that are written at the same time must share no chunk."""
        if self.transposed:
            box, values = box[::-1], values.T
        elif values.ndim > self.ndim:
            values = np.moveaxis(values, -1, 0)
        self._store(0, box, values)

    def chunks(self, level: int) -> list[Box]:
        return cut(self.levels[level].shape, self.levels[level].chunks)

    def shrink(self, level: int, chunk: Box) -> None:
        """Fill one of a level's `chunks` from the finished level before it."""
        channels, place = chunk[: -self.ndim], chunk[-self.ndim :]
        doubled = (slice(2 * span.start, 2 * span.stop, 2) for span in place)
        self._store(level, chunk, self.levels[level - 1][*channels, *doubled])

    def _store(self, level: int, box: Box, values: NDArray[Any]) -> None:
        try:
            self.levels[level][..., *box] = values
        except OSError as error:
            raise OutputError(
                f"Cannot write in {self.levels[0].store.root.parent}: {error.strerror}."
            ) from error


@dataclass(frozen=True)
class _Axis:
    name: str
    type: str | None
    unit: str | None = None
    step: float = 1
    origin: float = 0


def _choose(path: Path, request: Request) -> Any:
    """The image itself, or one of those in it, as bioformats2raw and `zarr.group` store them."""
    if not path.is_dir():
        raise FileFormatError(f"{path.name} is a file, but Zarr is read from a folder. Unpack it first.")
    if (node := _image_at(path)) is not None:
        return node
    children = [child for child in path.iterdir() if child.is_dir() and _image_at(child) is not None]
    children.sort(key=lambda child: (len(child.name), child.name))
    if not children:
        raise FileFormatError(
            f"{path.name} holds no Zarr image at its top. For a plate, give the folder of one field, such "
            f"as {path.name}/A/1/0."
        )
    chosen = request.pick_series(path, [Option(child.name, [child.name]) for child in children])
    return _image_at(children[chosen])


def _image_at(folder: Path) -> Any:
    """The array or multiscale group in a folder, if it is one."""
    try:
        node = zarr.open(folder.absolute(), mode="r")
    except FileNotFoundError:
        return None
    return node if isinstance(node, zarr.Array) or "multiscales" in _attributes_of(node) else None


def _attributes_of(node: Any) -> dict[str, Any]:
    """With OME's part at the top, as before version 0.5."""
    return {**node.attrs, **node.attrs.get("ome", {})}


def _described_axes(multiscale: dict[str, Any]) -> list[_Axis]:
    """Versions before 0.4 give only names, or nothing; from 0.6 on, axes belong to a coordinate system."""
    listed = multiscale.get("coordinateSystems", [multiscale])[0].get("axes", "tczyx")
    listed = [{"name": axis} if isinstance(axis, str) else axis for axis in listed]
    steps, origins = np.ones(len(listed)), np.zeros(len(listed))
    for owner in (multiscale["datasets"][0], multiscale):
        for outer in owner.get("coordinateTransformations") or ():
            for transform in outer.get("transformations", [outer]):
                scale = transform.get("scale", 1)
                steps, origins = steps * scale, origins * scale + transform.get("translation", 0)
    names = [axis["name"].lower() for axis in listed]
    return [
        _Axis(name, axis.get("type") or _TYPES.get(name), axis.get("unit"), step, origin)
        for name, axis, step, origin in zip(names, listed, steps, origins, strict=True)
    ]


def _plain_axes(path: Path, array: Any) -> list[_Axis]:
    names = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    spelled = [str(name).lower() for name in names or ()]
    if spelled and set(spelled) <= _TYPES.keys():
        return [_Axis(name, _TYPES[name]) for name in spelled]
    if max(array.shape[:-3], default=1) > 1:
        raise FileFormatError(
            f"{path.name} has shape {array.shape} and does not say which axes are slices, channels and "
            "time. Give the OME-Zarr folder that holds it, or save it as OME-Zarr."
        )
    return [_Axis(name, _TYPES[name]) for name in "tczyx"[-len(array.shape) :]]


def _geometry(path: Path, axes: list[_Axis]) -> tuple[np.ndarray, Space]:
    lengths = [millimetres(axis.unit) for axis in axes]
    unit = axes[-1].unit if lengths[-1] else None
    if len(axes) == 3 and unit and not axes[0].unit and axes[0].step == 1:
        return picture_affine((1, 1, 1)), space_without_depth(path.name, axes[-1].step * (lengths[-1] or 1))
    scaled = unit is not None or any(axis.step != 1 for axis in axes)
    if scaled and unit is None:
        note(f"{path.name} gives its scale without a unit, so sizes are given as if that were mm.")
    factors = np.array([length or lengths[-1] or 1 for length in lengths])
    steps, origins = factors * [axis.step for axis in axes], factors * [axis.origin for axis in axes]
    affine = picture_affine(steps.tolist())
    affine[:, 3] += affine[:, : len(axes)] @ (origins / np.where(steps, steps, 1))
    return affine, Space(placed=False, scaled=scaled, unit=unit)


def _dividing(sides: Sequence[int], shape: Sequence[int]) -> tuple[int, ...]:
    """A chunk's shape such that no chunk lies in two boxes."""
    grain = list(sides)
    while math.prod(grain) > _CHUNK_VOXELS:
        free = [axis for axis, side in enumerate(grain) if side % 2 == 0 or sides[axis] == shape[axis]]
        if not free or grain[longest := max(free, key=grain.__getitem__)] <= 16:
            break
        grain[longest] = (grain[longest] + 1) // 2
    return tuple(grain)


def _new_attributes(image: Image, levels: int, order: slice) -> dict[str, Any]:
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
        "facts": image.facts,
    }
    names = [{"label-value": int(value), "name": name} for value, name in provenance.label_names.items()]
    labels = {"version": "0.4", **({"properties": names} if names else {})}
    return {
        "multiscales": [{"version": "0.4", "name": "image", "axes": axes, "datasets": datasets}],
        "voxlearn": {name: value for name, value in own.items() if value},
        **({"image-label": labels} if provenance.labels or names else {}),
    }
