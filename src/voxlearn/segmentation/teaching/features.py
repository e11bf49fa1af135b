"""The features of a scan's voxels, one tile at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.scale_space import MEASURES, Box, ScaleSpace
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import blocks, map_threads, thread_count
from voxlearn.segmentation.teaching.recipe import Recipe
from voxlearn.segmentation.teaching.survey import Survey

_TILES_PER_THREAD = 32  # between two steps of the progress bar


def scale_space(survey: Survey, recipe: Recipe) -> ScaleSpace:
    return ScaleSpace(recipe.scales, survey.layout.spacing.tolist(), survey.layout.shape.tolist())


class VoxelFeatures:
    """The features of `voxels`, which are the surveyed scan or the `part` of it."""

    def __init__(self, voxels: Voxels, survey: Survey, recipe: Recipe, part: Box | None = None) -> None:
        self._survey, self._recipe, self._space = survey, recipe, scale_space(survey, recipe)
        self._channels = [survey.layout.turn(channel.data) for channel in voxels.channels]
        self._inside = survey.layout.turn(voxels.inside)
        self._corner = np.zeros(3, np.intp) if part is None else survey.layout.corner(part)

    def map(self, wanted: NDArray[np.bool_], use: Callable[[Box, NDArray[np.float32]], Any]) -> None:
        """Call `use(box, features)` in threads. The features' columns are those of `wanted[box]`, in order.

        `wanted` and the boxes have the layout's axes.
        """
        tiles = self._space.tiles(wanted)
        for start, stop in track(blocks(len(tiles), _TILES_PER_THREAD * thread_count()), "Describing voxels"):
            map_threads(lambda box: use(box, self._describe(box, wanted[box])), tiles[start:stop])

    def _describe(self, box: Box, wanted: NDArray[np.bool_]) -> NDArray[np.float32]:
        recipe, space, survey = self._recipe, self._space, self._survey
        corner = self._corner + [part.start for part in box]
        inside = space.around(self._inside, box)
        channels = [
            survey.normalised(index, space.around(channel, box), inside, corner - space.margin)
            for index, channel in enumerate(self._channels)
        ]
        count, scales = np.count_nonzero(wanted), len(recipe.scales)
        features = np.empty((len(recipe.feature_names), count), np.float32)
        ends = len(channels) * np.cumsum([1, scales * len(MEASURES), 2 * recipe.ranks])
        values, measures, ranks, places = np.split(features, ends)
        measures = measures.reshape(len(channels), scales, len(MEASURES), count)
        enclosure = places[-scales:] if recipe.position else np.empty((scales, count), np.float32)

        space.describe(channels, inside, wanted, measures, enclosure)
        core = tuple(map(slice, space.margin, space.margin + wanted.shape))
        for index, channel in enumerate(channels):
            values[index] = channel[core][wanted]
            if recipe.ranks:
                ranks[2 * index] = survey.ranks(index, values[index])
                ranks[2 * index + 1] = survey.ranks(index, measures[index, 0, 0])
        if recipe.position:
            places[:3] = ((np.argwhere(wanted) + corner - survey.centre) / survey.extent).T
            places[3] = np.abs(places[2])
            places[4] = np.sqrt(np.square(places[:3]).sum(0))
        return features
