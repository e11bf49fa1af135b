"""SLIC supervoxels (Achanta and others, 2012): k-means on position and intensity, with a short reach.

Seeds come from cutting a sample of the mask in two across its widest extent, again and again, into parts of
equal volume. Unlike a lattice this gives the count that was asked for in a sheet or a vessel too.

The rounds run on voxels stored in small tiles, which a centre scores as a few vectors. There, lengths are in
steps between seeds, and a centre is a row of its position and then its features.

Last, the labels are made connected. Large pieces are kept, and so are small ones that differ sharply from all
their neighbours. The others are merged across the most alike borders first: a minimum spanning forest with
one kept piece in each tree.

The cost is linear in the voxels, and depends on the count only where supervoxels are smaller than a tile.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Indices, Singles
from voxlearn.algorithms.denoising.noise_level import estimate_noise
from voxlearn.algorithms.denoising.nonlocal_means import nonlocal_means
from voxlearn.algorithms.disjoint import root_of
from voxlearn.algorithms.volumes.class_moments import class_moments
from voxlearn.algorithms.volumes.regions import connected_pieces, even_sample, number_sets, renumber
from voxlearn.runtime.jit import kernel
from voxlearn.runtime.threads import map_blocks

_ROUNDS = 10
_FULL_ROUNDS = 2  # in the earlier ones, centres still travel far and every second voxel is enough,
_COARSE_SAMPLES = 4  # along each axis that is then left with this many voxels between seeds
_GREY_LEVELS = 1024
_MOST_DENOISED = 8  # channels: among more, the noise averages out
_NOISE_PATCHES = 500
_NOISE_RANGE = 12  # in sigmas: a narrower range of intensities is mostly noise, and counts for less

_POINTS_PER_SEED = 12
_FEWEST_POINTS = 8192

_LANES = 128  # voxels in a tile
_REACH = 1.25
_MISFIT = 10.0  # the squared distance from which a voxel does not resemble even its nearest centre
_VOXELS_AT_ONCE = 2**17
f32 = np.float32

_SPECK = 20  # a piece this many times smaller than the mean region is never kept for its contrast
u32 = np.uint32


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
    seeds, step = even_seeds(inside, np.array(spacing), count)
    pitch = np.array(spacing) / step
    centres = np.vstack([seeds * pitch[:, None], features[:, *seeds]]).T.astype(np.float32, order="C")
    owners = _cluster(features, pitch, centres)
    return _absorb_pieces(*connected_pieces(owners), features, count)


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


def even_seeds(inside: NDArray[np.bool_], spacing: NDArray[np.float64], count: int) -> tuple[Indices, float]:
    """`count` voxels of the mask, as axes by seeds, and the usual distance between neighbours in mm."""
    voxels = even_sample(inside, max(_FEWEST_POINTS, _POINTS_PER_SEED * count))
    points = np.array(np.unravel_index(voxels, inside.shape))
    bounds = np.arange(count + 1) * len(voxels) // count
    for level in range((count - 1).bit_length()):
        parts = bounds[np.arange(2**level + 1) * count >> level]
        points = _sorted_along_widest(points, parts, spacing)

    starts, sizes, places = bounds[:-1], np.diff(bounds), points * spacing[:, None]
    centroids = np.add.reduceat(places, starts, axis=1) / sizes
    distances = np.square(places - np.repeat(centroids, sizes, axis=1)).sum(0)
    central = np.flatnonzero(distances == np.repeat(np.minimum.reduceat(distances, starts), sizes))
    extended = np.array(inside.shape) > 1
    variance = np.sort(np.add.reduceat(distances, starts) / sizes)[count // 2] / max(1, extended.sum())
    step = np.sqrt(12 * variance + spacing.min(where=extended, initial=spacing.max()) ** 2)  # a cube's side
    return points[:, central[central.searchsorted(starts)]], float(step)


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


def _absorb_pieces(
    pieces: NDArray[np.int32], piece_count: int, features: NDArray[np.float32], count: int
) -> NDArray[np.int32]:
    """Renumber `pieces` in place as regions from 1. An island with no kept piece is one more region."""
    moments = class_moments(features.reshape(len(features), -1), pieces.ravel(), piece_count)
    sizes, borders = np.append(0, moments.counts), _borders(pieces)
    unlikeness = np.zeros(len(borders), np.float32)
    for means in moments.means.T.astype(np.float32):
        unlikeness += np.square(means[borders[:, 0] - 1] - means[borders[:, 1] - 1])

    contrast = np.full(piece_count + 1, unlikeness.max(initial=0), np.float32)
    for side in borders.T:
        np.minimum.at(contrast, side, unlikeness)
    importance = sizes * (1 + contrast * (sizes * _SPECK * count >= sizes.sum()))
    kept = np.zeros(piece_count + 1, bool)
    kept[np.argsort(-importance, kind="stable")[:count]] = True

    loose = np.flatnonzero(~(kept[borders[:, 0]] & kept[borders[:, 1]]))
    # Positive floats sort as their bits do, and the index breaks ties the same way on every processor.
    keys = np.sort(unlikeness[loose].view(u32).astype(np.uint64) << 32 | loose.astype(np.uint64))
    parents = np.arange(piece_count + 1, dtype=np.int32)
    _join(borders, keys.astype(u32), kept, parents)
    number_sets(parents)
    renumber(pieces.ravel(), parents)
    return pieces


def _borders(pieces: NDArray[np.int32]) -> NDArray[np.int32]:
    """The pairs of pieces that share a face, some of them more than once."""
    recent = np.zeros(2**16, np.int64)
    found = np.empty((3 * pieces[0].size + 1, 2), np.int32)
    return np.concatenate(
        [found[: _plane_borders(pieces, z, recent, found)].copy() for z in range(len(pieces))]
    )


def _sorted_along_widest(points: Indices, bounds: Indices, spacing: NDArray[np.float64]) -> Indices:
    """Sort each part's points along the axis on which they lie furthest apart."""
    starts = bounds[:-1]
    extents = np.maximum.reduceat(points, starts, axis=1) - np.minimum.reduceat(points, starts, axis=1)
    widest = np.argmax(extents * spacing[:, None], axis=0)
    parts = np.repeat(np.arange(len(starts)), np.diff(bounds))
    along = points[widest[parts], np.arange(len(parts))]
    keys = parts * (along.max() + 1) + along
    return points.take(np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable"), axis=1)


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


@kernel
def _plane_borders(pieces: NDArray[Any], z: int, recent: NDArray[Any], found: NDArray[Any]) -> int:
    """List a plane's borders, except those that the hash table `recent` still remembers. No branches."""
    count = 0
    for y in range(pieces.shape[1]):
        row, above, behind = pieces[z, y], pieces[z, max(y - 1, 0)], pieces[max(z - 1, 0), y]
        before = row[0]
        for x in range(len(row)):
            piece = row[x]
            if piece:
                for other in (before, above[x], behind[x]):
                    key = np.int64(piece) << 32 | other
                    slot = (piece * 40503 + other) & (len(recent) - 1)
                    found[u32(count), 0], found[u32(count), 1] = piece, other
                    count += (other != piece) & (other != 0) & (recent[u32(slot)] != key)
                    recent[u32(slot)] = key
            before = piece
    return count


@kernel
def _join(borders: NDArray[Any], order: NDArray[Any], kept: NDArray[Any], parents: NDArray[Any]) -> None:
    """Merge across each border in turn, unless both sides already hold a kept piece."""
    for border in order:
        first, second = root_of(parents, borders[border, 0]), root_of(parents, borders[border, 1])
        if not (kept[first] and kept[second]):
            parents[max(first, second)] = min(first, second)
            kept[min(first, second)] = kept[first] or kept[second]
