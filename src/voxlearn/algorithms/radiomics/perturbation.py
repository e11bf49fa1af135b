"""Outlines as another reader might have drawn them.

The boundary moves along its normal by a smooth random amount, of which one part is the same all round, as
when a reader draws generously, and one varies from place to place.
"""

import numpy as np

from voxlearn.algorithms.arrays import Flags, Floats
from voxlearn.algorithms.radiomics.region import padded

_SHARE_OF_RADIUS = 0.07
_SHIFTS_A_WAVE = 8


def usual_shift(mask: Flags, spacing: Floats, flat: bool) -> float:
    """The standard deviation of the movement in mm: 7% of the radius, and at least half a voxel.

    The radius is that of a ball with the same volume for its surface, so thin shapes move less.
    """
    axes = range(int(flat), 3)
    bordered = padded(mask)
    surface = sum(np.count_nonzero(np.diff(bordered, axis=axis)) / spacing[axis] for axis in axes)
    radius = (8 / np.pi if flat else 4.5) * np.count_nonzero(mask) / surface  # voxels' faces make a staircase
    return max(_SHARE_OF_RADIUS * radius, spacing[axes].min() / 2)


def perturbed(mask: Flags, spacing: Floats, shift: float, random: np.random.Generator) -> Flags:
    from scipy.ndimage import distance_transform_edt, zoom

    if mask.all():
        return mask
    outside, inside = (distance_transform_edt(side, spacing) for side in (~mask, mask))
    half_voxel = spacing[np.array(mask.shape) > 1].min() / 2
    distance = np.where(mask, half_voxel - inside, outside - half_voxel)
    knots = np.minimum(np.ceil(mask.shape * spacing / (_SHIFTS_A_WAVE * shift)).astype(int) + 1, mask.shape)
    waves = zoom(random.standard_normal(knots), mask.shape / knots, order=2, mode="nearest")
    return distance < shift * (random.standard_normal() + waves) / np.sqrt(2)
