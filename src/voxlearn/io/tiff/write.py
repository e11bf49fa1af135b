"""Writing ImageJ's TIFF; or OME-TIFF, if the name asks for it or ImageJ cannot hold the values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from voxlearn.images.dtypes import storable
from voxlearn.images.image import Image
from voxlearn.io import geometry_note
from voxlearn.io.request import Request
from voxlearn.io.stored import StoredImage, is_rgb
from voxlearn.io.tiff.read import open_stored
from voxlearn.runtime.errors import OutputError

_IMAGEJ_TYPES = (np.uint8, np.uint16, np.float32)
_FIXED_UUID = "urn:uuid:00000000-0000-0000-0000-000000000000"  # so that the bytes repeat


def write(image: Image, path: Path) -> None:
    _write(image.with_data(storable(image.data), image.provenance), path, blank=False)


@contextmanager
def filling(like: Image, path: Path, sides: Sequence[int]) -> Iterator[StoredImage | None]:
    """A new file to be written box by box."""
    _write(like, path, blank=True)
    yield open_stored(path, Request())


def _write(image: Image, path: Path, *, blank: bool) -> None:
    picture, note = geometry_note.as_picture(image, path)
    data, axes = picture.data, "ZYX"[-image.ndim :]
    if data.dtype.kind in "iu" and data.itemsize == 8:
        raise OutputError(
            f"TIFF holds whole numbers of up to 32 bits, but {image.name} needs 64. Use .nii.gz."
        )
    if is_rgb(image):
        axes += "S"
    elif image.multichannel:
        data, axes = np.moveaxis(data, -1, -3), axes[:-2] + "CYX"
    ome = ".ome." in path.name.lower()[-10:] or data.dtype not in _IMAGEJ_TYPES or data.nbytes > 2**31
    if data.shape[-1] == 1 and not ome:  # or tifffile would take the one column for a sample
        data, axes = data[..., None], axes + "S"
    options = _ome_options(picture) if ome else _imagej_options(picture)
    options["metadata"]["axes"] = axes
    tifffile.imwrite(
        path,
        None if blank else data,
        shape=data.shape,
        dtype=data.dtype,
        photometric="rgb" if is_rgb(image) else "minisblack",
        extratags=[(geometry_note.TIFF_TAG, "s", 0, note, True)] if note else [],
        **options,
    )


def _ome_options(picture: Image) -> dict[str, Any]:
    steps = picture.spacing[::-1] if picture.space.scaled else ()
    sizes = {f"PhysicalSize{axis}": 1000 * step for axis, step in zip("XYZ", steps, strict=False)}
    return {"ome": True, "metadata": {"UUID": _FIXED_UUID, **sizes}}


def _imagej_options(picture: Image) -> dict[str, Any]:
    if not picture.space.scaled:
        return {"imagej": True, "metadata": {}}
    unit, scale = ("um", 1000) if min(picture.spacing) < 0.02 else ("mm", 1)
    *depth, height, width = (scale * step for step in picture.spacing)
    metadata = {"unit": unit, "spacing": depth[0]} if depth else {"unit": unit}
    return {"imagej": True, "metadata": metadata, "resolution": (1 / width, 1 / height)}
