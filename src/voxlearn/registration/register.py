"""From two images to the transform between them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from voxlearn.algorithms.registration.displacements import volume_ratios
from voxlearn.algorithms.registration.linear_search import LinearFit
from voxlearn.algorithms.registration.pyramid import transformed
from voxlearn.algorithms.volumes.boxes import box_affine, grown, whole_box
from voxlearn.images.image import Image
from voxlearn.images.labels import mask_array
from voxlearn.images.matching import (
    RegistrationImage,
    bytes_to_register,
    check_same_axes,
    fit_deformation,
    fit_linear,
)
from voxlearn.images.resampling import resample
from voxlearn.images.transform import Deformation, Transform
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading
from voxlearn.registration.warp import warp_image
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError, MethodFailedError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.results import Result, Row, job

TransformKind = Literal["rigid", "affine", "deformable"]

_FEWEST_INSIDE = 100  # voxels


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Registration(Result):
    """The result of registering a moving image to a fixed one.

    Attributes
    ----------
    image
        The moving image on the fixed one's grid.
    transform
        The mapping from points of the fixed image to the moving image.
    jacobian
        An image of the Jacobian determinant. Where it is above 1, the anatomy is larger in the moving image.
    table
        The rotation and shift, and how well the images match after the rigid or affine step.
    """

    kind = "registration"

    moving: Image
    fixed: Image
    transform: Transform
    fit: LinearFit

    @cached_property
    def image(self) -> Image:
        return warp_image(self.moving, self.transform, self.fixed)

    @cached_property
    def jacobian(self) -> Image:
        ratios = np.ones(self.fixed.shape, np.float32)
        if isinstance(step := self.transform.steps[0], Deformation):
            # The field's grid may stop a little short of the image's.
            padded = np.pad(volume_ratios(step.field)[0], 1, mode="edge")
            affine = box_affine(step.affine, grown(whole_box(step.field.shape[1:]), (1, 1, 1)))
            ratios = resample(Image(padded, affine), self.fixed, outside=1).data
        return self.fixed.with_data(ratios * np.float32(np.linalg.det(self.transform.matrix)))

    @property
    def shift(self) -> Any:
        """From the middle of the fixed image to the same place in the moving one, in RAS mm."""
        middle = self.fixed.affine[:3, : self.fixed.ndim] @ np.subtract(self.fixed.shape, 1) / 2
        middle += self.fixed.affine[:3, 3]
        return transformed(self.transform.matrix, middle) - middle

    def rows(self) -> list[Row]:
        return [
            {
                "rotation_degrees": float(np.linalg.norm(self.fit.turn)),
                "shift_mm": float(np.linalg.norm(self.shift)),
                "volume_ratio": float(np.linalg.det(self.transform.matrix)),
                "mutual_information": self.fit.information,
                "overlap": self.fit.overlap,
            }
        ]

    def summary(self) -> dict[str, Any]:
        return {**self.rows()[0], "matrix": self.transform.matrix.tolist()}


@job
def register(
    moving: ImageLike,
    fixed: ImageLike,
    kind: TransformKind = "rigid",
    *,
    mask: ImageLike | None = None,
    reading: Reading = Reading(),
) -> Registration:
    """Register a moving image to a fixed one, of the same or another contrast, in 2-D or 3-D.

    Parameters
    ----------
    moving
        The image to move.
    fixed
        The image to match, on whose grid the result lies. For a case list, a file or a column.
    kind
        "rigid" rotates and translates, which suits two scans of one patient. "affine" also scales and shears.
        "deformable" adds a non-linear deformation.
    mask
        Match only what lies inside this mask of the fixed image.
    reading
        How the images are read.

    Returns
    -------
    Registration
        The moved `image`, the `transform`, and its `jacobian`.

    Raises
    ------
    MethodFailedError
        If no position was found at which the images clearly match.

    References
    ----------
    Thévenaz and Unser, IEEE Transactions on Image Processing 9(12), 2000.
    Avants et al., Medical Image Analysis 12(1), 2008.

    Examples
    --------
    >>> from skimage.data import camera
    >>> register(camera()[10:410, :400], camera()[:400, :400]).table["shift_mm"].round().item()
    10.0
    """
    check_choice("kind", kind, get_args(TransformKind))
    (moving,), fixed = reading.scan([moving]), reading.reference(fixed)
    check_same_axes(moving, fixed)
    inside = None
    if mask is not None and isinstance(region := reading.mask(mask, fixed), Image):
        inside = mask_array(region)
        if np.count_nonzero(inside) < _FEWEST_INSIDE:
            raise InputError(f"The mask {region.name} has under {_FEWEST_INSIDE} voxels: too few to match.")
    require_memory(
        bytes_to_register(max(moving.data.size, fixed.data.size), deformable=kind == "deformable"),
        purpose=f"Registering {moving.name} to {fixed.name}",
        instead="Register smaller copies, and move the image with `warp`.",
    )
    source, target = RegistrationImage.of(moving), RegistrationImage.of(fixed, inside)
    fit = fit_linear(source, target, "rigid" if kind == "rigid" else "affine")
    if fit.problem:
        raise MethodFailedError(
            f"{moving.name} could not be registered to {fixed.name}: {fit.problem}. Check that both show the "
            "same anatomy and have the right voxel size. If only a part is shared, give it as `mask=`."
        )
    steps: tuple[Any, ...] = (fit.matrix,)
    if kind == "deformable":
        steps = (fit_deformation(source, target, fit.matrix), *steps)
    are_pictures = all(image.ndim == 2 and not image.affine[2, [0, 1, 3]].any() for image in (moving, fixed))
    transform = Transform(steps, fixed, 2 if are_pictures else 3)
    return Registration(moving=moving, fixed=fixed, transform=transform, fit=fit, settings={"kind": kind})
