"""Finding the transform between two images, whatever their grids, contrasts and number of axes."""

from typing import NamedTuple

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.registration.deformable import match_anatomy
from voxlearn.algorithms.registration.linear_search import LinearFit, register_linear
from voxlearn.algorithms.registration.mutual_information import Kind
from voxlearn.algorithms.registration.pyramid import Volume
from voxlearn.images.axes import Axes
from voxlearn.images.grid import long_axes
from voxlearn.images.image import Image
from voxlearn.images.pictures import in_grey
from voxlearn.images.transform import Deformation
from voxlearn.runtime.errors import GeometryError, InputError

_FEWEST_VOXELS = 4  # along an axis


class RegistrationImage(NamedTuple):
    """An image as the kernels take it: grey, with three axes, and if it is flat, flat along the first."""

    volume: Volume
    frame: Floats
    """The rigid motion that takes the volume's coordinates to RAS."""
    inside: Flags | None = None
    """The voxels that count."""

    @classmethod
    def of(cls, image: Image, mask: Flags | None = None) -> "RegistrationImage":
        """Colours are averaged. Of other channels the first is taken."""
        lengths = long_axes(image.shape)
        if len(lengths) < 2 or min(lengths) < _FEWEST_VOXELS:
            raise InputError(f"{image.name} is too small to be registered: {image!r}.")
        grey = in_grey(image).data
        if not np.fmin.reduce(grey, axis=None) < np.fmax.reduce(grey, axis=None):
            raise InputError(f"{image.name} has one value throughout, so it cannot be registered.")
        axes, frame = Axes(image), np.eye(4)
        order = np.argsort(np.array(axes.shape) > 1, kind="stable")
        affine = axes.affine[:, [*order, 3]]
        if axes.flat:
            directions, triangle = np.linalg.qr(affine[:3, [1, 2, 0]])
            frame[:3, :3] = (directions * np.sign(triangle.diagonal()))[:, [2, 0, 1]]
            frame[:3, 0] = np.cross(frame[:3, 1], frame[:3, 2])
            frame[:3, 3] = frame[:3, 0] * (frame[:3, 0] @ affine[:3, 3])
            affine = np.linalg.solve(frame, affine).astype(float)
            affine[0], affine[1:, 0] = [min(axes.spacing), 0, 0, 0], 0
        inside = None if mask is None else axes.turn(mask).transpose(order)
        return cls(Volume(axes.turn(grey).transpose(order), affine), frame, inside)


def bytes_to_register(voxels: int, *, deformable: bool) -> int:
    """The measured peak beside the images. Large ones are matched on a coarser grid."""
    return 8 * voxels + (130 if deformable else 50) * min(voxels, 8_000_000)


def check_same_axes(moving: Image, fixed: Image) -> None:
    if len(long_axes(moving.shape)) != len(long_axes(fixed.shape)):
        raise GeometryError(
            f"{moving.name} is {moving!r}, but {fixed.name} is {fixed!r}. Both must be 2-D, or both 3-D."
        )


def fit_linear(
    moving: RegistrationImage, fixed: RegistrationImage, kind: Kind, *, rough: bool = False
) -> LinearFit:
    """The rigid or affine fit, with its matrix in RAS."""
    fit = register_linear(fixed.volume, moving.volume, kind, fixed.inside, rough=rough)
    return fit._replace(matrix=moving.frame @ fit.matrix @ np.linalg.inv(fixed.frame))


def fit_deformation(moving: RegistrationImage, fixed: RegistrationImage, matrix: Floats) -> Deformation:
    """What a fixed point has to pass through before `matrix`."""
    between = np.linalg.solve(moving.frame, matrix @ fixed.frame).astype(float)
    field, affine = match_anatomy(fixed.volume, moving.volume, between, fixed.inside)
    return Deformation(field, fixed.frame @ affine)
