"""Which samples are held out together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.segmentation.teaching.examples import Examples
from voxlearn.segmentation.teaching.options import FOLDS

NEVER = -1
GAP = 3
"""In one scan, a held-out voxel is scored only if no training voxel lies within so many voxels."""


@dataclass(frozen=True, eq=False)
class Pool:
    """The samples of all scans, each with its fold."""

    features: NDArray[np.float32]
    """Features by samples."""
    labels: NDArray[np.int32]
    """Each class's label."""
    classes: NDArray[np.intp]
    weights: NDArray[np.float64]
    scans: NDArray[np.intp]
    folds: NDArray[np.intp]
    """From 0, or `NEVER` for samples without which a class could not be learnt."""
    scored: NDArray[np.bool_]

    @classmethod
    def of(cls, examples: Sequence[Examples], subjects: Sequence[str], seed: int) -> Self:
        """Deal out whole subjects or, if there is one scan, its strokes or blocks."""
        labels, classes = np.unique(np.concatenate([scan.labels for scan in examples]), return_inverse=True)
        scans = np.repeat(np.arange(len(examples)), [len(scan.labels) for scan in examples])
        one_scan = len(examples) == 1
        groups = examples[0].pieces if one_scan else np.unique(subjects, return_inverse=True)[1][scans]
        folds = _deal(np.unique(groups, return_inverse=True)[1], classes, np.random.default_rng(seed))
        scored = _far_from_other_folds(examples[0].places, folds) if one_scan else folds != NEVER
        if len(np.unique(classes[scored])) < 2:  # a lone class cannot be mistaken for another
            folds[:], scored[:] = NEVER, False
        features = np.concatenate([scan.features for scan in examples], axis=1)
        weights = np.concatenate([scan.weights for scan in examples])
        return cls(features, labels, classes, weights, scans, folds, scored)


def _deal(groups: NDArray[Any], classes: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
    """Each sample's fold. Groups go round in the order of their rarest class, which spreads each class."""
    holds = np.zeros((groups.max() + 1, classes.max() + 1), bool)
    holds[groups, classes] = True
    rarity = holds.sum(0).argsort(kind="stable").argsort()
    order = np.lexsort([rng.permutation(len(holds)), np.where(holds, rarity, len(rarity)).min(1)])
    folds = order.argsort() % FOLDS
    for members in holds.T:
        if np.ptp(folds[members]) == 0:
            folds[members] = NEVER
    return folds[groups]


def _far_from_other_folds(places: NDArray[np.intp], folds: NDArray[np.intp]) -> NDArray[np.bool_]:
    from scipy.spatial import KDTree

    apart = np.zeros(len(folds), bool)
    for fold in np.setdiff1d(folds, NEVER):
        held = folds == fold
        training = KDTree(places[~held], balanced_tree=False)
        apart[held] = np.isinf(training.query(places[held], distance_upper_bound=GAP + 0.01)[0])
    return apart
