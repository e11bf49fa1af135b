"""What a method hands back to `segment`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, update_wrapper
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.images.image import Image
from voxlearn.images.voxels import Voxels

MOST_CLASSES = 255


@dataclass(frozen=True)
class Gaussian:
    """A Gaussian that belongs to a class (from 0), as seen in the first channel."""

    index: int
    weight: float
    mean: float
    deviation: float

    def density(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        height = self.weight / (self.deviation * np.sqrt(2 * np.pi))
        return height * np.exp(-np.square((values - self.mean) / self.deviation) / 2)


@dataclass(frozen=True, eq=False)
class Fit:
    """Classes in any order. Costly parts that few users want are functions, which must be picklable."""

    labels: NDArray[np.integer[Any]]
    """From 0, for each of the voxels."""
    classes: int
    posteriors: Callable[[], NDArray[np.float32]] | None = None
    """Classes by voxels."""
    corrected: Callable[[], Image] | None = None
    objective: str = ""
    history: Sequence[float] = ()
    gaussians: Sequence[Gaussian] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    """Fitted values that the user may want, such as thresholds."""
    model: Any = None
    """What the report needs to draw the fit, such as a self-organising map."""
    names: Sequence[str] = ()
    """Of the classes, if the method knows what they are."""


@dataclass(frozen=True, eq=False)
class IntensityClassifier:
    """Classes that depend on a voxel's values alone, and so can be given to any part of an image."""

    label: Callable[[Samples], NDArray[np.integer[Any]]]
    classes: int
    posteriors: Callable[[Samples], NDArray[np.float32]] | None = None
    findings: Mapping[str, Any] = field(default_factory=dict)
    """The further fields of a `Fit`."""

    def apply(self, samples: Samples) -> Fit:
        posteriors = self.posteriors and partial(self.posteriors, samples)
        return Fit(self.label(samples), self.classes, posteriors, **self.findings)


class OnValues:
    """Decorates a method that sees only values: `learn(samples, classes, seed, **options)`.

    The result takes `Voxels` like any other method. Runs by chunk call its `learn` directly.
    """

    def __init__(self, learn: Callable[..., IntensityClassifier]) -> None:
        self.learn = learn
        update_wrapper(self, learn)

    def __call__(self, voxels: Voxels, classes: int, seed: int, **options: Any) -> Fit:
        samples = Samples(voxels.values)
        return self.learn(samples, classes, seed, **options).apply(samples)
