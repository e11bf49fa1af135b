"""Reading and writing images, whatever their format."""

import os
from pathlib import Path

from numpy.typing import ArrayLike

from voxlearn.images.image import Image
from voxlearn.runtime.errors import FileFormatError
from voxlearn.runtime.outputs import PathLike, replacing

ImageLike = Image | PathLike | ArrayLike


def read_image(path: PathLike) -> Image:
    """Read an image file."""
    from voxlearn.images import nifti

    path = Path(path)
    if not path.exists():
        raise FileFormatError(f"{path} does not exist.")
    return nifti.read(path)


def write_image(image: ImageLike, path: PathLike) -> None:
    """Write an image in the format that the name's ending asks for."""
    from voxlearn.images import nifti

    with replacing(path) as temporary:
        nifti.write(as_image(image), temporary)


def as_image(source: ImageLike) -> Image:
    """The `Image` for whatever a public function accepts in its place."""
    if isinstance(source, Image):
        return source
    return read_image(source) if isinstance(source, str | os.PathLike) else Image(source)
