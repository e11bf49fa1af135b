"""Keeping a scan's geometry in a PNG or TIFF file, as a line of text that other programs ignore.

Such a file is written turned the way that ITK would place it, so it looks right in any viewer. Reading the
note turns it back, so that labels saved as a picture still fit their scan. The note's numbers are: whether
the image has a position (1), the picture's affine (12), the original's axes (9) and the picture's shape.
"""

from pathlib import Path

import numpy as np

from voxlearn.images.axes import turned_to
from voxlearn.images.grid import long_axes
from voxlearn.images.image import Image, Space, unit_steps
from voxlearn.images.pictures import has_plain_affine, picture_affine
from voxlearn.io.stored import StoredImage
from voxlearn.runtime.messages import note

PNG_KEY = "voxlearn_geometry"
TIFF_TAG = 65431  # in the range that TIFF leaves for private use


def as_picture(image: Image, path: Path) -> tuple[Image, str | None]:
    """The image in [page,] row, column order, and the note that undoes that."""
    if not image.space.scaled:
        return image, None
    picture = image
    if image.space.placed:
        kind = path.suffix[1:].upper()
        note(f"A {kind} file has no field for position or orientation; only voxlearn will read them from it.")
        if not (has_plain_affine(image) or (image.ndim == 2 and image.space.dicom_files)):
            directions = picture_affine((1, 1, 1))[:3, :3]
            picture = turned_to(image, directions * [-1 if image.ndim == 2 else 1, 1, 1])
    numbers = [image.space.placed, *picture.affine[:3].flat, *image.affine[:3, :3].flat, *picture.shape]
    return picture, " ".join(repr(float(number)) for number in numbers)


def restored(picture: Image, text: str | None) -> Image:
    """The image that `as_picture` was given, unless there is no note or the picture was resized since."""
    return views[1] if (views := _placed_and_turned(picture, text)) else picture


def restored_in_file(picture: StoredImage, text: str | None) -> StoredImage | None:
    """As `restored`, for an image that is read by chunk; None if an axis of length 1 has to be put back."""
    if not (views := _placed_and_turned(picture.outline, text)):
        return picture
    placed, original = views
    return picture.with_grid(placed).matched(original) if placed.shape == picture.shape else None


def _placed_and_turned(picture: Image, text: str | None) -> tuple[Image, Image] | None:
    numbers = [float(word) for word in (text or "").split()]
    shape = tuple(int(length) for length in numbers[22:])
    if not shape or long_axes(shape) != long_axes(picture.shape):
        return None
    affine = np.reshape([*numbers[1:13], 0, 0, 0, 1], (4, 4))
    data = picture.data.reshape(shape + picture.data.shape[picture.ndim :])
    placed = picture.moved(affine, data, Space(placed=bool(numbers[0])))
    return placed, turned_to(placed, unit_steps(np.reshape(numbers[13:22], (3, 3))))
