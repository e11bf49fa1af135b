"""Images read as labels or as masks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.image import Image
from voxlearn.runtime.errors import InputError

_NEARLY_WHOLE = 0.05  # a scale factor in the file leaves labels such as 2.9999


def label_array(image: Image) -> NDArray[np.integer[Any]]:
    """The image's values as whole numbers from 0 up. NaN counts as 0."""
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


def mask_array(image: Image) -> NDArray[np.bool_]:
    """Where the image is not 0. A map of fractions, from 0 to 1, is cut at half its height."""
    data = _single_channel(image)
    if data.dtype.kind != "f":
        return data if data.dtype == bool else data != 0
    size = np.abs(data)
    height = np.fmax.reduce(size, axis=None)
    return size > (height / 2 if height <= 1 + _NEARLY_WHOLE else _NEARLY_WHOLE)


def label_dtype(largest: int) -> np.dtype[Any]:
    """The smallest type that holds labels up to `largest` and that every viewer reads."""
    return np.dtype(np.uint8 if largest < 2**8 else np.uint16 if largest < 2**16 else np.int32)


def _single_channel(image: Image) -> NDArray[Any]:
    if image.channel_count > 1:
        raise InputError(f"{image.name} has {image.channel_count} channels; a mask or label image has one.")
    return image.channels()[0].data
