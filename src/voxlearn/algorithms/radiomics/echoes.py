"""The pattern of a flat region at its own scale, with noise and speckle averaged out.

The image is averaged over squares a sixth of the radius wide, so a finer pixel changes little.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.radiomics.boundary import Boundary
from voxlearn.algorithms.radiomics.region import Floats, Region, Values, padded
from voxlearn.runtime.jit import kernel

_HALF_SQUARE = 1 / 12  # in radii


def echo_features(region: Region, boundary: Boundary, surround: NDArray[np.floating[Any]]) -> Values:
    """`surround` reaches equally far beyond `region.mask` on both sides. NaN is unknown."""
    reach = (np.array(surround.shape[1:]) - region.mask.shape[1:]) // 2
    half = np.clip(np.rint(_HALF_SQUARE * region.radius / region.spacing[1:]).astype(int), 1, reach)
    near = surround[1][tuple(map(slice, reach - half, reach + half + region.mask.shape[1:]))]
    near = near.astype(np.float64) - region.mean
    known = np.isfinite(near)
    smooth = _square_means(near, known, half)
    own = _square_means(near, known & padded(region.mask[1], half), half)[region.mask[1]]

    _, rows, columns = boundary.places.T
    down = (smooth[rows + 1, columns] - smooth[rows - 1, columns]) / region.spacing[1]
    right = (smooth[rows, columns + 1] - smooth[rows, columns - 1]) / region.spacing[2]
    _, radial_down, radial_right = boundary.radial.T
    outwards = (down * radial_down + right * radial_right) / np.hypot(radial_down, radial_right)
    usable = np.isfinite(outwards)
    lengths = boundary.areas[usable]
    return {
        "radial_gradient": abs((lengths * outwards[usable]).sum())
        / (lengths * np.hypot(down, right)[usable]).sum(),
        "heterogeneity": own[np.isfinite(own)].std() / smooth[np.isfinite(smooth)].std(),
    }


def _square_means(picture: Floats, counted: NDArray[np.bool_], half: NDArray[np.int64]) -> Floats:
    """Of the counted pixels round each one that lies at least `half` from the edge."""
    totals = np.zeros((2, picture.shape[0] + 1, picture.shape[1] + 1))
    _accumulate(picture, counted, totals)
    height, width = 2 * half + 1
    rows = totals[:, height:] - totals[:, :-height]
    sums, counts = rows[..., width:] - rows[..., :-width]
    return sums / counts


@kernel
def _accumulate(picture: Floats, counted: NDArray[np.bool_], totals: Floats) -> None:
    """Summed-area tables of the counted pixels' values and of their number."""
    for row in range(len(picture)):
        total = count = 0.0
        for column in range(picture.shape[1]):
            total += picture[row, column] if counted[row, column] else 0.0
            count += counted[row, column]
            totals[0, row + 1, column + 1] = totals[0, row, column + 1] + total
            totals[1, row + 1, column + 1] = totals[1, row, column + 1] + count
