"""Matching images in world space, and turning them the way that readers look at them."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.image import Image
from voxlearn.runtime.errors import GeometryError

_ROUNDING_NOISE = 0.02  # in voxels: headers keep positions as float32 or as short decimals
_WORLD_AXES = ("left-right", "front-back", "head-foot")


def match_grid(image: Image, like: Image) -> Image:
    """`image` on the grid of `like`, with its axes reordered if need be. It is never resampled."""
    if not (image.has_grid and like.has_grid):
        if image.shape != like.shape:
            raise GeometryError(f"{image.name} has shape {image.shape}, but {like.name} has {like.shape}.")
        return like.with_data(image.data, image.provenance)

    data = as_volume(image)
    shape = as_volume(like).shape[:3]
    steps = np.linalg.solve(image.affine, like.affine)[:3, :3]
    data, affine = _reordered(data, image.affine, steps)
    corners = np.array([[*corner, 1] for corner in product(*((0, length - 1) for length in shape))]).T
    offsets = ((affine - like.affine) @ corners)[:3]
    way_out = f"If both show the same patient in the same position, add --align to resample {image.name}."
    if data.shape[:3] != shape:
        raise GeometryError(f"{image.name} is {image!r}, but {like.name} is {like!r}.\n{way_out}")
    if np.abs(np.linalg.solve(like.affine[:3, :3], offsets)).max() > _ROUNDING_NOISE:
        worst = offsets[:, np.linalg.norm(offsets, axis=0).argmax()]
        raise GeometryError(
            f"{image.name} lies {float(f'{np.linalg.norm(worst):.3g}')} mm from {like.name} "
            f"along the {_WORLD_AXES[np.abs(worst).argmax()]} axis.\n{way_out}"
        )
    return like.with_data(data[:, :, 0] if like.ndim == 2 else data, image.provenance)


def as_volume(image: Image) -> NDArray[Any]:
    """The data with three spatial axes: a 2-D image is one slice thick."""
    return image.data[:, :, None] if image.ndim == 2 else image.data


def upright(image: Image) -> tuple[NDArray[Any], tuple[float, ...]]:
    """The data and spacing with axes that run to the feet, the back and the patient's left.

    A slice across any axis, as rows and columns, is then the picture that a radiologist expects. A 2-D
    image keeps two axes. An image without a grid stays as it is stored.
    """
    if not image.has_grid:
        return image.data, image.spacing
    directions = image.affine[:3, :3] / np.linalg.norm(image.affine[:3, :3], axis=0)
    data, affine = _reordered(as_volume(image), image.affine, -directions[::-1].T)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    if image.ndim == 2:
        normal = int(np.abs(affine[:3, :3].T / spacing[:, None] @ directions[:, 2]).argmax())
        data, spacing = data.squeeze(normal), np.delete(spacing, normal)
    return data, tuple(spacing.tolist())


def _reordered(
    data: NDArray[Any], affine: NDArray[np.float64], steps: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Permute and flip axes so that new axis j runs most nearly along `steps[:, j]`, given in old axes."""
    likeness = np.abs(steps)
    order = [0, 0, 0]
    for _ in range(3):
        old, new = divmod(int(likeness.argmax()), 3)
        order[new] = old
        likeness[old, :] = likeness[:, new] = -1
    data = data.transpose(*order, *range(3, data.ndim))
    affine = affine[:, [*order, 3]]
    for new, old in enumerate(order):
        if steps[old, new] < 0:
            data = np.flip(data, new)
            affine[:, 3] += affine[:, new] * (data.shape[new] - 1)
            affine[:, new] *= -1
    return data, affine
