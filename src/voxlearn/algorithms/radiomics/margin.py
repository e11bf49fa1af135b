"""How a region meets its surroundings.

Intensity is sampled along the normal at every boundary voxel and averaged by sector, 8 in a picture and 26
in a volume, which evens out noise and speckle. Depths are shares of the region's radius, and differences are
divided by the spread of the samples, so the features depend on neither gain, offset nor pixel size.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.radiomics.boundary import find_boundary, profile_sums
from voxlearn.algorithms.radiomics.echoes import echo_features
from voxlearn.algorithms.radiomics.region import Floats, Region, Values

_DEPTHS = np.array([-7, -5, -3, -1, 1, 3, 5, 7, 12, 16]) / 8  # outwards, in rim widths
_INSIDE, _RIM, _BEYOND, _EDGE = slice(0, 4), slice(4, 8), slice(8, 10), slice(2, 6)


def surround_reach(region: Region) -> NDArray[np.int64]:
    """How many voxels beyond `region.mask` the samples go along each axis."""
    reach = np.ceil(_DEPTHS[-1] * _rim_width(region) / region.spacing).astype(np.int64)
    reach[0] *= not region.flat
    return reach


def margin_features(region: Region, surround: NDArray[np.floating[Any]]) -> Values:
    """`surround` is the image over the mask's box and `surround_reach` more, NaN where there is none."""
    boundary, level = find_boundary(region), region.mean
    sums = profile_sums(region, boundary, surround, _DEPTHS * _rim_width(region), level)
    covariance = region.moments[1] + region.steps @ region.steps.T / 12  # a voxel has an extent of its own
    radial, whitened = boundary.radial, boundary.radial @ np.linalg.inv(covariance)
    return {
        **_contrasts(sums, level, region.variance),
        "radial_variation": _variation(np.sqrt(np.einsum("ij,ij->i", radial, radial)), boundary.areas),
        "irregularity": _variation(np.sqrt(np.einsum("ij,ij->i", whitened, radial)), boundary.areas),
        **_orientation(region, covariance),
        **(echo_features(region, boundary, surround) if region.flat else {}),
    }


def _rim_width(region: Region) -> float:
    return max(region.radius / 4, 2 * region.spacing[int(region.flat) :].min())


def _contrasts(sums: Floats, level: float, variance: float) -> Values:
    """`sums[sector, depth]` holds the weight, sum and sum of squares of the samples less `level`."""
    by_depth = sums.sum(0)
    inner, rim, beyond = (_mean(by_depth[band].sum(0)) for band in (_INSIDE, _RIM, _BEYOND))
    around = by_depth[_RIM.start :].sum(0)
    outer, outer_variance = _mean(around), _variance(around)
    spread = np.sqrt(_variance(by_depth[: _RIM.stop].sum(0)))
    scene = np.sqrt((variance + outer_variance) / 2 + outer**2 / 4)
    profile = _mean(by_depth[: _RIM.stop])

    weights = sums[:, _RIM.start, 0]
    contrasts = (_mean(sums[:, _INSIDE].sum(1)) - _mean(sums[:, _RIM].sum(1))) / spread
    edge = _mean(sums[:, _EDGE]) * np.sign(inner - rim)
    steps = np.fmax.reduce(edge[:, :-1] - edge[:, 1:], axis=1) / spread
    usable = np.isfinite(contrasts + steps)
    weights, contrasts, steps = weights[usable], contrasts[usable], steps[usable]
    sharpness = weights @ steps / weights.sum()
    return {
        "rim_mean": level + rim,
        "rim_difference": -rim,
        "rim_contrast": (inner - rim) / spread,
        "rim_contrast_std": _deviation(contrasts, weights),
        "relative_intensity": -outer / scene,
        "relative_spread": np.sqrt(variance) / (np.sqrt(variance) + np.sqrt(outer_variance)),
        "blending": inner * np.sign(outer) / scene,
        "halo": (rim - beyond) / scene,
        "sharpness": sharpness,
        "sharpness_std": _deviation(steps, weights),
        "sharpness_min": steps.min() if len(steps) else np.nan,
        "abruptness": np.abs(profile[3] - profile[4]) / (np.fmax.reduce(profile) - np.fmin.reduce(profile)),
    }


def _orientation(region: Region, covariance: Floats) -> Values:
    """Height runs down the rows of a picture, or across the slices of a volume."""
    axes = slice(int(region.flat), 3)
    extent = ((np.array(region.mask.shape) - 2) * region.spacing)[axes]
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
    return variance * (variance > 1e-12 * sums[2] / sums[0]) + 0.0


def _deviation(values: Floats, weights: Floats) -> float:
    total = weights.sum()
    return np.sqrt((weights * (values - (weights * values).sum() / total) ** 2).sum() / total)


def _variation(values: Floats, weights: Floats) -> float:
    return _deviation(values, weights) * weights.sum() / (weights * values).sum()
