"""Margin features of a picture that need its noise and speckle averaged out: gradients and heterogeneity.

The image is averaged over squares a sixth of the radius wide, so a finer pixel changes little.
"""

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.boundary import find_boundary
from voxlearn.algorithms.radiomics.region import Region, padded
from voxlearn.algorithms.radiomics.types import Integers, Pixels, Values
from voxlearn.runtime.jit import kernel

_HALF_SQUARE = 1 / 12  # in radii
# In radii outwards from the outline. The first band is wide enough to hold the edge, however loosely drawn.
_ACROSS_EDGE, _IN_TISSUE = np.arange(-2, 3) / 12, np.array([3, 4]) / 12


def echo_features(region: Region, outwards: Floats, surround: Pixels) -> Values:
    """`outwards` is normal to the ellipse that fits, at each point of the boundary.

    `surround` reaches equally far beyond `Mask.inside` on both sides. NaN is unknown.
    """
    mask, spacing, radius = region.mask.inside[1], region.mask.spacing[1:], region.mask.radius
    boundary, outwards = find_boundary(region.mask), _unit(outwards)
    reach = (np.array(surround.shape[1:]) - mask.shape) // 2
    half = np.minimum(np.maximum(np.rint(_HALF_SQUARE * radius / spacing).astype(int), 1), reach)
    picture = np.subtract(surround[1], region.mean, dtype=np.float64)
    smooth, corner = _square_means(picture, half), reach - half
    near = picture[tuple(map(slice, corner, reach + half + mask.shape))]
    own = _square_means(np.where(padded(mask, half), near, np.nan), half)[mask]
    box = smooth[tuple(map(slice, corner, corner + mask.shape))]

    def slopes(depths: Floats, towards: Floats) -> NDArray[np.complex128]:
        """The gradients in a band, weighted by length of outline. Real parts are along `towards`."""
        jumps = np.rint(depths[:, None, None] * radius * outwards / spacing).astype(int)
        rows, columns = np.clip(boundary.places[:, 1:] + corner + jumps, 1, np.array(smooth.shape) - 2).T
        down = (smooth[rows + 1, columns] - smooth[rows - 1, columns]) / spacing[0]
        right = (smooth[rows, columns + 1] - smooth[rows, columns - 1]) / spacing[1]
        turned = (down + 1j * right) * (boundary.areas * (towards @ [1, -1j]))[:, None]
        return turned[np.isfinite(turned)]

    edge, tissue = slopes(_ACROSS_EDGE, _unit(boundary.radial)), slopes(_IN_TISSUE, outwards)
    return {
        "radial_gradient": abs(edge.real.sum()) / np.abs(edge).sum(),
        "wrapping": np.abs(tissue) @ np.cos(2 * np.angle(tissue)) / np.abs(tissue).sum(),
        "heterogeneity": own[np.isfinite(own)].std() / box[np.isfinite(box)].std(),
    }


def _unit(vectors: Floats) -> Floats:
    """Their directions within the picture. A vector of no length stays 0."""
    return vectors[:, 1:] / np.maximum(np.hypot(vectors[:, 1], vectors[:, 2]), 1e-300)[:, None]


def _square_means(picture: Floats, half: Integers) -> Floats:
    """The mean of the finite pixels in the square round each pixel that is at least `half` from the edge."""
    means = np.empty(picture.shape - 2 * half)
    sums, counts = np.zeros((2, picture.shape[1]))
    _slide_square(picture, 2 * half[0], 2 * half[1], sums, counts, means)
    return means


@kernel
def _slide_square(picture: Floats, up: int, back: int, sums: Floats, counts: Floats, means: Floats) -> None:
    """`sums` and `counts` run down each column, over the square's rows."""
    for row in range(len(picture)):
        _add_known(picture[row], 1.0, sums, counts)
        if row < up:
            continue
        total = count = 0.0
        for column in range(back):
            total, count = total + sums[column], count + counts[column]
        for column in range(means.shape[1]):
            total, count = total + sums[column + back], count + counts[column + back]
            means[row - up, column] = total / count if count else np.nan
            total, count = total - sums[column], count - counts[column]
        _add_known(picture[row - up], -1.0, sums, counts)


@kernel
def _add_known(line: Floats, sign: float, sums: Floats, counts: Floats) -> None:
    for column in range(len(line)):
        is_known = np.isfinite(line[column])
        sums[column] += sign * line[column] if is_known else 0.0
        counts[column] += sign * is_known
