"""Teaching one scan again and again while it is painted.

The steps are those of `teach` and `segment`. What does not depend on the latest stroke is kept: the brain,
the survey of the scan, and the features of the voxels that were marked before.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.volumes.boxes import box_lengths, widened
from voxlearn.images.image import Image
from voxlearn.images.voxels import Voxels
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading, ScanLike
from voxlearn.runtime.checks import check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import gather_messages
from voxlearn.runtime.options import with_option_groups
from voxlearn.segmentation.segment import model_segmentation
from voxlearn.segmentation.segmentation import Segmentation
from voxlearn.segmentation.teach import Teaching, learn
from voxlearn.segmentation.teaching.marks import (
    MarkedScan,
    Sampling,
    ScanParts,
    TeachingOptions,
    choose_recipe,
)
from voxlearn.segmentation.teaching.training_set import TrainingSet
from voxlearn.segmentation.voxel_features import VoxelFeatures, surveyed
from voxlearn.segmentation.voxel_model import Labeller, VoxelModel
from voxlearn.segmentation.voxel_recipe import Recipe


class LiveTeaching:
    """A scan that is made ready once, so that it can be taught again after each stroke.

    Its models are those that `teach` gives, and its labels those that `segment` gives.

    Parameters
    ----------
    scan, mask, options, seed, reading
        As for `teach`, but for one scan only.

    Examples
    --------
    >>> live = LiveTeaching(np.repeat([10.0, 50.0], 600).reshape(30, 40))
    >>> marks = np.zeros((30, 40), int)
    >>> marks[[2, 7, 12], 5:35], marks[[17, 22, 27], 5:35] = 3, 7
    >>> labels, uncertainty = live.preview(live.teach(marks).model, np.s_[:, 20:21])
    >>> labels[[5, 25]].tolist()
    [[3], [7]]
    """

    @with_option_groups
    def __init__(
        self,
        scan: ScanLike,
        mask: ImageLike | None = None,
        *,
        options: TeachingOptions = TeachingOptions(),
        seed: int = 0,
        reading: Reading = Reading(),
    ) -> None:
        check_count("seed", seed, 0)
        images = reading.scan(scan)
        self._parts = ScanParts(images, reading.mask(mask, images[0]))
        self._options, self._seed, self._reading, self._grid = options, seed, reading, images[0]
        self._surveys: list[_SurveyedScan] = []
        self._taught: Teaching | None = None
        unmarked = self._marked(np.zeros(self._grid.shape, np.uint8))
        self._surveyed(choose_recipe(unmarked, options, parts=self._parts))
        import sklearn.tree  # noqa: F401  # it takes a second, which the first stroke should not wait for

    def teach(self, labels: ImageLike) -> Teaching:
        """Learn from all the marks so far.

        Parameters
        ----------
        labels
            The marks: 0 is unmarked, and each other value is a class.

        Returns
        -------
        Teaching
            The model, and its accuracy on strokes that were held out. If no mark has changed, it is the same
            object as the last time.
        """
        with gather_messages() as messages:
            marked = self._marked(labels)
            if self._taught and _are_same(marked.marks, self._taught.first.marks):
                return self._taught
            recipe = choose_recipe(marked, self._options, parts=self._parts)
            scan, sampling = self._surveyed(recipe), Sampling(recipe, self._options.background)
            examples = sampling.examples_in(scan.seen, scan.survey, scan.features, marked.marks, self._seed)
            taught = learn(TrainingSet(recipe, marked, [examples]), self._options, self._seed)
        self._taught = taught.with_messages(messages).with_messages(scan.messages)
        return self._taught

    def preview(self, model: VoxelModel, part: Sequence[slice]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Label only a part of the scan, such as the slice in view.

        Parameters
        ----------
        model
            A model that `teach` gave for this scan.
        part
            A slice for each of the scan's axes, such as `np.s_[:, :, 90:91]`.

        Returns
        -------
        labels, uncertainty : ndarray
            That part of what `segment` gives.
        """
        are_spans = all(isinstance(side, slice) and side.step in (None, 1) for side in part)
        if not are_spans or len(part) != self._grid.ndim:
            raise InputError(f"A part needs a slice without a step for each of {self._grid.ndim} axes.")
        box = tuple(slice(*side.indices(n)[:2]) for side, n in zip(part, self._grid.shape, strict=True))
        scan = self._surveyed(model.recipe)
        if not scan.voxels.inside[box].any():
            return np.zeros(box_lengths(box), np.uint8), np.zeros(box_lengths(box), np.float32)
        labeller = Labeller(model, scan.survey)
        near, own = widened(box, labeller.margin, self._grid.shape)
        channels = [Image(channel.data[near]) for channel in scan.seen.channels]
        seen = Voxels(channels, np.asfortranarray(scan.seen.inside[near]))
        wanted = np.zeros_like(seen.inside)
        wanted[own] = seen.inside[own]
        chosen = Voxels(channels, wanted)
        result = model_segmentation(model, chosen, labeller.classify(seen, chosen, near))
        return result.labels.data[own], result.uncertainty.data[own]

    def segment(self, model: VoxelModel) -> Segmentation:
        """Label the whole scan.

        Parameters
        ----------
        model
            A model that `teach` gave for this scan.

        Returns
        -------
        Segmentation
            The labels, their uncertainty and their table of volumes.
        """
        scan = self._surveyed(model.recipe)
        fit = Labeller(model, scan.survey).classify(scan.seen, scan.voxels)
        return model_segmentation(model, scan.voxels, fit).with_messages(scan.messages)

    def _marked(self, labels: ImageLike) -> MarkedScan:
        marks = self._reading.labels(labels, self._grid)
        kept = marks.with_data(marks.data.copy("K"), marks.provenance)  # the brush may move on meanwhile
        return MarkedScan(self._parts.scan, kept, self._parts.mask)

    def _surveyed(self, recipe: Recipe) -> "_SurveyedScan":
        """The recipe changes only if a class lies outside the brain, or on the padding."""
        for scan in self._surveys:
            if scan.recipe == recipe:
                return scan
        self._surveys.append(_SurveyedScan(self._parts, recipe))
        return self._surveys[-1]


def _are_same(one: Image, other: Image) -> bool:
    return one.provenance.label_names == other.provenance.label_names and np.array_equal(one.data, other.data)


class _SurveyedScan:
    """A scan as one recipe sees it."""

    def __init__(self, parts: ScanParts, recipe: Recipe) -> None:
        self.recipe = recipe
        with gather_messages() as self.messages:
            self.voxels, self.seen, self.survey = surveyed(parts.scan, parts.mask, recipe)
        self.features = _KeptFeatures(self.seen, self.survey, recipe)


class _KeptFeatures(VoxelFeatures):
    """Describes only the places that were not asked for the last time."""

    _sites: NDArray[np.intp] = np.zeros(0, np.intp)
    _known: NDArray[np.float32] = np.zeros((1, 0), np.float32)

    def at(self, places: NDArray[np.intp]) -> NDArray[np.float32]:
        sites = np.ravel_multi_index(tuple(places.T), self._inside.shape)
        _, now, before = np.intersect1d(sites, self._sites, assume_unique=True, return_indices=True)
        new = np.delete(np.arange(len(sites)), now)
        features = np.empty((len(self._recipe.features), len(sites)), np.float32)
        features[:, now] = self._known[:, before]
        features[:, new] = super().at(places[new])
        self._sites, self._known = sites, features
        return features
