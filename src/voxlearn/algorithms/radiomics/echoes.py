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
# In radii outwards from the outline. The first band is wide enough to hold the edge, however loosely drawn.
_ACROSS_EDGE, _IN_TISSUE = np.arange(-2, 3) / 12, np.array([3, 4]) / 12


def echo_features(
    region: Region, boundary: Boundary, outwards: Floats, surround: NDArray[np.floating[Any]]
) -> Values:
    """`outwards` is normal to the ellipse that fits, at each point of the boundary.

    `surround` reaches equally far beyond `region.mask` on both sides. NaN is unknown.
    """
    mask, spacing = region.mask[1], region.spacing[1:]
    reach = (np.array(surround.shape[1:]) - mask.shape) // 2
    half = np.clip(np.rint(_HALF_SQUARE * region.radius / spacing).astype(int), 1, reach)
    picture = surround[1].astype(np.float64) - region.mean
    smooth, corner = _square_means(picture, np.isfinite(picture), half), reach - half
    near = picture[tuple(map(slice, corner, reach + half + mask.shape))]
    own = _square_means(near, np.isfinite(near) & padded(mask, half), half)[mask]
    box = smooth[tuple(map(slice, corner, corner + mask.shape))]

    def slopes(depths: Floats, towards: Floats) -> NDArray[np.complex128]:
        """The gradients in a band, weighted by length of outline. Real parts are along `towards`."""
        jumps = np.rint(depths[:, None, None] * region.radius * _unit(outwards) / spacing).astype(int)
        rows, columns = np.clip(boundary.places[:, 1:] + corner + jumps, 1, np.array(smooth.shape) - 2).T
        down = (smooth[rows + 1, columns] - smooth[rows - 1, columns]) / spacing[0]
        right = (smooth[rows, columns + 1] - smooth[rows, columns - 1]) / spacing[1]
        turned = (down + 1j * right) * (boundary.areas * (_unit(towards) @ [1, -1j]))[:, None]
        return turned[np.isfinite(turned)]

    edge, tissue = slopes(_ACROSS_EDGE, boundary.radial), slopes(_IN_TISSUE, outwards)
    return {
        "radial_gradient": abs(edge.real.sum()) / np.abs(edge).sum(),
        "wrapping": np.abs(tissue) @ np.cos(2 * np.angle(tissue)) / np.abs(tissue).sum(),
        "heterogeneity": own[np.isfinite(own)].std() / box[np.isfinite(box)].std(),
    }


def _unit(vectors: Floats) -> Floats:
    """Their directions within the picture. A vector of no length stays 0."""
    return vectors[:, 1:] / np.maximum(np.hypot(vectors[:, 1], vectors[:, 2]), 1e-300)[:, None]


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
