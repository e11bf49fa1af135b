"""The two steps of a SLIC round, on voxels stored in small tiles that a centre scores as a few vectors.

Lengths are in steps between seeds. A centre is a row of its position and then its features.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Singles
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

_LANES = 128  # voxels in a tile
_REACH = 1.25
_MISFIT = 10.0  # the squared distance from which a voxel does not resemble even its nearest centre
_VOXELS_AT_ONCE = 2**17
f32 = np.float32


class Tiles:
    """Features (channels first, NaN outside) in tiles that are as near to cubes as can be.

    `pitch` is a voxel's length along each axis.
    """

    def __init__(self, features: Singles, pitch: NDArray[np.float64]) -> None:
        self.crop = tuple(map(slice, features.shape[1:]))
        self.sides = _tile_sides(features.shape[1:], pitch.tolist())
        self.counts = [-(-features.shape[1 + axis] // self.sides[axis]) for axis in range(3)]
        self.extent = (self.sides * pitch).astype(f32)
        self.offsets = (np.indices(self.sides).reshape(3, -1) * pitch[:, None]).astype(f32)
        self.values = np.empty((*self.counts, len(features), _LANES), f32)
        padded, tiled = self._padded_volume(f32)
        padded.fill(np.nan)
        for channel, feature in enumerate(features):
            padded[self.crop] = feature
            self.values[..., channel, :].reshape(tiled.shape)[:] = tiled
        self.owners = np.empty((*self.counts, _LANES), np.int32)
        self.windows = np.empty((2, 0, 3), np.int64)

    def assign(self, centres: Singles) -> None:
        """Give each voxel to the nearest centre that reaches it."""
        ends = (centres[:, :3] + np.array([[[-_REACH]], [[_REACH]]])) / self.extent
        ends[1] += 1
        self.windows = np.minimum(np.maximum(ends, 0), self.counts).astype(np.int64)

        def assign_slab(start: int, stop: int) -> None:
            nearest = np.full((self.counts[0], stop - start, self.counts[2], _LANES), np.inf, f32)
            self.owners[:, start:stop] = ~np.isnan(self.values[:, start:stop, :, 0])
            geometry = (self.offsets, self.extent, self.windows, start, stop)
            _assign(self.values, geometry, centres, np.empty(_LANES, f32), nearest, self.owners)

        map_blocks(assign_slab, self.counts[1], _VOXELS_AT_ONCE // self.owners[:, 0].size + 1)

    def recentre(self, centres: Singles) -> None:
        """Move each centre to the mean of its voxels."""
        sums = np.zeros((len(centres), centres.shape[1] + 1))

        def add_up(start: int, stop: int) -> None:
            _add_up(self.values, (self.offsets, self.extent, self.windows, start, stop), self.owners, sums)

        map_blocks(add_up, len(centres), len(centres) * _VOXELS_AT_ONCE // self.owners.size + 1)
        np.divide(sums[:, :-1], sums[:, -1:], out=centres, where=sums[:, -1:] > 0, casting="unsafe")

    def owner_volume(self) -> NDArray[np.int32]:
        """0 outside and 1 out of reach. Centre k's voxels are 2k + 2, or 2k + 3 if they are unlike it."""
        padded, tiled = self._padded_volume(np.int32)
        tiled[:] = self.owners.reshape(tiled.shape)
        return np.ascontiguousarray(padded[self.crop])

    def _padded_volume(self, dtype: type) -> tuple[NDArray[Any], NDArray[Any]]:
        """An empty volume of whole tiles, and a view of it with three axes of tiles and three within them."""
        (depth, height, width), (z, y, x) = self.counts, self.sides
        volume: NDArray[Any] = np.empty((depth * z, height * y, width * x), dtype)
        return volume, volume.reshape(depth, z, height, y, width, x).transpose(0, 2, 4, 1, 3, 5)


def _tile_sides(shape: tuple[int, ...], pitch: list[float]) -> list[int]:
    """Double the shortest side until the tile is full, sparing any side that already spans the volume."""
    sides = [1, 1, 1]
    for _ in range(_LANES.bit_length() - 1):
        sides[min((2, 1, 0), key=lambda axis: (sides[axis] >= shape[axis], sides[axis] * pitch[axis]))] *= 2
    return sides


@kernel(fastmath={"contract"})
def _assign(
    values: NDArray[Any],
    geometry: tuple[Any, ...],
    centres: NDArray[Any],
    distances: NDArray[Any],
    nearest: NDArray[Any],
    owners: NDArray[Any],
) -> None:
    """Let each centre claim the voxels that are nearer to it, in the rows of tiles from start to stop."""
    offsets, extent, windows, start, stop = geometry
    for centre in range(len(centres)):
        for z in range(windows[0, centre, 0], windows[1, centre, 0]):
            for y in range(max(start, windows[0, centre, 1]), min(stop, windows[1, centre, 1])):
                for x in range(windows[0, centre, 2], windows[1, centre, 2]):
                    dz = f32(z) * extent[0] - centres[centre, 0]
                    dy = f32(y) * extent[1] - centres[centre, 1]
                    dx = f32(x) * extent[2] - centres[centre, 2]
                    to_tile = _gap(dz, offsets[0, -1]) + _gap(dy, offsets[1, -1]) + _gap(dx, offsets[2, -1])
                    if to_tile > _REACH**2:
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
        for z in range(windows[0, centre, 0], windows[1, centre, 0]):
            for y in range(windows[0, centre, 1], windows[1, centre, 1]):
                for x in range(windows[0, centre, 2], windows[1, centre, 2]):
                    owner = owners[z, y, x]
                    size = w = v = u = f32(0)
                    for lane in range(_LANES):
                        own = f32(np.int32(owner[lane] >> 1) == number)
                        size += own
                        w += own * offsets[0, lane]
                        v += own * offsets[1, lane]
                        u += own * offsets[2, lane]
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
