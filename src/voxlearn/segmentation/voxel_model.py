"""The model that `teach` makes and `segment` applies."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.forests import Forest
from voxlearn.algorithms.mixtures.gaussians import Mixture
from voxlearn.io.stored_model import Content, Model, stored_array
from voxlearn.segmentation.methods.fit import MOST_CLASSES
from voxlearn.segmentation.teaching.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Likelihoods:
    """Bayes' rule with a Gaussian for each class, over some of the features."""

    rows: NDArray[np.int32]
    mixture: Mixture

    def predict(self, features: NDArray[np.float32]) -> NDArray[np.floating]:
        """Classes by samples, from features by samples."""
        return self.mixture.posteriors(features[self.rows])


Classifier = Forest | Likelihoods


@dataclass(frozen=True, eq=False, repr=False)
class VoxelModel(Model):
    """A classifier of voxels. Apply it with `segment(scan, model=...)`."""

    kind = "voxel"
    first_version = 2

    recipe: Recipe
    classifier: Classifier
    labels: NDArray[np.int32]
    """Each class's label, rising. 0 is a class only if unmarked voxels were taught as background."""
    names: Mapping[int, str]
    profiles: NDArray[np.float64]
    """The lowest and the highest `Survey.profile` of the scans that taught it."""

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
            self.method: asdict(self.classifier),
        }

    @classmethod
    def from_content(cls, content: Content) -> Self:
        recipe, labels = Recipe(**content["recipe"]), stored_array(content["labels"], np.int32, None)
        if not 2 <= len(labels) <= MOST_CLASSES or (np.diff(labels, prepend=-1) <= 0).any():
            raise ValueError("its labels do not rise")
        names = {
            label: str(name) for label, name in zip(labels.tolist(), content["names"], strict=True) if name
        }
        profiles = stored_array(content["profiles"], np.float64, 2, len(recipe.channels), 4)
        read = _stored_likelihoods if "bayes" in content else _stored_forest
        return cls(recipe, read(content, len(labels), len(recipe.features)), labels, names, profiles)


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
