"""The features of a scan's voxels, one tile at a time.

Saved models depend on these definitions. Add features behind a switch of the recipe; never change one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import Box, with_margin
from voxlearn.algorithms.volumes.scale_space import MEASURES, ScaleSpace, Tile
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads, thread_count
from voxlearn.segmentation.teaching.recipe import Recipe
from voxlearn.segmentation.teaching.survey import Survey

_TILES_PER_THREAD = 32  # between two steps of the progress bar
_MOST_VALUES = 2**25  # of one tile's features: 128 MiB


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
        *groups, positions = np.split(features, ends)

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
        return features
