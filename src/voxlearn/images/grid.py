"""Matching images in world space."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.axes import Axes
from voxlearn.images.image import Image
from voxlearn.images.pictures import has_plain_affine
from voxlearn.runtime.errors import GeometryError

ROUNDING_NOISE = 0.02  # in voxels: headers keep positions as float32 or as short decimals
_WORLD_AXES = ("left-right", "front-back", "head-foot")


def match_grid(image: Image, like: Image) -> Image:
    """`image` on the grid of `like`, with its axes reordered if need be. It is never resampled."""
    if image.has_grid != like.has_grid and (image.reverses_arrays or like.reverses_arrays):
        image = _in_order_of(like, image)
    is_same_grid = image.shape == like.shape and (image.affine == like.affine).all()
    if is_same_grid or match_as_arrays(image, like):
        if long_axes(image.shape) != long_axes(like.shape):
            raise GeometryError(f"{image.name} has shape {image.shape}, but {like.name} has {like.shape}.")
        data = image.data.reshape(like.shape + image.data.shape[image.ndim :])
        return like.with_data(data, image.provenance)

    axes = Axes(image, np.linalg.solve(image.affine, like.affine))
    data, affine = axes.turn(image.data), axes.affine
    if not (image.space.placed and like.space.placed):
        affine = _unknown_steps_from(like, affine)
    shape = as_volume(like).shape[:3]
    if image.provenance.cropped and data.shape[:3] != shape:
        data, affine = _padded(data, affine, like)
    if data.shape[:3] != shape:
        raise GeometryError(
            f"{image.name} is {image!r}, but {like.name} is {like!r}.\n{_way_out(image, like)}"
        )
    offsets = ((affine - like.affine) @ corners(shape))[:3]
    if np.abs(np.linalg.solve(like.affine[:3, :3], offsets)).max() > ROUNDING_NOISE:
        worst = offsets[:, np.linalg.norm(offsets, axis=0).argmax()]
        raise GeometryError(
            f"{image.name} lies {float(f'{np.linalg.norm(worst):.3g}')} mm from {like.name} "
            f"along the {_WORLD_AXES[np.abs(worst).argmax()]} axis.\n{_way_out(image, like)}"
        )
    return like.with_data(data[:, :, 0] if like.ndim == 2 else data, image.provenance)


def as_volume(image: Image) -> NDArray[Any]:
    """The data with three spatial axes: a 2-D image is one slice thick."""
    return image.data[:, :, None] if image.ndim == 2 else image.data


def long_axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The lengths other than 1."""
    return tuple(length for length in shape if length > 1)


def corners(shape: tuple[int, ...]) -> NDArray[np.intp]:
    """The indices of a volume's corner voxels, as columns that an affine can multiply."""
    return np.array([[*corner, 1] for corner in product(*((0, length - 1) for length in shape))]).T


def match_as_arrays(image: Image, like: Image) -> bool:
    """Whether the two can only be laid over each other index by index."""
    if not (image.has_grid and like.has_grid):
        return True
    if image.space.placed == like.space.placed:
        return not image.space.placed and has_plain_affine(image) != has_plain_affine(like)
    placed, picture = (image, like) if image.space.placed else (like, image)
    if has_plain_affine(picture) or (placed.ndim == 2 and placed.space.dicom_files):
        return True
    # A file made from a picture's array may hold its transpose, which only unequal lengths rule out.
    may_be_transposed = placed.provenance.path is not None and len(set(picture.shape)) < picture.ndim
    return has_plain_affine(placed) and not may_be_transposed


def _in_order_of(like: Image, image: Image) -> Image:
    """Of a SimpleITK image and a bare array, the array runs z, y, x, unless only x, y, z fits."""
    if long_axes(image.shape)[::-1] != long_axes(like.shape):
        return image
    bare = like if image.has_grid else image
    fits_both_ways = long_axes(image.shape) == long_axes(like.shape)
    if fits_both_ways and np.isfortran(bare.data):  # as voxlearn's and nibabel's arrays are, and ITK's never
        raise GeometryError(
            f"An array of shape {bare.shape} fits the SimpleITK image both as z, y, x and as x, y, z, and it "
            "is not stored as SimpleITK's arrays are. Give both as images, or both as arrays."
        )
    data = image.data.swapaxes(0, image.ndim - 1)
    return Image(data, multichannel=image.multichannel, provenance=image.provenance)


def _unknown_steps_from(like: Image, affine: NDArray[np.float64]) -> NDArray[np.float64]:
    """Beside a picture, a step of exactly 1 mm means "unknown", and fits any other."""
    own, wanted = (np.linalg.norm(matrix[:3, :3], axis=0) for matrix in (affine, like.affine))
    return affine * [*np.where((own == 1) | (wanted == 1), wanted / own, 1), 1]


def _padded(
    data: NDArray[Any], affine: NDArray[np.float64], like: Image
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Fill out a segmentation that was saved cropped, if it lies inside the grid of `like`."""
    before = np.rint(np.linalg.solve(like.affine, affine[:, 3])[:3]).astype(int)
    after = np.array(as_volume(like).shape[:3]) - data.shape[:3] - before
    if min(*before, *after) < 0:
        return data, affine
    moved = affine.copy()
    moved[:, 3] -= affine[:, :3] @ before
    return np.pad(data, [*zip(before, after, strict=True), *[(0, 0)] * (data.ndim - 3)]), moved


def _way_out(image: Image, like: Image) -> str:
    if not (image.space.placed or like.space.placed):
        return "Pictures must agree in shape and pixel size. Give both one `spacing=`, or add `align=True`."
    if image.space.placed == like.space.placed:
        return (
            f"If both show the same patient in the same position, add `align=True` to resample {image.name}."
        )
    picture = like if image.space.placed else image
    return (
        f"{picture.name} holds no position, so which way round they fit is unknown. Save both in one format, "
        "or save one as .npy with the other's axis order."
    )
