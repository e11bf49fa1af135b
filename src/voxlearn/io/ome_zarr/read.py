"""Reading the finest level of an OME-Zarr image, or a plain Zarr array.

Like a TIFF stack, it is read as [slice,] row, column[, channel] and has no position in a patient, unless
voxlearn wrote it from a scan.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from voxlearn.images.image import Image, Provenance, Space
from voxlearn.images.pictures import picture_affine
from voxlearn.images.units import millimetres
from voxlearn.io.limits import check_size
from voxlearn.io.ome_zarr.arrays import attributes, is_array, open_array
from voxlearn.io.request import Option, Request
from voxlearn.io.stored import FileArray, StoredImage
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.messages import note

_TYPES = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}


@dataclass(frozen=True)
class _Axis:
    name: str
    type: str | None
    unit: str | None = None
    step: float = 1
    origin: float = 0


def read(path: Path, request: Request) -> Image:
    stored = open_stored(path, request)
    outline = stored.outline.data
    check_size(path, outline.shape, outline.itemsize)
    image = stored.read()
    return image.with_data(np.require(image.data, requirements="W"), image.provenance)


def open_stored(path: Path, request: Request) -> StoredImage:
    node = _choose(path, request)
    facts = attributes(node)
    if "multiscales" in facts:
        multiscale = facts["multiscales"][0]
        array = open_array(_within(node, multiscale["datasets"][0]["path"]))
        axes = _described_axes(multiscale)
    else:
        array = open_array(node)
        axes = _plain_axes(path, array, facts.get("_ARRAY_DIMENSIONS"))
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
    return StoredImage(array, tuple(spatial), affine, space, provenance, dict.fromkeys(times[:1], chosen))


def _choose(path: Path, request: Request) -> Path:
    """The image itself, or one of those in it, as bioformats2raw and `zarr.group` store them."""
    if not path.is_dir():
        raise FileFormatError(f"{path.name} is a file, but Zarr is read from a folder. Unpack it first.")
    if _is_image(path):
        return path
    children = [child for child in path.iterdir() if child.is_dir() and _is_image(child)]
    children.sort(key=lambda child: (len(child.name), child.name))
    if not children:
        raise FileFormatError(
            f"{path.name} holds no Zarr image at its top. For a plate, give the folder of one field, such "
            f"as {path.name}/A/1/0."
        )
    return children[request.pick_series(path, [Option(child.name, [child.name]) for child in children])]


def _is_image(node: Path) -> bool:
    return is_array(node) or "multiscales" in attributes(node)


def _within(node: Path, name: str) -> Path:
    if ".." in Path(name).parts or Path(name).is_absolute():
        raise ValueError(f"its array {name} lies outside it")
    return node / name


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


def _plain_axes(path: Path, array: FileArray, names: list[str] | None) -> list[_Axis]:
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
    scaled = unit is not None or any(axis.step != 1 for axis in axes)
    if scaled and unit is None:
        note(f"{path.name} gives its scale without a unit, so sizes are given as if that were mm.")
    factors = np.array([length or lengths[-1] or 1 for length in lengths])
    steps, origins = factors * [axis.step for axis in axes], factors * [axis.origin for axis in axes]
    affine = picture_affine(steps.tolist())
    affine[:, 3] += affine[:, : len(axes)] @ (origins / np.where(steps, steps, 1))
    return affine, Space(placed=False, scaled=scaled, unit=unit)
