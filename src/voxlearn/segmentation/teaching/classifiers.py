"""Fitting a classifier, and labelling each fold without having seen it.

Each fifth of a forest's trees is grown without one fold, and those trees alone label that fold. So the
estimate costs no further fit, and errs low: the whole forest has five times the trees, and all the marks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.centres.mixture import Mixture
from voxlearn.algorithms.supervised.forest import Forest
from voxlearn.algorithms.volumes.scale_space import MEASURES
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import map_threads, serial_blas
from voxlearn.segmentation.teaching.folds import FOLDS, Pool
from voxlearn.segmentation.teaching.recipe import Recipe
from voxlearn.segmentation.voxel_model import Classifier, Likelihoods

_MOST_PER_TREE = 30_000
_MOST_LEAVES = 5000  # sets the smallest leaf: 1 for scribbles, 6 for full labels, which are noisier
_RIDGE = 1e-3  # of a feature's variance: a stroke on one grey level still gets a Gaussian


@dataclass(frozen=True, eq=False)
class Fitted:
    classifier: Classifier
    predicted: NDArray[np.intp]
    """The class that each scored sample got while it was held out."""
    importances: NDArray[np.float64] | None = None


def fit_forest(pool: Pool, recipe: Recipe, trees: int, seed: int, *, dense: bool) -> Fitted:
    """A random forest (Breiman, Machine Learning 45, 2001), its trees grown by scikit-learn.

    A few strokes can be told apart by almost any wide feature, which then says where they lie rather than
    what they are. So unless the marks are `dense`, the trees take turns at seeing ever fewer of the scales.
    """
    from sklearn.tree import DecisionTreeClassifier

    samples = np.ascontiguousarray(pool.features.T)
    # Rare classes are drawn more often and weigh less, so that every tree meets them but the priors stay.
    damping = np.sqrt(np.bincount(pool.classes, pool.weights))[pool.classes]
    every_class = np.unique(pool.classes, return_index=True)[1]

    reaches = recipe.feature_reaches

    def grow(number: int) -> Any:
        rng, odds = (
            np.random.default_rng([seed, number]),
            pool.weights / damping * (pool.folds != number % FOLDS),
        )
        size = min(int(np.count_nonzero(odds)), _MOST_PER_TREE)
        draws = rng.multinomial(size, odds / odds.sum())
        rows = np.union1d(np.flatnonzero(draws), every_class)  # even with no weight, they keep their column
        tree = DecisionTreeClassifier(
            max_features="sqrt" if dense else 0.5,
            min_samples_leaf=max(1, size // _MOST_LEAVES),
            random_state=int(rng.integers(2**31)),
        )
        seen = dense | (reaches <= reaches.max() - number // FOLDS % (reaches.max() + 1))
        return tree.fit(samples[rows] * seen, pool.classes[rows], (draws * damping)[rows], check_input=False)

    parts = [map_threads(grow, range(fold, trees, FOLDS)) for fold in track(range(FOLDS), "Growing trees")]
    grown = [tree for part in parts for tree in part]
    importances = np.mean([tree.tree_.compute_feature_importances() for tree in grown], axis=0)
    return Fitted(_forest(grown), _held_out(pool, [_forest(part) for part in parts]), importances)


def fit_likelihoods(pool: Pool, recipe: Recipe) -> Fitted:
    """A Gaussian for each class, over each channel's value and local means. Priors are the marked shares."""
    channels = len(recipe.channels)
    means = channels + len(MEASURES) * np.arange(channels * len(recipe.scales))
    rows = np.array([*range(channels), *means], np.int32)
    values = pool.features[rows].astype(np.float64)
    ridge = np.diag(_RIDGE * np.where(values.var(1) > 0, values.var(1), 1))

    def fit(used: NDArray[np.bool_]) -> Likelihoods:
        members = [used & (pool.classes == index) for index in range(len(pool.labels))]
        sizes = np.array([pool.weights[own].sum() for own in members])
        centres = [np.average(values[:, own], axis=1, weights=pool.weights[own]) for own in members]
        with serial_blas:
            spreads = [np.cov(values[:, own], aweights=pool.weights[own], bias=True) for own in members]
        return Likelihoods(rows, Mixture(sizes / sizes.sum(), np.array(centres), np.array(spreads) + ridge))

    *parts, whole = (fit(pool.folds != fold) for fold in range(FOLDS + 1))
    return Fitted(whole, _held_out(pool, parts))


def _forest(trees: Sequence[Any]) -> Forest:
    return Forest.from_sklearn(SimpleNamespace(estimators_=trees, n_features_in_=trees[0].n_features_in_))


def _held_out(pool: Pool, classifiers: Sequence[Classifier]) -> NDArray[np.intp]:
    predicted = np.zeros(len(pool.classes), np.intp)
    for fold, classifier in enumerate(classifiers):
        if (held := pool.scored & (pool.folds == fold)).any():
            predicted[held] = classifier.predict(pool.features[:, held]).argmax(0)
    return predicted
