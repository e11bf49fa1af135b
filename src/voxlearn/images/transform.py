"""A mapping from the points of one image to those of another."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from voxlearn.algorithms.arrays import Floats, Singles
from voxlearn.algorithms.registration.displacements import displaced, inverse_displaced
from voxlearn.images.image import Image
from voxlearn.images.resampling import Points, moved_points
from voxlearn.runtime.errors import InputError


@dataclass(frozen=True, eq=False)
class Deformation:
    """Displacements in the voxels of a grid, whose indices `affine` takes to RAS."""

    field: Singles
    affine: Floats
    inverted: bool = False

    def __call__(self, points: Points) -> Points:
        move = inverse_displaced if self.inverted else displaced
        return moved_points(self.affine, move(self.field, moved_points(np.linalg.inv(self.affine), points)))


@dataclass(frozen=True, eq=False, repr=False)
class Transform:
    """A mapping from points of the fixed image to the moving image, as in ITK, but in RAS millimetres.

    Attributes
    ----------
    steps
        4x4 matrices and deformations, in the order in which a point passes through them.
    grid
        The fixed image, if it is known. A displacement field is written on its grid.
    ndim
        2 for a transform between pictures, else 3.

    Examples
    --------
    >>> Transform((np.diag([2.0, 2, 2, 1]),)).inverse().apply([[2, 4, 6]]).tolist()
    [[1.0, 2.0, 3.0]]
    """

    steps: tuple[Floats | Deformation, ...]
    grid: Image | None = None
    ndim: int = 3

    @property
    def is_linear(self) -> bool:
        return not any(isinstance(step, Deformation) for step in self.steps)

    @property
    def matrix(self) -> Floats:
        """The 4x4 matrix of the rigid or affine part."""
        linear = [step for step in self.steps if not isinstance(step, Deformation)]
        return reduce(np.matmul, reversed(linear), np.eye(4))

    def apply(self, points: ArrayLike) -> Floats:
        """Transform points, given as rows of two or three coordinates."""
        rows = np.atleast_2d(np.asarray(points, float))
        if rows.ndim != 2 or rows.shape[1] not in (self.ndim, 3):
            raise InputError(f"Points must be rows of {self.ndim} coordinates; got the shape {rows.shape}.")
        known = np.isfinite(rows).all(axis=1)
        columns = np.zeros((3, known.sum()))
        columns[: rows.shape[1]] = rows[known].T
        moved = np.full(rows.shape, np.nan)
        moved[known] = self.map_columns(columns)[: rows.shape[1]].T
        return moved.reshape(np.shape(points))

    def map_columns(self, points: Points) -> Points:
        """As `apply`, for three rows of finite coordinates."""
        for step in self.steps:
            points = step(points) if isinstance(step, Deformation) else moved_points(step, points)
        return points

    def inverse(self) -> "Transform":
        """The transform that takes points of the moving image to the fixed one."""
        steps = [
            replace(step, inverted=not step.inverted)
            if isinstance(step, Deformation)
            else np.linalg.inv(step).astype(float)
            for step in reversed(self.steps)
        ]
        return Transform(tuple(steps), None, self.ndim)

    def then(self, other: "Transform") -> "Transform":
        """The transform that takes a point through this one, and then through `other`."""
        return Transform(self.steps + other.steps, self.grid, max(self.ndim, other.ndim))

    def __repr__(self) -> str:
        return f"Transform({'linear' if self.is_linear else 'deformable'}, {self.ndim}-D)"
