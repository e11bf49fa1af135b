"""SLIC supervoxels (Achanta and others, 2012): k-means on position and intensity, with a short reach.

Voxels are stored in small tiles, which a centre scores as a few vectors. The cost is linear in the voxels and
does not depend on the count. While centres still travel far, every second voxel along each axis is enough.
`algorithms.volumes.merging` then makes the labels connected.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.merging import absorb_pieces
from voxlearn.algorithms.volumes.noise import Noise, estimate_noise
from voxlearn.algorithms.volumes.nonlocal_means import nonlocal_means
from voxlearn.algorithms.volumes.regions import bounding_box, connected_pieces
from voxlearn.algorithms.volumes.seeds import spread_seeds
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

_LANES = 128  # voxels in a tile
_REACH = 1.25  # in steps between seeds
_MISFIT = 10.0  # the squared distance from which a voxel does not resemble even its nearest centre
_ROUNDS = 10
_FULL_ROUNDS = 2
_COARSE_SAMPLES = 4  # per step and axis, that the early rounds must still have
_GREY_LEVELS = 1024
_MOST_DENOISED = 8  # channels: among more, the noise averages out
_VOXELS_AT_ONCE = 2**17
f32 = np.float32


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
    labels = np.zeros(inside.shape, np.int32)
    box = bounding_box(inside)
    inside = np.ascontiguousarray(inside[box])
    features = [_grey_levels(channel[box], inside) for channel in channels]
    if len(features) <= _MOST_DENOISED:
        features = [_denoised(levels, inside, spacing) for levels in features]
    for feature in features:
        feature /= _GREY_LEVELS * compactness * np.sqrt(len(features))
    seeds, step = spread_seeds(inside, np.array(spacing), count)
    pitch = np.array(spacing) / step
    centres = np.column_stack([seeds * pitch, *(feature[tuple(seeds.T)] for feature in features)])
    owners = _cluster(features, pitch, centres.astype(f32, order="C"))
    labels[box] = absorb_pieces(*connected_pieces(owners), features, count)
    return labels


def _grey_levels(channel: NDArray[Any], inside: NDArray[np.bool_]) -> NDArray[np.float32]:
    """A channel without units, NaN outside."""
    values = channel[inside]
    sample = np.sort(values[:: len(values) // 50_000 | 1])
    low, high = float(sample[len(sample) // 100]), float(sample[-1 - len(sample) // 100])
    if low == high:
        low, high = float(values.min()), float(values.max())
    # Whole grey levels make the labels the same for any type and scale. The odd shift avoids ties.
    levels = np.full(inside.shape, np.nan, f32)
    scale = _GREY_LEVELS / (high - low or 1)

    def quantise(start: int, stop: int) -> None:
        with np.errstate(all="ignore"):
            part = np.floor((channel[start:stop] - np.float64(low)) * scale + 0.4817).clip(-1e6, 1e6)
        np.copyto(levels[start:stop], part, where=inside[start:stop])

    map_blocks(quantise, len(levels), _VOXELS_AT_ONCE // levels[0].size + 1)
    return levels


def _denoised(
    levels: NDArray[np.float32], inside: NDArray[np.bool_], spacing: tuple[float, ...]
) -> NDArray[np.float32]:
    sigma = np.nan_to_num(estimate_noise(levels, inside, spacing, rician=False).sigma)
    smooth = nonlocal_means(levels, inside, spacing, Noise(sigma), pairs=3)
    smooth /= max(1, 12 * sigma / _GREY_LEVELS)  # a range that is all noise has no edges to follow
    return smooth


def _cluster(
    features: list[NDArray[np.float32]], pitch: NDArray[np.float64], centres: NDArray[np.float32]
) -> NDArray[np.int32]:
    """Move the centres into place, and return the voxels' owners as `_assign` numbers them."""
    strides = np.where(2 * pitch * _COARSE_SAMPLES <= 1, 2, 1)
    lattice = tuple(slice(None, None, stride) for stride in strides)
    tiles = _Tiles([feature[lattice] for feature in features], pitch * strides)
    for rounds_left in range(_ROUNDS, 0, -1):
        if rounds_left == _FULL_ROUNDS and strides.max() > 1:
            tiles = _Tiles(features, pitch)
        tiles.assign(centres)
        if rounds_left > 1:
            tiles.recentre(centres)
    return tiles.owner_volume()


class _Tiles:
    """A volume's features in tiles that are as near to cubes as can be. Lengths are in steps."""

    def __init__(self, features: list[NDArray[np.float32]], pitch: NDArray[np.float64]) -> None:
        self.shape = features[0].shape
        self.sides = np.ones(3, int)
        while self.sides.prod() < _LANES:
            lengths = np.where(self.sides < self.shape, self.sides * pitch, np.inf)
            self.sides[2 - lengths[::-1].argmin()] *= 2
        self.counts = -(-np.array(self.shape) // self.sides)
        self.extent = (self.sides * pitch).astype(f32)
        self.offsets = (np.indices(self.sides.tolist()).reshape(3, -1) * pitch[:, None]).astype(f32)
        self.values = np.empty((*self.counts, len(features), _LANES), f32)
        padded = np.full(self.counts * self.sides, np.nan, f32)
        for channel, feature in enumerate(features):
            padded[tuple(map(slice, self.shape))] = feature
            self.values[..., channel, :].reshape(*self.counts, *self.sides)[:] = self._tiled(padded)
        self.owners = np.empty((*self.counts, _LANES), np.int32)
        self.windows = np.empty((0, 2, 3), np.int64)

    def assign(self, centres: NDArray[np.float32]) -> None:
        """Give each voxel to the nearest centre that reaches it."""
        reached = (centres[:, None, :3] + np.array([[-_REACH], [_REACH]])) // self.extent
        reached[:, 1] += 1
        self.windows = reached.clip(0, self.counts).astype(np.int64)

        def assign_slab(start: int, stop: int) -> None:
            nearest = np.full((self.counts[0], stop - start, self.counts[2], _LANES), np.inf, f32)
            self.owners[:, start:stop] = ~np.isnan(self.values[:, start:stop, :, 0])
            geometry = (self.offsets, self.extent, self.windows, start, stop)
            _assign(self.values, geometry, centres, np.empty(_LANES, f32), nearest, self.owners)

        map_blocks(assign_slab, self.counts[1], _VOXELS_AT_ONCE // self.owners[:, 0].size + 1)

    def recentre(self, centres: NDArray[np.float32]) -> None:
        """Move each centre to the mean of its voxels."""
        sums = np.zeros((len(centres), centres.shape[1] + 1))

        def add_up(start: int, stop: int) -> None:
            _add_up(self.values, (self.offsets, self.extent, self.windows, start, stop), self.owners, sums)

        map_blocks(add_up, len(centres), len(centres) * _VOXELS_AT_ONCE // self.owners.size + 1)
        np.divide(sums[:, :-1], sums[:, -1:], out=centres, where=sums[:, -1:] > 0, casting="unsafe")

    def owner_volume(self) -> NDArray[np.int32]:
        padded = np.empty(self.counts * self.sides, np.int32)
        self._tiled(padded)[:] = self.owners.reshape(*self.counts, *self.sides)
        return np.ascontiguousarray(padded[tuple(map(slice, self.shape))])

    def _tiled(self, padded: NDArray[Any]) -> NDArray[Any]:
        return padded.reshape(np.column_stack([self.counts, self.sides]).ravel()).transpose(0, 2, 4, 1, 3, 5)


@kernel(fastmath={"contract"})
def _assign(
    values: NDArray[Any],
    geometry: tuple[Any, ...],
    centres: NDArray[Any],
    distances: NDArray[Any],
    nearest: NDArray[Any],
    owners: NDArray[Any],
) -> None:
    """Owners are 0 outside and 1 out of reach; centre k's voxels are 2k + 2, or 2k + 3 if they misfit."""
    offsets, extent, windows, start, stop = geometry
    for centre in range(len(centres)):
        for z in range(windows[centre, 0, 0], windows[centre, 1, 0]):
            for y in range(max(start, windows[centre, 0, 1]), min(stop, windows[centre, 1, 1])):
                for x in range(windows[centre, 0, 2], windows[centre, 1, 2]):
                    dz = f32(z) * extent[0] - centres[centre, 0]
                    dy = f32(y) * extent[1] - centres[centre, 1]
                    dx = f32(x) * extent[2] - centres[centre, 2]
                    if (
                        _gap(dz, offsets[0, -1]) + _gap(dy, offsets[1, -1]) + _gap(dx, offsets[2, -1])
                        > _REACH**2
                    ):
                        continue
                    for lane in range(_LANES):
                        w, v, u = offsets[0, lane] + dz, offsets[1, lane] + dy, offsets[2, lane] + dx
                        square = w * w + v * v + u * u
                        distances[lane] = square if square <= f32(_REACH**2) else f32(np.inf)
                    for channel in range(values.shape[3]):
                        level = centres[centre, 3 + channel]
                        for lane in range(_LANES):
                            gap = values[z, y, x, channel, lane] - level
                            distances[lane] += gap * gap
                    best, owner, number = nearest[z, y - start, x], owners[z, y, x], np.int32(2 * centre + 2)
                    for lane in range(_LANES):
                        distance, least, known = distances[lane], best[lane], owner[lane]
                        claim = np.int32(number + (distance > f32(_MISFIT)))
                        owner[lane] = claim if distance < least else known
                        best[lane] = distance if distance < least else least


@kernel(inline=True)
def _gap(start: Any, length: Any) -> Any:
    """The squared distance from 0 to an interval."""
    gap = max(start, -start - length, f32(0))
    return gap * gap


@kernel(fastmath={"reassoc", "nsz"})
def _add_up(
    values: NDArray[Any], geometry: tuple[Any, ...], owners: NDArray[Any], sums: NDArray[Any]
) -> None:
    """For centres from start to stop, the sums of their voxels' positions and features, then their count."""
    offsets, extent, windows, start, stop = geometry
    for centre in range(start, stop):
        number = np.int32(centre + 1)
        for z in range(windows[centre, 0, 0], windows[centre, 1, 0]):
            for y in range(windows[centre, 0, 1], windows[centre, 1, 1]):
                for x in range(windows[centre, 0, 2], windows[centre, 1, 2]):
                    owner = owners[z, y, x]
                    size = w = v = u = f32(0)
                    for lane in range(_LANES):
                        own = f32(np.int32(owner[lane] >> 1) == number)
                        size += own
                        w, v, u = (
                            w + own * offsets[0, lane],
                            v + own * offsets[1, lane],
                            u + own * offsets[2, lane],
                        )
                    if size == 0:
                        continue
                    sums[centre, 0] += w + size * z * extent[0]
                    sums[centre, 1] += v + size * y * extent[1]
                    sums[centre, 2] += u + size * x * extent[2]
                    sums[centre, -1] += size
                    for channel in range(values.shape[3]):
                        total = f32(0)
                        for lane in range(_LANES):
                            value = values[z, y, x, channel, lane]
                            total += value if np.int32(owner[lane] >> 1) == number else f32(0)
                        sums[centre, 3 + channel] += total
