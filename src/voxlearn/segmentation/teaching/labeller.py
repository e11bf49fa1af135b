"""Applying a taught model to a scan, whole or a part at a time."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.tissue.markov import States, label_sites
from voxlearn.algorithms.volumes.boxes import Box
from voxlearn.images.frame import Frame
from voxlearn.images.voxels import Voxels
from voxlearn.runtime.checks import check_amount
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import warn
from voxlearn.segmentation.methods.fit import Fit
from voxlearn.segmentation.teaching.features import VoxelFeatures, scale_space
from voxlearn.segmentation.teaching.survey import Survey
from voxlearn.segmentation.voxel_model import VoxelModel

_SWEEPS = 4
_STRENGTH = 3.0
_LEAST_PROBABILITY = 0.01  # a class that no tree voted for can still be outvoted by neighbours
_UNLIKE = 0.2  # of the range that normalising maps to 1


@dataclass(frozen=True, eq=False)
class Labeller:
    """A model and the survey of one scan. It is small and picklable, so that workers can share a scan."""

    model: VoxelModel
    survey: Survey
    smoothing: float = 0

    def __post_init__(self) -> None:
        check_amount("smoothing", self.smoothing, 0, 100)
        (low, high), profile = self.model.profiles, self.survey.profile
        tolerance = _UNLIKE if self.model.recipe.normalise else (high[:, -1:] - low[:, :1])
        if ((profile < low - tolerance) | (profile > high + tolerance)).any():
            warn(
                "The scan's histogram is unlike those that taught the model. Check that it has the same "
                "contrast, order of channels and kind of mask."
            )

    @property
    def margin(self) -> tuple[int, ...]:
        """The overlap, along each of the grid's axes, with which a part gets the whole scan's labels."""
        reach = scale_space(self.survey, self.model.recipe).margin + (_SWEEPS if self.smoothing else 0)
        return self.survey.axes.stored(reach.tolist())

    def classify(self, voxels: Voxels, wanted: Voxels | None = None, part: Box | None = None) -> Fit:
        """Classify `voxels`, or the `wanted` ones among them. They are the scan, or its slices `part`."""
        wanted, axes, classes = wanted or voxels, self.survey.axes, len(self.model.labels)
        require_memory(
            4 * classes * wanted.count, purpose="Keeping each class's probability", instead="Use a mask."
        )
        labels = np.empty(wanted.count, np.uint8)
        probabilities = np.empty((classes, wanted.count), np.float32)
        chosen = axes.turn(wanted.inside)
        columns = axes.turn(wanted.to_image(np.arange(wanted.count, dtype=np.uint32)).data)

        def classify_tile(box: Box, features: NDArray[np.float32]) -> None:
            found, own = self.model.classifier.predict(features), columns[box][chosen[box]].astype(np.intp)
            found = found.astype(np.float32, copy=False)
            labels[own] = found.argmax(0)
            for row, shares in zip(probabilities, found, strict=True):
                row[own] = shares

        VoxelFeatures(voxels, self.survey, self.model.recipe, part).map(chosen, classify_tile)
        if self.smoothing and wanted.count:
            labels, probabilities = self._smoothed(wanted, probabilities)
        return Fit(labels, classes, posteriors=partial(np.asarray, probabilities))

    def _smoothed(
        self, voxels: Voxels, probabilities: NDArray[np.float32]
    ) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
        frame = Frame(voxels)
        lattice = frame.lattice
        evidence = lattice.zeros(np.float32, len(probabilities))
        for box, row in zip(lattice.box(evidence), probabilities, strict=True):
            box[...] = frame.turn(voxels.to_image(np.log(row + _LEAST_PROBABILITY)).data)[lattice.crop]
        pure = np.eye(len(evidence))  # each state is one class, whose evidence is its log-likelihood
        states = States(slopes=pure, intercepts=np.zeros(len(pure)), mixes=pure)
        # A lattice measures in its own finest step, which in a thin part need not be the scan's.
        finest = lattice.spacing.min(where=np.greater(self.survey.axes.shape, 1), initial=1)
        found = label_sites(
            lattice, evidence, states, strength=_STRENGTH * self.smoothing * finest**2, sweeps=_SWEEPS
        )
        return frame.per_voxel(found.labels) - 1, np.array(list(map(frame.per_voxel, found.probabilities())))
