"""How a region meets its surroundings.

Intensity is sampled along the normal at every boundary voxel and averaged by sector, 8 in a picture and 26
in a volume, which evens out noise and speckle. Depths are shares of the region's radius, and differences are
divided by the spread of the samples, so the features depend on neither gain, offset nor pixel size.
"""

from typing import Any

import numpy as np

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.radiomics.boundary import FRONT, SIDES, find_boundary, profile_sums
from voxlearn.algorithms.radiomics.echoes import echo_features
from voxlearn.algorithms.radiomics.region import Mask, Region, moments, once_per_mask
from voxlearn.algorithms.radiomics.types import Integers, Pixels, Values

_DEPTHS = np.array([-7, -5, -3, -1, 1, 3, 5, 7, 12, 16]) / 8  # outwards, in rim widths
_INSIDE, _RIM, _BEYOND = slice(0, 4), slice(4, 8), slice(8, 10)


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
    return values | echo_features(region, outwards, surround) if mask.flat else values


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
