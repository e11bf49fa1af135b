"""How a region meets its surroundings.

Intensity is sampled along the normal at every boundary voxel and averaged by sector, 8 in a picture and 26
in a volume, which evens out noise and speckle. Depths are shares of the region's radius, and differences are
divided by the spread of the samples, so the features depend on neither gain, offset nor pixel size.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.radiomics.region import Floats, Indices, Region, Values, strides
from voxlearn.runtime.jit import kernel

_DEPTHS = np.array([-7, -5, -3, -1, 1, 3, 5, 7, 12, 16]) / 8  # outwards, in rim widths
_INSIDE, _RIM, _BEYOND, _EDGE = slice(0, 4), slice(4, 8), slice(8, 10), slice(2, 6)
_SECTOR_ROUNDING = 0.5 / np.sin(np.pi / 8)  # rounds a direction's parts to -1, 0 or 1 in equal eighths


def surround_reach(region: Region) -> NDArray[np.int64]:
    """How many voxels beyond `region.mask` the samples go along each axis."""
    reach = np.ceil(_DEPTHS[-1] * _rim_width(region) / region.spacing).astype(np.int64)
    reach[0] *= not region.flat
    return reach


def margin_features(region: Region, surround: NDArray[np.floating[Any]]) -> Values:
    """`surround` is the image over the mask's box and `surround_reach` more, NaN where there is none."""
    reach = surround_reach(region)
    mask_strides, surround_strides = strides(region.mask.shape), strides(surround.shape)
    mask_strides[0] *= not region.flat
    inside = np.zeros(surround.shape, bool)
    inside[tuple(map(slice, reach, reach + region.mask.shape))] = region.mask
    boundary = np.empty(len(region.voxels), np.int64)
    boundary = boundary[
        : _find_boundary(region.mask.ravel(), region.voxels, mask_strides.view(np.uint64), boundary)
    ]
    places, normals, areas = (
        np.empty((len(boundary), 3)),
        np.empty((len(boundary), 3)),
        np.empty(len(boundary)),
    )
    _orient(region.mask, boundary, mask_strides, region.spacing, places, normals, areas)

    centre, covariance = region.moments
    radial = places @ region.steps.T - centre
    distances = np.sqrt(np.einsum("ij,ij->i", radial, radial))
    sectors = (
        np.rint(radial * (_SECTOR_ROUNDING / np.maximum(distances, 1e-300))[:, None]) @ [9.0, 3, 1] + 13
    ).astype(np.int64)
    starts = ((places + reach) @ surround_strides.astype(np.float64)).astype(np.int64)
    level = region.values.mean()
    sums = np.zeros((27, len(_DEPTHS), 3))
    depths = _DEPTHS * _rim_width(region)
    _sample(
        surround.ravel(),
        inside.ravel(),
        surround_strides,
        starts,
        normals,
        areas,
        sectors,
        depths,
        level,
        sums,
    )

    covariance = covariance + region.steps @ region.steps.T / 12  # a voxel has an extent of its own
    if region.flat:
        radial[:, 0] = 0
    elliptic = np.sqrt(np.einsum("ij,ij->i", radial @ np.linalg.inv(covariance), radial))
    return {
        **_contrasts(sums, level, region.values.var()),
        "radial_variation": _variation(distances, areas),
        "irregularity": _variation(elliptic, areas),
        **_orientation(region, covariance),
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
    has_long_axis = variances[-1] - variances[-2] > 1e-9 * variances[-1]
    upright, level = covariance[0, 0], covariance.diagonal()[1:].mean()
    return {
        "height_to_width": extent[0] / extent[1:].max(),
        "tilt": np.degrees(np.arcsin(min(abs(principal[0, -1]), 1))) if has_long_axis else np.nan,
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


@kernel
def _find_boundary(
    mask: NDArray[np.bool_], voxels: Indices, offsets: Indices, boundary: NDArray[np.int64]
) -> int:
    count, (a, b, c) = 0, (offsets[0], offsets[1], offsets[2])
    for voxel in voxels:
        boundary[count] = voxel
        count += not (
            mask[voxel - a]
            & mask[voxel + a]
            & mask[voxel - b]
            & mask[voxel + b]
            & mask[voxel - c]
            & mask[voxel + c]
        )
    return count


@kernel
def _orient(
    mask: NDArray[np.bool_],
    boundary: NDArray[np.int64],
    offsets: NDArray[np.int64],
    spacing: Floats,
    places: Floats,
    normals: Floats,
    areas: Floats,
) -> None:
    """Each boundary voxel's indices, its outward normal in voxels per mm, and the area that it stands for."""
    _, height, width = mask.shape
    cells = mask.reshape(-1)
    for index in range(len(boundary)):
        voxel = boundary[index]
        line = voxel // width
        places[index, 0], places[index, 1], places[index, 2] = line // height, line % height, voxel % width
        a = b = c = 0
        for i in range(-1, 2):
            for j in range(-1, 2):
                for k in range(-1, 2):
                    weight = (
                        cells[np.uint64(voxel + i * offsets[0] + j * offsets[1] + k)]
                        * (2 - abs(i))
                        * (2 - abs(j))
                        * (2 - abs(k))
                    )
                    a, b, c = a - i * weight, b - j * weight, c - k * weight
        slope = (a / spacing[0], b / spacing[1], c / spacing[2])
        size = np.sqrt(slope[0] ** 2 + slope[1] ** 2 + slope[2] ** 2)
        areas[index] = 0
        for axis in range(3):
            normals[index, axis] = normal = slope[axis] / size / spacing[axis] if size else 0.0
            exposed = 2 - cells[np.uint64(voxel - offsets[axis])] - cells[np.uint64(voxel + offsets[axis])]
            areas[index] += exposed * abs(normal)


@kernel
def _sample(
    image: NDArray[np.floating[Any]],
    inside: NDArray[np.bool_],
    offsets: NDArray[np.int64],
    starts: NDArray[np.int64],
    normals: Floats,
    areas: Floats,
    sectors: NDArray[np.int64],
    depths: Floats,
    level: float,
    sums: Floats,
) -> None:
    """Samples that fall on the wrong side of the boundary, as across a narrow bay, are left out."""
    for index in range(len(starts)):
        if not areas[index]:
            continue
        a, b, c = normals[index, 0], normals[index, 1], normals[index, 2]
        to_face = 0.5 / max(abs(a), abs(b), abs(c))
        for place in range(len(depths)):
            along = to_face + depths[place]
            jump = np.rint(along * a) * offsets[0] + np.rint(along * b) * offsets[1] + np.rint(along * c)
            voxel = np.uint64(starts[index] + np.int64(jump))
            value = image[voxel] - level
            if inside[voxel] == (depths[place] < 0) and value - value == 0:
                sector = np.uint64(sectors[index])
                sums[sector, place, 0] += areas[index]
                sums[sector, place, 1] += areas[index] * value
                sums[sector, place, 2] += areas[index] * value * value
