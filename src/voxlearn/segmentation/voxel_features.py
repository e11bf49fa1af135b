"""The features that a taught model sees at each voxel, computed one tile at a time.

What must be known of the whole scan comes first, from an overview: an evenly thinned copy, so that it costs
the same for a scan of any size. Saved models depend on these definitions. Add features behind a switch of the
recipe; never change one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.tissue.brain_tissues import GREY
from voxlearn.algorithms.tissue.tissue_scan import TissueScan
from voxlearn.algorithms.volumes.boxes import Box, bounding_box, whole_box, with_margin
from voxlearn.algorithms.volumes.lattice import Lattice
from voxlearn.algorithms.volumes.scale_space import MEASURES, ScaleSpace, Tile
from voxlearn.anatomy.atlas import brain_atlas
from voxlearn.images.axes import Axes
from voxlearn.images.image import Image
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads, serial_blas, thread_count
from voxlearn.segmentation.lesion_scores import PreparedBrain
from voxlearn.segmentation.methods.tissue import may_be_biased
from voxlearn.segmentation.voxel_recipe import Recipe

_LEVELS = np.linspace(0, 1, 201)
_LOW, _MEDIAN, _HIGH = 1, 100, 190  # 0.5%, 50% and 95%: below any lesions, and within even a little CSF
_PROFILE = [10, 50, 150, 190]  # 5%, 25%, 75% and 95%
_OVERVIEW_VOXELS = 200_000
_TISSUES = 3
_FARTHEST = 1e4  # a normalised value, whose square float32 must hold
_TILES_PER_THREAD = 32  # between two steps of the progress bar
_MOST_VALUES = 2**25  # of one tile's features: 128 MiB


@dataclass(frozen=True, eq=False)
class Survey:
    """A scan's normalisation, and the place of its mask. Indices count along `axes`."""

    axes: Axes
    start: NDArray[np.intp]
    strides: NDArray[np.intp]
    """With `start`, where the overview's voxels lie."""
    gains: NDArray[np.float32] | None
    """Channels by the overview: the factors that remove a bias field."""
    origins: NDArray[np.float64]
    units: NDArray[np.float64]
    """A channel is normalised as (value - origin) / unit."""
    quantiles: NDArray[np.float64]
    """Of each channel, normalised."""
    centre: NDArray[np.float64]
    extent: NDArray[np.float64]
    """The mean and standard deviation of the mask's indices along each axis."""
    maps: Sequence[NDArray[Any]] = ()
    """For a head, the last features, as volumes that begin at `maps_start`."""
    maps_start: Sequence[int] = (0, 0, 0)

    @classmethod
    def of(cls, voxels: Voxels, recipe: Recipe) -> Self:
        """Survey a scan that is in memory."""
        axes = recipe.axes_of(voxels.grid)
        part = overview_lattice(axes, bounding_box(voxels.inside), voxels.count)
        channels = [Image(channel.data[part], provenance=channel.provenance) for channel in voxels.channels]
        return cls.of_overview(Voxels(channels, np.asfortranarray(voxels.inside[part])), part, axes, recipe)

    @classmethod
    def of_overview(cls, overview: Voxels, part: Box, axes: Axes, recipe: Recipe) -> Self:
        """Survey a scan from its voxels at `part`, which is an `overview_lattice`."""
        if not overview.count:
            raise InputError(f"The mask of {overview.grid.name} is too finely striped to be sampled.")
        inside, strides = axes.turn(overview.inside), axes.per_axis([side.step for side in part], 1)
        channels = [axes.turn(channel.data) for channel in overview.channels]
        values = np.array([channel[inside] for channel in channels], np.float64)
        gains = None
        if recipe.bias and may_be_biased(overview):
            gains = _fit_gains(channels, inside, strides * axes.spacing)
        if gains is not None:
            values *= gains[:, inside]
        values.sort()
        quantiles = values[:, np.rint(_LEVELS * (values.shape[1] - 1)).astype(int)]
        origins, units = np.zeros(len(values)), np.array(recipe.units, float)
        if recipe.normalise and not recipe.atlas:
            origins, units = quantiles[:, _MEDIAN], np.array([_unit(row) for row in quantiles])
        start = axes.corner(part)
        centre, extent = np.array([_middle_and_spread(inside, axis) for axis in range(3)]).T
        quantiles = (quantiles - origins[:, None]) / units[:, None]
        centre, extent = start + strides * centre, np.maximum(strides * extent, 1)
        return cls(axes, start, strides, gains, origins, units, quantiles, centre, extent)

    @property
    def profile(self) -> NDArray[np.float64]:
        """A few quantiles of each channel, which tell one contrast from another."""
        return self.quantiles[:, _PROFILE]

    def normalised(
        self, channel: int, values: NDArray[Any], inside: NDArray[np.bool_], corner: NDArray[np.intp]
    ) -> NDArray[np.float32]:
        """A block of a channel, which starts at `corner`, in the model's unit and 0 outside the mask."""
        result = np.zeros(values.shape, np.result_type(np.float32, values.dtype))
        np.copyto(result, values, where=inside)
        if self.gains is not None:
            result *= self._gains_in(self.gains[channel], corner, values.shape)
        result -= float(self.origins[channel])
        result /= float(self.units[channel])
        result *= inside
        return result.clip(-_FARTHEST, _FARTHEST, out=result).astype(np.float32, copy=False)

    def uncorrected(
        self, channel: int, values: NDArray[np.float32], corner: NDArray[np.intp], wanted: NDArray[np.bool_]
    ) -> NDArray[np.float32]:
        """The normalised values of a block's `wanted` voxels, with the bias field put back."""
        if self.gains is None:
            return values
        zero = float(-self.origins[channel] / self.units[channel])
        return (values - zero) / self._gains_in(self.gains[channel], corner, wanted.shape)[wanted] + zero

    def ranks(self, channel: int, values: NDArray[np.float32]) -> NDArray[np.float64]:
        """The share of the mask that is darker than each normalised value. Equal voxels count half."""
        steps, first, counts = np.unique(self.quantiles[channel], return_index=True, return_counts=True)
        return np.interp(values, steps, (_LEVELS[first] + _LEVELS[first + counts - 1]) / 2)

    def _gains_in(
        self, gains: NDArray[Any], corner: NDArray[np.intp], shape: tuple[int, ...]
    ) -> NDArray[Any]:
        """For each voxel of a block, the gain of its cell of the overview."""
        for axis in (2, 1, 0):
            indices = corner[axis] - self.start[axis] + np.arange(shape[axis])
            gains = gains.take(indices // self.strides[axis], axis, mode="clip")
        return gains


def surveyed(scan: list[Image], mask: Image | str | None, recipe: Recipe) -> tuple[Voxels, Voxels, Survey]:
    """The voxels that the features may see, the same with the values that they see, and their survey."""
    if not recipe.atlas:
        voxels = recipe.select(scan, mask)
        return voxels, voxels, Survey.of(voxels, recipe)
    voxels, brain = recipe.brain_of(scan, mask)
    prepared, atlas = PreparedBrain.of(voxels, brain), brain_atlas()
    frame = prepared.frame
    maps: list[NDArray[Any]] = []
    if recipe.position:
        x, y, z = atlas.coordinates
        maps += map(prepared.from_atlas, (x, y, z, np.abs(x), *atlas.tissues[GREY:]))
    scores, findings, _ = prepared.search(0)
    maps += [scores, findings > 0]
    # The tissues' levels set the scale. Unlike percentiles, they do not move with the load of lesions.
    ranges = np.maximum(np.ptp(prepared.levels, axis=0), 1).tolist()
    channels = [frame.to_image(values / unit) for values, unit in zip(prepared.values, ranges, strict=True)]
    seen = replace(voxels, images=channels)
    start = [side.start for side in frame.lattice.crop]
    return voxels, seen, replace(Survey.of(seen, recipe), maps=maps, maps_start=start)


def overview_lattice(axes: Axes, box: Box, count: int) -> Box:
    """Slices of the grid that thin out the `box` round a mask of `count` voxels to an even sample."""
    starts, stops = axes.ends(box)
    long, spacing = stops - starts > 1, np.array(axes.spacing)
    cell = (count / _OVERVIEW_VOXELS * spacing[long].prod()) ** (1 / max(long.sum(), 1))
    strides = np.maximum(np.floor(cell / spacing + 0.501), 1).astype(int)
    left_over = (stops - 1 - starts) % strides
    starts, stops = starts + left_over * axes.flipped, stops - left_over * ~axes.flipped
    return axes.stored(list(map(slice, starts.tolist(), stops.tolist(), strides.tolist())))


def _fit_gains(
    channels: list[NDArray[Any]], inside: NDArray[np.bool_], spacing: NDArray[Any]
) -> NDArray[np.float32] | None:
    """By the bias fit of `tissue`. Saved models depend on it, and their fixtures fail if it moves."""
    field = TissueScan(channels, Lattice(inside, spacing.tolist())).fit(_TISSUES, bias=True).field
    if field is None:
        return None
    note("A bias field was removed first.")
    whole = whole_box(inside.shape)
    with serial_blas:
        return np.array([field.correction(channel, whole) for channel in range(len(channels))])


def _unit(quantiles: NDArray[np.float64]) -> float:
    return quantiles[_HIGH] - quantiles[_LOW] or np.ptp(quantiles) or abs(quantiles[0]) or 1


def _middle_and_spread(inside: NDArray[np.bool_], axis: int) -> tuple[float, float]:
    counts = inside.sum(tuple(other for other in range(3) if other != axis))
    indices = np.arange(len(counts))
    middle = np.average(indices, weights=counts)
    return middle, np.sqrt(np.average((indices - middle) ** 2, weights=counts))


def scale_space(survey: Survey, recipe: Recipe) -> ScaleSpace:
    """The recipe's scales on the surveyed scan's grid."""
    return ScaleSpace(recipe.scales, survey.axes.spacing, list(survey.axes.shape))


class VoxelFeatures:
    """The features of `voxels`, which are the surveyed scan or the `part` of it. Axes are the survey's."""

    def __init__(self, voxels: Voxels, survey: Survey, recipe: Recipe, part: Box | None = None) -> None:
        self._survey, self._recipe, self._space = survey, recipe, scale_space(survey, recipe)
        self._channels = [survey.axes.turn(channel.data) for channel in voxels.channels]
        self._inside = survey.axes.turn(voxels.inside)
        self._corner = np.zeros(3, np.intp) if part is None else survey.axes.corner(part)

    def map(self, wanted: NDArray[np.bool_], use: Callable[[Box, NDArray[np.float32]], Any]) -> None:
        """Call `use(box, features)` in threads. The columns are the voxels of `wanted[box]`, in order."""
        tiles = self._space.tiles(wanted, _MOST_VALUES // len(self._recipe.features))
        for start, stop in track(blocks(len(tiles), _TILES_PER_THREAD * thread_count()), "Describing voxels"):
            map_threads(lambda box: use(box, self._describe(box, wanted[box])), tiles[start:stop])

    def at(self, places: NDArray[np.intp]) -> NDArray[np.float32]:
        """Features by samples, for distinct places given as samples by axes."""
        wanted, columns = np.zeros(self._inside.shape, bool), np.zeros(self._inside.shape, np.int32)
        wanted[tuple(places.T)], columns[tuple(places.T)] = True, np.arange(len(places))
        features = np.empty((len(self._recipe.features), len(places)), np.float32)

        def keep(box: Box, found: NDArray[np.float32]) -> None:
            features[:, columns[box][wanted[box]]] = found

        self.map(wanted, keep)
        return features

    def _describe(self, box: Box, wanted: NDArray[np.bool_]) -> NDArray[np.float32]:
        recipe, space, survey = self._recipe, self._space, self._survey
        corner = self._corner + [part.start for part in box]
        inside = with_margin(self._inside, box, space.margin)
        tile = Tile(space, inside, wanted)
        features = np.empty((len(recipe.features), np.count_nonzero(wanted)), np.float32)
        ends = np.cumsum([len(self._channels) * len(group) for group in recipe.feature_groups])
        *groups, positions, anatomy = np.split(features, [*ends, len(features) - len(survey.maps)])

        for index, channel in enumerate(self._channels):
            value, measures, ranks, contrasts, uncorrected = (
                group.reshape(len(self._channels), -1, features.shape[1])[index] for group in groups
            )
            measures = measures.reshape(len(recipe.scales), len(MEASURES), -1)
            raw = with_margin(channel, box, space.margin)
            block = survey.normalised(index, raw, inside, corner - space.margin)
            value[:] = tile.pick(block)
            tile.measure(block, measures)
            means, spreads = measures[:, 0], measures[:, 1]
            if recipe.ranks:
                ranks[:] = survey.ranks(index, value[0]), survey.ranks(index, means[0])
            if recipe.contrast:
                contrasts[:] = (means[0] - means[1:]) / spreads[1:]
            if recipe.uncorrected:
                uncorrected[:] = survey.uncorrected(index, means[0], corner, wanted)
        if recipe.position:
            offsets = ((np.argwhere(wanted) + corner - survey.centre) / survey.extent).T.astype(np.float32)
            positions[:] = *offsets, np.abs(offsets[2]), np.sqrt(np.square(offsets).sum(0)), *tile.enclosure
        if survey.maps:
            places = tuple((np.argwhere(wanted) + corner - survey.maps_start).T)
            anatomy[:] = [volume[places] for volume in survey.maps]
        return features
