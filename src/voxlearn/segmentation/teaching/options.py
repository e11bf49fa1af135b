"""The options of `teach`, for the function and the command alike."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from voxlearn.runtime.checks import check_choice, check_count
from voxlearn.runtime.errors import InputError

ClassifierName = Literal["forest", "bayes"]

FOLDS = 5
_MOST_TREES = 2000


@dataclass(frozen=True)
class TeachingOptions:
    """What is learnt, and from which features.

    Parameters
    ----------
    classifier
        A random forest, the default, or Bayes' rule with a Gaussian for each class.
    names
        The classes' names, from the lowest label up. By default those that the labels' file holds.
    background
        Learn the unmarked voxels too, as label 0. For full outlines, such as a mask of lesions.
    scales
        The widths in mm at which to look round a voxel. By default 1, 2, 4 and 8 voxels; in 2-D also 16.
    trees
        The size of the forest. By default 50.
    normalise
        Bring each scan to one range. By default all but CT.
    bias
        Remove a bias field where a scan shows one. By default for volumes with a mask or padding, but not CT.
    position
        Use the position inside the mask. By default where several subjects are given.
    """

    classifier: ClassifierName = "forest"
    names: tuple[str, ...] | None = None
    background: bool = False
    scales: tuple[float, ...] | None = None
    trees: int = 50
    normalise: bool | None = None
    bias: bool | None = None
    position: bool | None = None

    def __post_init__(self) -> None:
        check_choice("classifier", self.classifier, get_args(ClassifierName))
        check_count("trees", self.trees, FOLDS, _MOST_TREES)
        if self.position and self.classifier == "bayes":
            raise InputError("Only the forest can use the position.")
        if self.scales is not None and np.ravel(self.scales).dtype.kind not in "iuf":
            raise InputError(f"scales must be positive lengths in mm; got {self.scales!r}.")
