"""An image's values at the voxel centres of another grid.

As in ITK, an image reaches half a voxel beyond its outermost centres. The new grid is filled in slabs, on
the thread pool, so the memory beside the result does not grow with the image.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.radiomics.separable_resampling import with_nearest_known
from voxlearn.algorithms.registration.pyramid import values_at
from voxlearn.algorithms.volumes.boxes import Box, box_lengths, cut, slab_shape
from voxlearn.images.grid import as_volume
from voxlearn.images.image import Image
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.threads import map_threads

Points = NDArray[np.float64]
"""Three rows of coordinates."""
WorldTransform = NDArray[np.float64] | Callable[[Points], Points]
"""A 4x4 matrix or a function that takes RAS points, in mm, of the new grid to those of the image."""
Interpolation = Literal["nearest", "linear", "cubic"]

_TIE = 1e-4  # in voxels: a centre on the border of two voxels takes the later one, despite rounding
_SLAB_VOXELS = 2**16


def resample(
    image: Image,
    like: Image,
    transform: WorldTransform | None = None,
    *,
    interpolation: Interpolation = "linear",
    outside: float | None = None,
) -> Image:
    """Put an image on another grid.

    Parameters
    ----------
    image
        The values, in any number of channels.
    like
        The new grid. Its values are not read.
    transform
        Takes points of `like` to points of `image`. By default the two lie in one space. A function is
        called from several threads.
    interpolation
        "nearest" keeps the type, and suits labels. The others give floats, and NaN where a voxel that is
        not finite would have a linear weight.
    outside
        The value where `image` does not reach. By default 0 for "nearest", and else NaN.

    Returns
    -------
    Image
        On the grid of `like`, with the provenance of `image`.

    Examples
    --------
    >>> ramp = Image(np.array([[0.0, 4.0]]), np.diag([1, 2, 1, 1]))
    >>> resample(ramp, Image(np.zeros((1, 4)), np.eye(4))).data.tolist()
    [[0.0, 2.0, 4.0, nan]]
    """
    check_choice("interpolation", interpolation, get_args(Interpolation))
    dtype, default = image.data.dtype, 0.0
    if interpolation != "nearest":
        dtype, default = np.result_type(dtype, np.float32), np.nan
    copied = 0 if interpolation == "nearest" else image.data.size
    require_memory(
        dtype.itemsize * (copied + math.prod(like.shape) * image.channel_count),
        purpose=f"Resampling {image.name} onto the grid of {like.name}",
        instead="Crop them, or use a coarser grid.",
    )
    samplers = [_sampler(as_volume(channel), interpolation) for channel in image.channels()]
    shape = as_volume(like).shape[:3]
    output = np.empty((*shape, len(samplers)), dtype, order="F")

    def fill(box: Box) -> None:
        places = _places(box, image, like, transform)
        missed = ~is_inside(places, image)
        np.copyto(places, 0, where=missed)
        for channel, sample in enumerate(samplers):
            values = sample(places)
            values[missed] = default if outside is None else outside
            output[..., channel][box] = values.reshape(box_lengths(box), order="F")

    map_threads(fill, _slabs(shape))
    data = output.reshape(like.shape + image.data.shape[image.ndim :], order="F")
    return like.with_data(data, image.provenance)


def overlaps(image: Image, like: Image, transform: WorldTransform | None = None) -> bool:
    """Whether `image` reaches any voxel of `like`. A sparse look mostly tells."""
    shape = as_volume(like).shape[:3]
    sparse = tuple(slice(0, length, 1 + length // 16) for length in shape)
    boxes = (sparse, *_slabs(shape))
    return any(is_inside(_places(box, image, like, transform), image).any() for box in boxes)


def is_inside(places: Points, image: Image) -> NDArray[np.bool_]:
    """Which places, given as indices of `image`, it covers."""
    ends = np.reshape(as_volume(image).shape[:3], (3, 1)) - (0.5 + _TIE)
    return np.logical_and.reduce((places >= -0.5 - _TIE) & (places < ends))


def _slabs(shape: tuple[int, ...]) -> list[Box]:
    return cut(shape, slab_shape(shape[::-1], _SLAB_VOXELS)[::-1])


def _places(box: Box, image: Image, like: Image, transform: WorldTransform | None) -> Points:
    """Where a box's voxels lie among those of `image`. The first axis runs fastest."""
    to_indices = np.linalg.inv(image.affine)
    if callable(transform):
        return moved_points(to_indices, transform(box_points(box, like.affine)))
    if transform is not None:
        to_indices = to_indices @ transform
    return box_points(box, to_indices @ like.affine)


def moved_points(matrix: NDArray[Any], points: Points) -> Points:
    """Points, taken through a 4x4 matrix."""
    moved = np.einsum("ij,jn->in", matrix[:3, :3], points)
    moved += matrix[:3, 3:]
    return moved


def box_points(box: Box, matrix: NDArray[Any]) -> Points:
    """Where `matrix` takes a box's voxels. The first axis runs fastest."""
    z, y, x = np.ogrid[box[::-1]]
    along_x, along_y, along_z, origin = matrix[:3].T[..., None, None, None]
    return (origin + along_z * z + along_y * y + along_x * x).reshape(3, -1)


def _sampler(volume: NDArray[Any], interpolation: Interpolation) -> Callable[[Points], NDArray[Any]]:
    """The function that gives a volume's values at places inside it."""
    if interpolation == "nearest":
        return lambda places: volume[tuple((places + (0.5 + _TIE)).astype(np.intp))]
    dtype = np.result_type(volume.dtype, np.float32)
    unknown = ~np.isfinite(volume)
    if unknown.all():
        return lambda places: np.full(places.shape[1], np.nan, dtype)
    if interpolation == "linear" and not unknown.any():
        if volume.flags.c_contiguous:
            return partial(values_at, volume.astype(dtype, copy=False))
        turned = np.ascontiguousarray(volume.T, dtype)
        return lambda places: values_at(turned, places[::-1])
    if unknown.any():  # NaN would spread even where its weight is 0
        filled = _sampler(with_nearest_known(volume, unknown), interpolation)
        share = _sampler(unknown, "linear")
        return lambda places: np.where(share(places) > _TIE, np.nan, filled(places))
    from scipy import ndimage

    coefficients = ndimage.spline_filter(volume.astype(dtype, copy=False), output=dtype, mode="mirror")
    return partial(ndimage.map_coordinates, coefficients, mode="mirror", prefilter=False)
