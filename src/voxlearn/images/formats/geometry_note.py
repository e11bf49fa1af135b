"""Keeping a scan's geometry in a PNG or TIFF file, as a line of text that other programs ignore.

Such a file is written turned the way that ITK would place it, so it looks right in any viewer. Reading the
note turns it back, so that labels saved as a picture still fit their scan.
"""

from pathlib import Path

import numpy as np

from voxlearn.images.grid import long_axes, turned_to
from voxlearn.images.image import Image, Space
from voxlearn.images.pictures import is_typed_in, picture_affine
from voxlearn.runtime.remarks import note

KEY = "voxlearn_geometry"


def as_picture(image: Image, path: Path) -> tuple[Image, str | None]:
    """The image in [page,] row, column order, and the note that undoes that."""
    if not image.space.scaled:
        return image, None
    stored = image
    if image.space.placed and not is_typed_in(image) and not (image.ndim == 2 and image.space.dicom_files):
        directions = picture_affine((1, 1, 1))[:3, :3]
        stored = turned_to(image, directions * [-1 if image.ndim == 2 else 1, 1, 1])
    if image.space.placed:
        kind = path.suffix[1:].upper()
        note(f"A {kind} file has no field for position or orientation; only voxlearn will read them from it.")
    numbers = [int(image.space.placed), *stored.affine[:3].flat, *image.affine[:3, :3].flat, *stored.shape]
    return stored, " ".join(repr(float(number)) for number in numbers)


def restored(picture: Image, text: str | None) -> Image:
    """The image that `as_picture` was given, unless there is no note or the picture was resized since."""
    numbers = [float(word) for word in (text or "").split()]
    shape = tuple(int(length) for length in numbers[22:])
    if not shape or long_axes(shape) != long_axes(picture.shape):
        return picture
    stored = Image(
        picture.data.reshape(shape + picture.data.shape[picture.ndim :]),
        np.reshape([*numbers[1:13], 0, 0, 0, 1], (4, 4)),
        multichannel=picture.multichannel,
        provenance=picture.provenance,
        space=Space(placed=bool(numbers[0])),
    )
    steps = np.reshape(numbers[13:22], (3, 3))
    return turned_to(stored, steps / np.linalg.norm(steps, axis=0))
