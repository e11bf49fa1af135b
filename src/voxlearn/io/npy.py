"""NumPy's .npy files: a bare array, which takes the grid of any image that it is used with."""

import math
from pathlib import Path

import numpy as np
import numpy.lib.format as npy

from voxlearn.images.image import Image, Provenance
from voxlearn.io.limits import check_length, check_size
from voxlearn.io.request import Request
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.messages import warn


def read(path: Path, request: Request) -> Image:
    """Read two or three spatial axes, and channels if there is a fourth. Nothing is ever unpickled."""
    with path.open("rb") as file:
        first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.kind not in "biuf":
            raise FileFormatError(f"{path.name} holds {dtype} values; an image needs real numbers.")
        check_size(path, shape, dtype.itemsize)
        check_length(path, file.tell() + math.prod(shape) * dtype.itemsize)
    data = np.load(path, allow_pickle=False).astype(dtype.newbyteorder("="), copy=False)
    image = Image(data, provenance=Provenance(path))
    return image if request.time is None else image.channel(request.pick_time(path, image.channel_count))


def write(image: Image, path: Path) -> None:
    """Write the array as it is."""
    if image.space.scaled:
        warn("A .npy file holds no spacing, position or orientation. To keep them, use .nii.gz.")
    if image.ndim == 2 and image.multichannel:
        warn("A .npy file cannot mark its third axis as channels, so it will read back as a volume.")
    with path.open("wb") as file:
        np.save(file, image.data)
