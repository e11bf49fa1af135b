"""SimpleITK's image objects."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.dtypes import storable
from voxlearn.images.grid import as_volume
from voxlearn.images.image import LPS_TO_RAS, Image, Provenance
from voxlearn.images.pictures import space_read_back
from voxlearn.io.stored import StoredImage
from voxlearn.runtime.errors import import_extra

sitk = import_extra("SimpleITK", extra="itk", purpose="Reading or writing NRRD and MHA")

COLOUR_KEY, MODALITY_KEY, SPACING_KEY = "voxlearn_colour", "voxlearn_modality", "voxlearn_spacing"


def to_image(source: Any) -> Image:
    """The `Image` in a SimpleITK object."""
    return from_itk_axes(sitk.GetArrayFromImage(source), source).read()


def from_itk_axes(data: NDArray[Any], source: Any, path: Path | None = None) -> StoredImage:
    """The image in an array of [time,] [z,] y, x[, component], as an ITK image or reader describes it."""
    rank = source.GetDimension()
    ndim = min(rank, 3)
    steps = np.reshape(source.GetDirection(), (rank, rank)) * source.GetSpacing()
    affine = np.eye(4)
    affine[:ndim, :ndim], affine[:ndim, 3] = steps[:ndim, :ndim], source.GetOrigin()[:ndim]
    affine = LPS_TO_RAS @ affine
    modality = (field(source, MODALITY_KEY) or field(source, "0008|0060")).strip()
    provenance = Provenance(path, modality or None, colour=source.HasMetaDataKey(COLOUR_KEY))
    space = space_read_back(affine, source.HasMetaDataKey(SPACING_KEY))
    return StoredImage(data, tuple(range(rank))[::-1][:ndim], affine, space, provenance)


def from_image(image: Image) -> Any:
    """An `Image` as a SimpleITK object."""
    data = in_itk_axes(image)
    target = sitk.GetImageFromArray(data, isVector=image.multichannel)
    ndim, affine = data.ndim - image.multichannel, LPS_TO_RAS @ image.affine
    spacing = np.linalg.norm(affine[:ndim, :ndim], axis=0)
    target.SetSpacing(spacing.tolist())
    target.SetDirection((affine[:ndim, :ndim] / spacing).ravel().tolist())
    target.SetOrigin(affine[:ndim, 3].tolist())
    return target


def in_itk_axes(image: Image) -> NDArray[Any]:
    """The values as [z,] y, x[, component]. A 2-D image off the plane z = 0 becomes a volume of one slice."""
    if image.ndim == 2 and not image.affine[2, [0, 1, 3]].any():
        return storable(image.data).swapaxes(0, 1)
    return storable(as_volume(image)).swapaxes(0, 2)


def field(source: Any, key: str) -> str:
    """A field of an ITK image's or reader's metadata; empty if there is none."""
    return source.GetMetaData(key) if source.HasMetaDataKey(key) else ""


@contextmanager
def itk_errors_as(kind: type[Exception]) -> Iterator[None]:
    """Raise only the cause of an error in ITK, which is the last line of a trace."""
    try:
        yield
    except RuntimeError as error:
        raise kind(str(error).strip().splitlines()[-1]) from error
