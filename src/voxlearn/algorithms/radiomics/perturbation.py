"""Outlines as another reader might have drawn them.

The boundary moves along its normal by a smooth random amount, of which one part is the same all round, as
when a reader draws generously, and one varies from place to place.
"""

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.radiomics.region import Floats, equivalent_radius

_SHARE_OF_RADIUS = 0.07
_SHIFTS_A_WAVE = 8


def usual_shift(mask: NDArray[np.bool_], spacing: Floats, flat: bool) -> float:
    """The standard deviation of the movement in mm: 7% of the radius, and at least half a voxel."""
    radius = equivalent_radius(np.count_nonzero(mask) * spacing.prod(), flat)
    return max(_SHARE_OF_RADIUS * radius, spacing[int(flat) :].min() / 2)


def perturbed(
    mask: NDArray[np.bool_], spacing: Floats, shift: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    from scipy.ndimage import distance_transform_edt, zoom

    if mask.all():
        return mask
    outside, inside = (distance_transform_edt(side, spacing) for side in (~mask, mask))
    half_voxel = spacing[np.array(mask.shape) > 1].min() / 2
    distance = np.where(mask, half_voxel - inside, outside - half_voxel)
    knots = np.minimum(np.ceil(mask.shape * spacing / (_SHIFTS_A_WAVE * shift)).astype(int) + 1, mask.shape)
    waves = zoom(random.standard_normal(knots), mask.shape / knots, order=2, mode="nearest")
    return distance < shift * (random.standard_normal() + waves) / np.sqrt(2)
