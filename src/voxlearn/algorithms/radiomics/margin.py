"""How a region meets its surroundings.

Intensity is sampled along the normal at every boundary voxel and averaged by sector, 8 in a picture and 26
in a volume, which evens out noise and speckle. Depths are shares of the region's radius, and differences are
divided by the spread of the samples, so the features depend on neither gain, offset nor pixel size.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.boundary import FRONT, SIDES, find_boundary, profile_sums
from voxlearn.algorithms.radiomics.region import (
    Integers,
    Mask,
    Pixels,
    Region,
    Values,
    moments,
    once_per_mask,
    padded,
)

_DEPTHS = np.array([-7, -5, -3, -1, 1, 3, 5, 7, 12, 16]) / 8  # outwards, in rim widths
_INSIDE, _RIM, _BEYOND = slice(0, 4), slice(4, 8), slice(8, 10)
_HALF_SQUARE = 1 / 12  # in radii
# In radii outwards from the outline. The first band is wide enough to hold the edge, however loosely drawn.
_ACROSS_EDGE, _IN_TISSUE = np.arange(-2, 3) / 12, np.array([3, 4]) / 12
_STRIPS = 3


def surround_reach(mask: Mask) -> Integers:
    """How many voxels beyond `mask.inside` the samples go along each axis."""
    reach = np.ceil(_DEPTHS[-1] * _rim_width(mask) / mask.spacing).astype(np.int64)
    reach[0] *= not mask.flat
    return reach


def margin_features(region: Region, surround: Pixels) -> Values:
    """`surround` is the image over the mask's box and `surround_reach` more, NaN where there is none."""
    mask = region.mask
    sums = profile_sums(mask, surround, _DEPTHS * _rim_width(mask), region.mean)
    form, outwards = _form(mask)
    values = form | _contrasts(sums, region) | _edge(sums)
    if mask.flat:
        values |= echo_features(region, outwards, surround)
    return values


def _rim_width(mask: Mask) -> float:
    return max(mask.radius / 4, 2 * mask.finest_spacing)


@once_per_mask
def _form(mask: Mask) -> tuple[Values, Floats]:
    """The features of the mask alone, and at each boundary voxel the normal of the ellipsoid that fits."""
    boundary = find_boundary(mask)
    covariance = moments(mask)[1] + mask.steps @ mask.steps.T / 12  # a voxel has an extent of its own
    radial, whitened = boundary.radial, boundary.radial @ np.linalg.inv(covariance)
    values = {
        "radial_variation": _variation(np.sqrt(np.einsum("ij,ij->i", radial, radial)), boundary.areas),
        "irregularity": _variation(np.sqrt(np.einsum("ij,ij->i", whitened, radial)), boundary.areas),
    }
    return values | _orientation(mask, covariance), whitened


def _contrasts(sums: Floats, region: Region) -> Values:
    """`sums[sector, depth]` holds the weight, sum and sum of squares of the samples less the mean."""
    by_depth = sums.sum(0)
    inner, rim, beyond = (_mean(by_depth[band].sum(0)) for band in (_INSIDE, _RIM, _BEYOND))
    around = by_depth[_RIM.start :].sum(0)
    outer, outer_variance = _mean(around), _variance(around)
    scene = np.sqrt((region.variance + outer_variance) / 2 + outer**2 / 4)
    values = {
        "rim_mean": region.mean + rim,
        "rim_difference": -rim,
        "relative_intensity": -outer / scene,
        "relative_spread": np.sqrt(region.variance) / (np.sqrt(region.variance) + np.sqrt(outer_variance)),
        "blending": inner * np.sign(outer) / scene,
        "halo": (rim - beyond) / scene,
    }
    if region.mask.flat:
        sides = sums[SIDES].sum(0)
        upper, lower = _half_means(region)
        values["side_halo"] = (_mean(sides[_RIM].sum(0)) - _mean(sides[_BEYOND].sum(0))) / scene
        values["attenuation"] = (upper - lower) / scene
    return values


def _edge(sums: Floats) -> Values:
    """Readers draw tightly or loosely, so the steepest step is looked for all across the two bands."""
    by_depth = sums[:, : _RIM.stop].sum(0)
    spread, profile = np.sqrt(_variance(by_depth.sum(0))), _mean(by_depth)
    contrast = (_mean(by_depth[_INSIDE].sum(0)) - _mean(by_depth[_RIM].sum(0))) / spread
    contrasts = (_mean(sums[:, _INSIDE].sum(1)) - _mean(sums[:, _RIM].sum(1))) / spread
    steps = _steepest(_mean(sums[:, : _RIM.stop]) * np.sign(contrast)) / spread
    usable = np.isfinite(contrasts + steps)
    weights = sums[:, _RIM.start, 0] * usable
    contrasts, steps = np.where(usable, [contrasts, steps], 0)
    return {
        "rim_contrast": contrast,
        "rim_contrast_std": _deviation(contrasts, weights),
        "sharpness": weights @ steps / weights.sum(),
        "sharpness_std": _deviation(steps, weights),
        "sharpness_min": steps[usable].min() if usable.any() else np.nan,
        "front_sharpness": weights[FRONT] @ steps[FRONT] / weights[FRONT].sum(),
        "abruptness": _steepest(profile * np.sign(contrast))
        / (np.fmax.reduce(profile) - np.fmin.reduce(profile)),
    }


def _steepest(profiles: Floats) -> Any:
    """The largest fall over two depths. Over one, it would matter where the edge lies between samples."""
    return np.fmax.reduce(profiles[..., :-2] - profiles[..., 2:], axis=-1)


def _half_means(region: Region) -> tuple[float, float]:
    """The mean intensity above the middle row, and below it."""
    _, height, width = region.mask.inside.shape
    from_middle = 2 * (region.kept.view(np.int64) // width % height) - (height - 1)
    upper, lower = (region.values[half].sum() / half.sum() for half in (from_middle < 0, from_middle > 0))
    return upper, lower


def _orientation(mask: Mask, covariance: Floats) -> Values:
    """Height runs down the rows of a picture, or across the slices of a volume."""
    axes = slice(int(mask.flat), 3)
    extent = (mask.extent * mask.spacing)[axes]
    covariance = covariance[axes, axes]
    variances, principal = np.linalg.eigh(covariance)
    longest = variances > (1 - 1e-9) * variances[-1]  # a round region has several
    upright, level = covariance[0, 0], covariance.diagonal()[1:].mean()
    return {
        "height_to_width": extent[0] / extent[1:].max(),
        "tilt": np.degrees(np.arcsin(min(np.sqrt((principal[0, longest] ** 2).mean()), 1))),
        "uprightness": (upright - level) / (upright + level),
    }


def _mean(sums: Floats) -> Any:
    return sums[..., 1] / sums[..., 0]


def _variance(sums: Floats) -> float:
    variance = sums[2] / sums[0] - _mean(sums) ** 2
    return np.float64(0) if variance <= 1e-12 * sums[2] / sums[0] else variance  # less is rounding


def _deviation(values: Floats, weights: Floats) -> float:
    total = weights.sum()
    return np.sqrt(weights @ (values - weights @ values / total) ** 2 / total)


def _variation(values: Floats, weights: Floats) -> float:
    return _deviation(values, weights) * weights.sum() / (weights @ values)


def echo_features(region: Region, outwards: Floats, surround: Pixels) -> Values:
    """Features of a picture that need its speckle averaged out: gradients and heterogeneity.

    The image is averaged over squares a sixth of the radius wide, so a finer pixel changes little. `outwards`
    is normal to the ellipse that fits, at each point of the boundary.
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
    from scipy.ndimage import uniform_filter

    sides, core = 2 * half + 1, tuple(map(slice, half, picture.shape - half))
    known = np.isfinite(picture)
    if known.all():
        return uniform_filter(picture, sides)[core]
    means = uniform_filter(np.where(known, picture, 0), sides)[core]
    counts = np.rint(uniform_filter(known, sides, output=np.float64)[core] * sides.prod())
    return np.where(counts > 0, means * sides.prod() / counts, np.nan)


def posterior_box(mask: Mask) -> tuple[Integers, Integers]:
    """The corners of the part of the image that is needed, counted from the corner of `mask.inside`."""
    _, height, width = mask.inside.shape
    depth, flank = max(2, round(mask.radius / mask.spacing[1])), max(2, round((width - 2) / 2))
    return np.array([1, height - 1, 1 - flank]), np.array([2, height - 1 + depth, width - 1 + flank])


def posterior_features(region: Region, band: Pixels) -> Values:
    """What lies below a region in a picture: in ultrasound, its acoustic shadow or enhancement.

    Echoes fade with depth, so the band below the lesion is compared with the tissue to either side of it at
    the same depth. The band keeps to the middle two thirds of the lesion's width, clear of the thin shadows
    that any smooth lesion casts from its edges. Differences are divided by the spread of all the pixels
    compared. `band` is the image over `posterior_box`, NaN where there is none.
    """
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
    darkest_third = np.fmin.reduce(_mean((running[:, third:] - running[:, :-third]).T))
    count, total, squares = behind.sum(1) + left + right
    spread = np.sqrt(squares / count - (total / count) ** 2)
    below, sides = _mean(behind.sum(1)), (_mean(left), _mean(right))
    return {
        "posterior": (below - _mean(left + right)) / spread,
        "posterior_enhancement": (below - np.fmax(*sides)) / spread,
        "posterior_shadow": (np.fmin(*sides) - darkest_third) / spread,
    }
