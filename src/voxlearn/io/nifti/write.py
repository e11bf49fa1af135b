"""Writing .nii and .nii.gz files, with the values unscaled and in their own type."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.dtypes import storable
from voxlearn.images.image import Image
from voxlearn.images.pictures import note_unknown_spacing
from voxlearn.io.nifti.header import new_header
from voxlearn.io.nifti.read import open_stored
from voxlearn.io.request import Request
from voxlearn.io.stored import StoredImage, is_rgb
from voxlearn.io.voxel_bytes import SLAB_BYTES, Bytes, deflated, slabs_of

_RGB = np.dtype([(colour, np.uint8) for colour in "RGB"])


def write(image: Image, path: Path) -> None:
    if image.ndim == 2 and image.space.dicom_files and image.affine[2, :2].any():
        image = image.moved(image.affine, image.data[:, :, None])  # ITK opens 2-D files only if axial
    header, data = _contents(image.with_data(storable(image.data), image.provenance))
    _save(chain([header], slabs_of(data)), path)


@contextmanager
def filling(like: Image, path: Path, sides: Sequence[int]) -> Iterator[StoredImage | None]:
    """A new file to be written box by box. A .nii.gz is compressed from a .nii beside it at the end."""
    header, data = _contents(like)
    plain = path.with_suffix("") if _is_gzipped(path) else path
    try:
        with plain.open("wb") as file:
            file.write(header)
            file.truncate(len(header) + data.nbytes)
        yield open_stored(plain, Request())
        if plain != path:
            with plain.open("rb") as file:
                _save(iter(partial(file.read, SLAB_BYTES), b""), path)
    finally:
        if plain != path:
            plain.unlink(missing_ok=True)


def in_nifti_axes(image: Image) -> NDArray[Any]:
    """The values with a 2-D image's channels on the fifth axis, where they cannot pass for slices."""
    return image.data[:, :, None, None] if image.ndim == 2 and image.multichannel else image.data


def _contents(image: Image) -> tuple[bytes, NDArray[Any]]:
    """The header, and a view of the values in the order of the file."""
    note_unknown_spacing(image)
    if is_rgb(image):
        return new_header(image, image.shape, _RGB), np.moveaxis(image.data, -1, 0).T
    data = in_nifti_axes(image)
    return new_header(image, data.shape, data.dtype), data.T


def _save(parts: Iterable[Bytes], path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(deflated(parts, gzip=True) if _is_gzipped(path) else parts)


def _is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
