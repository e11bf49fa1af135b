"""The model that `teach` makes, and how `segment` applies it to a scan or a part of one."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.forests import Forest
from voxlearn.algorithms.mixtures.gaussians import Mixture
from voxlearn.algorithms.tissue.markov import States, label_sites
from voxlearn.algorithms.volumes.boxes import Box
from voxlearn.images.frame import Frame
from voxlearn.images.image import Image
from voxlearn.images.labels import mask_array
from voxlearn.images.voxels import Voxels, select_voxels
from voxlearn.io.channel_units import ChannelUnits
from voxlearn.io.stored_model import Content, Model, open_model, stored_array
from voxlearn.runtime.checks import check_amount
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import warn
from voxlearn.segmentation.methods.fit import MOST_CLASSES, Fit
from voxlearn.segmentation.voxel_features import Survey, VoxelFeatures, scale_space, surveyed
from voxlearn.segmentation.voxel_recipe import Recipe

_SWEEPS = 4
_STRENGTH = 3.0
_LEAST_PROBABILITY = 0.01  # a class that no tree voted for can still be outvoted by neighbours
_UNLIKE = 0.2  # of the range that normalising maps to 1


@dataclass(frozen=True, eq=False)
class Likelihoods:
    """Bayes' rule with a Gaussian for each class, over some of the features."""

    rows: NDArray[np.int32]
    mixture: Mixture

    def predict(self, features: NDArray[np.float32]) -> NDArray[np.floating]:
        """Classes by samples, from features by samples."""
        return self.mixture.posteriors(features[self.rows])


Classifier = Forest | Likelihoods


def with_anomalies(
    probabilities: NDArray[np.floating], features: NDArray[np.float32], weight: float
) -> NDArray[np.floating]:
    """The probabilities of background and lesion, averaged with the last feature: what `anomalies` found."""
    if not weight:
        return probabilities
    return (1 - weight) * probabilities + weight * np.stack([1 - features[-1], features[-1]])


def _add_atlas(content: Content) -> Content:
    return content | {"recipe": content["recipe"] | {"atlas": False}, "anomaly_weight": 0.0}


@dataclass(frozen=True, eq=False, repr=False)
class VoxelModel(Model):
    """A classifier of voxels. Apply it with `segment(scan, model=...)`."""

    kind = "voxel"
    first_version = 2
    migrations = (_add_atlas,)

    recipe: Recipe
    classifier: Classifier
    labels: NDArray[np.int32]
    """Each class's label, rising. 0 is a class only if unmarked voxels were taught as background."""
    names: Mapping[int, str]
    profiles: NDArray[np.float64]
    """The lowest and the highest `Survey.profile` of the scans that taught it."""
    anomaly_weight: float = 0.0
    """The share of the vote that `anomalies` has, in a model of lesions of the brain."""

    @property
    def method(self) -> str:
        return "forest" if isinstance(self.classifier, Forest) else "bayes"

    def __repr__(self) -> str:
        return f"VoxelModel({self.method}, labels={self.labels.tolist()}, scales={list(self.recipe.scales)})"

    def to_content(self) -> Content:
        return {
            "recipe": asdict(self.recipe),
            "labels": self.labels,
            "names": [self.names.get(label, "") for label in self.labels.tolist()],
            "profiles": self.profiles,
            "anomaly_weight": self.anomaly_weight,
            self.method: asdict(self.classifier),
        }

    @classmethod
    def from_content(cls, content: Content) -> Self:
        value_units = ChannelUnits(**content["recipe"].get("value_units", {}))
        recipe = Recipe(**content["recipe"] | {"value_units": value_units})
        labels = stored_array(content["labels"], np.int32, None)
        if not 2 <= len(labels) <= MOST_CLASSES or (np.diff(labels, prepend=-1) <= 0).any():
            raise ValueError("its labels do not rise")
        names = {
            label: str(name) for label, name in zip(labels.tolist(), content["names"], strict=True) if name
        }
        profiles = stored_array(content["profiles"], np.float64, 2, len(recipe.channels), 4)
        read = _stored_likelihoods if "bayes" in content else _stored_forest
        weight = float(content["anomaly_weight"])
        if weight and not (0 < weight <= 1 and recipe.atlas and len(labels) == 2):
            raise ValueError("its weight of anomalies does not fit it")
        return cls(recipe, read(content, len(labels), len(recipe.features)), labels, names, profiles, weight)


def _stored_forest(content: Content, classes: int, features: int) -> Forest:
    forest = Forest(**content["forest"])
    if (forest.leaves.shape[1], forest.feature_count) != (classes, features):
        raise ValueError("its forest does not fit its labels and features")
    return forest


def _stored_likelihoods(content: Content, classes: int, features: int) -> Likelihoods:
    rows, stored = stored_array(content["bayes"]["rows"], np.int32, None), content["bayes"]["mixture"]
    weights = stored_array(stored["weights"], np.float64, classes)
    means = stored_array(stored["means"], np.float64, classes, len(rows))
    covariances = stored_array(stored["covariances"], np.float64, classes, len(rows), len(rows))
    if rows.min() < 0 or rows.max() >= features or not np.linalg.eigvalsh(covariances).min() > 0:
        raise ValueError("its Gaussians do not fit its features")
    if not (np.isfinite(means).all() and (weights > 0).all()):
        raise ValueError("its Gaussians have no place or no weight")
    return Likelihoods(rows, Mixture(weights, means, covariances))


def as_voxel_model(source: Any) -> VoxelModel:
    """From a model, its file, or the result of `teach`."""
    otherwise = "Only a model from `teach` can label voxels. Models of tables are applied by `predict`."
    if isinstance(source, str | os.PathLike):
        return open_model(source, [VoxelModel], otherwise=otherwise)
    model = getattr(source, "model", source)
    if not isinstance(model, VoxelModel):
        raise InputError(f"The model was not made by `teach`. {otherwise}")
    return model


def apply_model(
    model: VoxelModel, scan: list[Image], mask: Image | str | None, smoothing: float
) -> tuple[Voxels, Fit]:
    """The voxels to label, and their classes."""
    voxels, seen, survey = surveyed(scan, mask, model.recipe)
    if model.recipe.region == "all" and isinstance(mask, Image):
        voxels = select_voxels(voxels.channels, mask)
    elif model.recipe.atlas and isinstance(mask, Image):
        voxels = select_voxels(voxels.images, mask.with_data(mask_array(mask) & voxels.inside))
    return voxels, Labeller(model, survey, smoothing).classify(seen, voxels)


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
            found = with_anomalies(found, features, self.model.anomaly_weight).astype(np.float32, copy=False)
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
