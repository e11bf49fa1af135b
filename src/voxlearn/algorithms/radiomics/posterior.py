"""What lies below a region in a picture: in ultrasound, its acoustic shadow or enhancement.

Echoes fade with depth, so the band below the lesion is compared with the tissue to either side of it at the
same depth. The band keeps to the middle two thirds of the lesion's width, clear of the thin shadows that any
smooth lesion casts from its edges. Differences are divided by the spread of all the pixels compared.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.radiomics.region import Mask, Region, padded
from voxlearn.algorithms.radiomics.types import Integers, Pixels, Values

_STRIPS = 3


def posterior_box(mask: Mask) -> tuple[Integers, Integers]:
    """The corners of the part of the image that is needed, counted from the corner of `mask.inside`."""
    _, height, width = mask.inside.shape
    depth, flank = max(2, round(mask.radius / mask.spacing[1])), max(2, round((width - 2) / 2))
    return np.array([1, height - 1, 1 - flank]), np.array([2, height - 1 + depth, width - 1 + flank])


def posterior_features(region: Region, band: Pixels) -> Values:
    """`band` is the image over `posterior_box`, NaN where there is none."""
    width = int(region.mask.extent[2])
    flank, edge = (band.shape[-1] - width) // 2, width // 6
    pixels = band[0] - region.values[0]
    known = np.isfinite(pixels)
    pixels[~known] = 0
    sums = np.array([known.sum(0), pixels.sum(0), (pixels**2).sum(0)])
    left, right = sums[:, :flank].sum(1), sums[:, -flank:].sum(1)
    behind = sums[:, flank + edge : -flank - edge]
    third = math.ceil(behind.shape[1] / _STRIPS)
    running = padded(behind, (0, 1))[:, :-1].cumsum(1)
    darkest_third = np.fmin.reduce(_mean(running[:, third:] - running[:, :-third]))
    count, total, squares = behind.sum(1) + left + right
    spread = np.sqrt(squares / count - (total / count) ** 2)
    below, sides = _mean(behind.sum(1)), (_mean(left), _mean(right))
    return {
        "posterior": (below - _mean(left + right)) / spread,
        "posterior_enhancement": (below - np.fmax(*sides)) / spread,
        "posterior_shadow": (np.fmin(*sides) - darkest_third) / spread,
    }


def _mean(sums: NDArray[Any]) -> Any:
    """From a count and a sum."""
    return sums[1] / sums[0]
