"""Smoothed intensities for formats that hold only whole numbers."""

from pathlib import Path

import numpy as np

from voxlearn.images.files import ending
from voxlearn.images.image import Image


def rounded_for(path: Path, image: Image, source: Image) -> Image:
    """`image`, rounded if it is bound for a PNG file and was made from whole numbers."""
    if ending(path) != ".png" or source.data.dtype.kind == "f":
        return image
    return image.with_data(np.rint(image.data), image.provenance)
