"""Images read as labels or as masks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.image import Image
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note

_NEARLY_WHOLE = 0.05  # a scale factor in the file leaves labels such as 2.9999
_MOST_COLOURS = 255


def label_array(image: Image) -> NDArray[np.integer[Any]]:
    """The image's values as whole numbers from 0 up. NaN counts as 0, and colours are numbered from 1."""
    if image.provenance.lossy:
        note(f"JPEG has blurred the values of {image.name}, so it is read as one region: its bright part.")
        return mask_array(image).view(np.uint8)
    if image.provenance.colour:
        return _numbered_colours(image)
    data = _single_channel(image)
    if data.dtype == bool:
        return data.view(np.uint8)
    if data.dtype.kind == "f":
        data = np.nan_to_num(data)
        whole = np.rint(data)
        if np.abs(data - whole).max() > _NEARLY_WHOLE or np.abs(whole).max() >= 2**31:
            raise InputError(f"{image.name} should hold labels, but its values are not whole numbers.")
        data = whole.astype(np.int32)
    if data.dtype.kind == "i" and data.min() < 0:
        raise InputError(f"{image.name} should hold labels from 0 up, but it holds {data.min()}.")
    return data


def mask_array(image: Image, height: float | None = None) -> NDArray[np.bool_]:
    """Where the image is not 0. A map of fractions, from 0 to 1, is cut at half its largest value.

    For a part of an image, give the `mask_height` of the whole.
    """
    if image.provenance.lossy:
        brightness = image.data.max(axis=-1) if image.multichannel else image.data
        return brightness > brightness.max() / 2
    if image.provenance.colour:
        return _colour_codes(image) != 0
    data = _single_channel(image)
    if data.dtype.kind != "f":
        return data if data.dtype == bool else data != 0
    height = mask_height(image) if height is None else height
    return np.abs(data) > (height / 2 if height <= 1 + _NEARLY_WHOLE else _NEARLY_WHOLE)


def mask_height(image: Image) -> float:
    """The largest absolute value."""
    return float(np.fmax.reduce(np.abs(image.data), axis=None, initial=0))


def label_dtype(largest: int) -> np.dtype[Any]:
    """The smallest type that holds labels up to `largest` and that every viewer reads."""
    return np.dtype(np.uint8 if largest < 2**8 else np.uint16 if largest < 2**16 else np.int32)


def _colour_codes(image: Image) -> NDArray[np.int64]:
    """One number for each colour, and 0 for the background: black, or white if nothing is black."""
    codes = image.data.astype(np.int64) @ np.array([1, 2**16, 2**32], np.int64)
    if codes.all():
        codes[(image.data == image.data.max()).all(axis=-1)] = 0
    return codes


def _numbered_colours(image: Image) -> NDArray[np.uint8]:
    codes = _colour_codes(image)
    colours = np.union1d(codes[codes != 0], [0])
    if len(colours) - 1 > _MOST_COLOURS:
        raise InputError(f"{image.name} should hold labels, but it is a picture of {len(colours):,} colours.")
    if len(colours) > 2:
        listed = ", ".join(
            f"{label} is RGB {code & 0xFFFF} {code >> 16 & 0xFFFF} {code >> 32}"
            for label, code in enumerate(colours[1:9].tolist(), 1)
        )
        note(f"The {len(colours) - 1} colours of {image.name} were numbered: {listed}.")
    return np.searchsorted(colours, codes).astype(np.uint8)


def _single_channel(image: Image) -> NDArray[Any]:
    if image.channel_count > 1:
        raise InputError(f"{image.name} has {image.channel_count} channels; a mask or label image has one.")
    return image.channel(0).data
