"""SLIC supervoxels (Achanta and others, 2012): k-means on position and intensity, with a short reach.

`slic_tiles` runs the rounds, and `merging` then makes the labels connected. The cost is linear in the voxels,
and depends on the count only where supervoxels are smaller than a tile.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Singles
from voxlearn.algorithms.nonlocal_means.averaging import nonlocal_means
from voxlearn.algorithms.nonlocal_means.noise import estimate_noise
from voxlearn.algorithms.slic.merging import absorb_pieces
from voxlearn.algorithms.slic.seeds import spread_seeds
from voxlearn.algorithms.slic.slic_tiles import Tiles
from voxlearn.algorithms.volumes.regions import connected_pieces
from voxlearn.runtime.threads import map_blocks

_ROUNDS = 10
_FULL_ROUNDS = 2  # in the earlier ones, centres still travel far and every second voxel is enough,
_COARSE_SAMPLES = 4  # along each axis that is then left with this many voxels between seeds
_GREY_LEVELS = 1024
_MOST_DENOISED = 8  # channels: among more, the noise averages out
_NOISE_PATCHES = 500
_NOISE_RANGE = 12  # in sigmas: a narrower range of intensities is mostly noise, and counts for less


def slic(
    channels: Sequence[NDArray[Any]],
    inside: NDArray[np.bool_],
    spacing: tuple[float, ...],
    count: int,
    compactness: float,
) -> NDArray[np.int32]:
    """Connected labels 1..n, and 0 outside: `count` of them, and one for each island that has no seed.

    A difference of `compactness` times the range of intensities weighs as much as one step between seeds.
    """
    features = _grey_levels(channels, inside)
    if len(features) <= _MOST_DENOISED:
        for levels in features:
            levels[:] = _denoised(levels, inside, spacing)
    features /= _GREY_LEVELS * compactness * len(features) ** 0.5
    seeds, step = spread_seeds(inside, np.array(spacing), count)
    pitch = np.array(spacing) / step
    centres = np.vstack([seeds * pitch[:, None], features[:, *seeds]]).T.astype(np.float32, order="C")
    owners = _cluster(features, pitch, centres)
    return absorb_pieces(*connected_pieces(owners), features, count)


def _grey_levels(channels: Sequence[NDArray[Any]], inside: NDArray[np.bool_]) -> Singles:
    """The channels in whole levels, so that type and scale do not change the labels, and NaN outside."""
    step = int(np.count_nonzero(inside)) // 20_000 | 1
    sample = np.unravel_index(np.flatnonzero(inside)[::step], inside.shape)
    ranges = [_usual_range(channel, inside, sample) for channel in channels]
    levels = np.full((len(channels), *inside.shape), np.nan, np.float32)

    def quantise(start: int, stop: int) -> None:
        with np.errstate(all="ignore"):  # anything may lie outside
            for channel, (low, high), target in zip(channels, ranges, levels, strict=True):
                part = np.subtract(channel[start:stop], low, dtype=np.float64)
                part *= _GREY_LEVELS / (high - low or 1)
                part += 0.4817  # rounds as 0.5 would, but without ties
                np.floor(part.clip(-1e6, 1e6, part), out=target[start:stop], where=inside[start:stop])

    map_blocks(quantise, len(inside), 2**17 // inside[0].size + 1)
    return levels


def _usual_range(channel: NDArray[Any], inside: NDArray[np.bool_], sample: Any) -> tuple[float, float]:
    """From the 1st to the 99th percentile, or if those are equal the whole range."""
    values = np.sort(channel[sample])
    low, high = values[len(values) // 100], values[-1 - len(values) // 100]
    if low == high:
        low, high = channel[inside].min(), channel[inside].max()
    return float(low), float(high)


def _denoised(levels: Singles, inside: NDArray[np.bool_], spacing: tuple[float, ...]) -> NDArray[Any]:
    noise = estimate_noise(levels, inside, spacing, rician=False, most_patches=_NOISE_PATCHES)
    if not noise.sigma > 0:
        return levels
    smooth = nonlocal_means(levels, inside, spacing, noise, pairs=3)
    smooth /= max(1, _NOISE_RANGE * noise.sigma / _GREY_LEVELS)
    return smooth


def _cluster(features: Singles, pitch: NDArray[np.float64], centres: Singles) -> NDArray[np.int32]:
    """Move the centres into place, and return a volume in which each one's voxels are equal."""
    strides = np.where(2 * pitch * _COARSE_SAMPLES <= 1, 2, 1)
    tiles = Tiles(features[:, :: strides[0], :: strides[1], :: strides[2]], pitch * strides)
    for rounds_left in range(_ROUNDS, 0, -1):
        if rounds_left == _FULL_ROUNDS and strides.max() > 1:
            tiles = Tiles(features, pitch)
        tiles.assign(centres)
        if rounds_left > 1:
            tiles.recentre(centres)
    return tiles.owner_volume()
