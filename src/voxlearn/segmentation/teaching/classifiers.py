"""Fitting a classifier, and labelling each fold without having seen it.

Each fifth of a forest's trees is grown without one fold, and those trees alone label that fold. So the
estimate costs no further fit, and errs low: the whole forest has five times the trees, and all the marks.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.forests import Forest
from voxlearn.algorithms.mixtures.gaussians import Mixture
from voxlearn.runtime.progress import track
from voxlearn.runtime.threads import map_threads, serial_blas
from voxlearn.segmentation.teaching.marks import FOLDS, Examples
from voxlearn.segmentation.voxel_model import Classifier, Likelihoods
from voxlearn.segmentation.voxel_recipe import Feature, Recipe

NEVER = -1
GAP = 3
"""In one scan, a held-out voxel is scored only if no training voxel lies within so many voxels."""
_MOST_DRAWS = 60_000
_FEW_DRAWS = 2000  # beyond, random cuts scored as well on brains and nuclei, in a third of the time
_MANY_DRAWS = 10_000
_LEVEL_JITTER = 0.025  # of the normalised range
_TEXTURE_JITTER = 0.15  # in the logarithm
_RIDGE = 1e-3  # of a feature's variance: a stroke on one grey level still gets a Gaussian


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
        scored = folds != NEVER
        if one_scan:
            scored = _far_from_other_folds(examples[0].places, folds)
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


@dataclass(frozen=True, eq=False)
class Fitted:
    """A classifier, and how it did on the samples that it had not seen."""

    classifier: Classifier
    probabilities: NDArray[np.floating]
    """Classes by samples: what each scored sample got while it was held out."""
    importances: dict[str, float]


def fit_forest(pool: Pool, recipe: Recipe, trees: int, seed: int, *, dense: bool) -> Fitted:
    """A random forest (Breiman, Machine Learning 45, 2001), its trees grown by scikit-learn.

    A few strokes can be told apart by almost any wide feature, which then says where they lie rather than
    what they are. So unless the marks are `dense`, the trees take turns at seeing ever fewer of the scales.
    """
    from sklearn import config_context
    from sklearn.tree import DecisionTreeClassifier

    samples = np.ascontiguousarray(pool.features.T)
    reaches = np.array([feature.reach for feature in recipe.features])
    several_scans, one_of_each = pool.scans.any(), np.unique(pool.classes, return_index=True)[1]

    def grow(number: int) -> Any:
        rng = np.random.default_rng([seed, number])
        rows, weights, draws = _bootstrap(pool, number % FOLDS, one_of_each, rng)
        seen = samples[rows]
        if recipe.normalise and several_scans:
            _jitter(seen, recipe.features, rng)
        if not dense:
            seen[:, reaches > reaches.max() - number // FOLDS % (reaches.max() + 1)] = 0
        tree = DecisionTreeClassifier(
            random_state=int(rng.integers(2**31)), **_tree_settings(draws, len(reaches))
        )
        with config_context(skip_parameter_validation=True):
            return tree.fit(seen, pool.classes[rows], weights, check_input=False)

    parts = [map_threads(grow, range(fold, trees, FOLDS)) for fold in track(range(FOLDS), "Growing trees")]
    grown = [tree for part in parts for tree in part]
    gains = np.mean([tree.tree_.compute_feature_importances() for tree in grown], axis=0).tolist()
    return Fitted(
        Forest.from_trees(grown),
        _held_out(pool, [Forest.from_trees(part) for part in parts]),
        {feature.name: gain for feature, gain in zip(recipe.features, gains, strict=True)},
    )


def fit_likelihoods(pool: Pool, recipe: Recipe) -> Fitted:
    """A Gaussian for each class, over each channel's value and local means. Priors are the marked shares."""
    rows = np.flatnonzero([feature.kind == "level" for feature in recipe.features]).astype(np.int32)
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
    return Fitted(whole, _held_out(pool, parts), {})


def _bootstrap(
    pool: Pool, left_out: int, one_of_each: NDArray[np.intp], rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.float64], int]:
    """A tree's samples from all folds but one, their weights, and the number of draws.

    Rare classes are drawn more often and weigh less, so that every tree meets them but the priors stay.
    """
    damping: NDArray[np.float64] = np.sqrt(np.bincount(pool.classes, pool.weights))[pool.classes]
    odds = pool.weights / damping * (pool.folds != left_out)
    draws = min(int(np.count_nonzero(odds)), _MOST_DRAWS)
    counts = rng.multinomial(draws, odds / odds.sum())
    used = counts > 0
    used[one_of_each] = True  # even with no weight, every class keeps its column
    return np.flatnonzero(used), damping[used] * counts[used], draws


def _tree_settings(draws: int, features: int) -> dict[str, Any]:
    """Few samples get the best cuts. Many get the best of random ones, as extremely randomised trees do.

    Those grow quicker and carry over better to other scans. Full labels are noisier, so leaves grow too.
    """
    if draws <= _FEW_DRAWS:
        return {"max_features": int(min(features / 2, 3 * features**0.5))}
    return {
        "splitter": "random",
        "criterion": "entropy",
        "max_features": int(min(features, 6 * features**0.5)),
        "min_samples_leaf": max(draws // _MANY_DRAWS, 1),
    }


def _jitter(samples: NDArray[np.float32], features: Sequence[Feature], rng: np.random.Generator) -> None:
    """Vary each sample, in place, as a slightly different normalisation and noise level would.

    Trees would otherwise tell a few scans apart by these accidents, and learn each scan's own thresholds.
    """
    alike = defaultdict(list)
    for column, feature in enumerate(features):
        alike[feature.channel, feature.kind].append(column)
    for (_, kind), columns in alike.items():
        noise = rng.standard_normal((len(samples), 1), np.float32)
        if kind == "texture":
            samples[:, columns] *= np.exp(_TEXTURE_JITTER * noise)
        elif kind not in ("position", "score"):
            samples[:, columns] += _LEVEL_JITTER * noise


def _held_out(pool: Pool, classifiers: Sequence[Classifier]) -> NDArray[np.floating]:
    probabilities = np.zeros((len(pool.labels), len(pool.classes)), np.float32)
    for fold, classifier in enumerate(classifiers):
        if (held := pool.scored & (pool.folds == fold)).any():
            probabilities[:, held] = classifier.predict(pool.features[:, held])
    return probabilities
