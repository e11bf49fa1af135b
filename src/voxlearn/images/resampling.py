"""An image's values at the voxel centres of another grid.

As in ITK, an image reaches half a voxel beyond its outermost centres. The new grid is filled in slabs, on
the thread pool, so the memory beside the result does not grow with the image.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box, box_lengths, cut, slab_shape
from voxlearn.images.grid import as_volume
from voxlearn.images.image import Image
from voxlearn.runtime.checks import check_choice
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
    samplers = [_sampler(as_volume(channel), interpolation) for channel in image.channels()]
    shape = as_volume(like).shape[:3]
    output = np.empty((*shape, len(samplers)), dtype, order="F")

    def fill(box: Box) -> None:
        places = _places(box, image, like, transform)
        missed = ~is_inside(places, image)
        places[:, missed] = 0
        for channel, sample in enumerate(samplers):
            values = sample(places)
            values[missed] = default if outside is None else outside
            output[..., channel][box] = values.reshape(box_lengths(box), order="F")

    map_threads(fill, cut(shape, slab_shape(shape[::-1], _SLAB_VOXELS)[::-1]))
    data = output.reshape(like.shape + image.data.shape[image.ndim :], order="F")
    return like.with_data(data, image.provenance)


def is_inside(places: Points, image: Image) -> NDArray[np.bool_]:
    """Which places, given as indices of `image`, it covers."""
    ends = np.reshape(as_volume(image).shape[:3], (3, 1)) - (0.5 + _TIE)
    return np.logical_and.reduce((places >= -0.5 - _TIE) & (places < ends))


def _places(box: Box, image: Image, like: Image, transform: WorldTransform | None) -> Points:
    """Where a box's voxels lie among those of `image`. The first axis runs fastest."""
    to_indices = np.linalg.inv(image.affine)
    if callable(transform):
        points = transform(_box_points(box, like.affine))
        return np.einsum("ij,jn->in", to_indices[:3, :3], points) + to_indices[:3, 3:]
    if transform is not None:
        to_indices = to_indices @ transform
    return _box_points(box, to_indices @ like.affine)


def _box_points(box: Box, matrix: NDArray[Any]) -> Points:
    z, y, x = np.ogrid[box[::-1]]
    along_x, along_y, along_z, origin = matrix[:3].T[..., None, None, None]
    return (origin + along_z * z + along_y * y + along_x * x).reshape(3, -1)


def _sampler(volume: NDArray[Any], interpolation: Interpolation) -> Callable[[Points], NDArray[Any]]:
    """The function that gives a volume's values at places inside it."""
    if interpolation == "nearest":
        return lambda places: volume[tuple((places + (0.5 + _TIE)).astype(np.intp))]
    from scipy import ndimage

    dtype = np.result_type(volume.dtype, np.float32)
    volume = volume.astype(dtype, copy=False)
    linear = partial(ndimage.map_coordinates, order=1, mode="nearest")
    unknown = ~np.isfinite(volume)
    if unknown.any() and not unknown.all():  # SciPy would spread NaN even where its weight is 0
        nearest = ndimage.distance_transform_edt(unknown, return_distances=False, return_indices=True)
        filled = _sampler(volume[tuple(nearest)], interpolation)
        return lambda places: np.where(linear(unknown, places, output=dtype) > _TIE, np.nan, filled(places))
    if interpolation == "linear":
        return partial(linear, volume)
    coefficients = ndimage.spline_filter(volume, output=dtype, mode="mirror")
    return partial(ndimage.map_coordinates, coefficients, mode="mirror", prefilter=False)
