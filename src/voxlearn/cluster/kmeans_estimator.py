"""The k-means estimator."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags, as_float_array

from voxlearn.algorithms.arrays import Floats, Labels, Reals
from voxlearn.algorithms.kmeans.kmeans_search import (
    SizeRules,
    assign,
    fit_kmeans,
    isodata,
    random_seeds,
    spread_seeds,
)
from voxlearn.algorithms.kmeans.lloyd import Centres, lloyd, online_kmeans
from voxlearn.algorithms.sampling.nearest_centre import distances_to, nearest_centres
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.estimators.estimator_base import (
    NotConvergedWarning,
    checked_array,
    samples_to_fit,
    samples_to_place,
    seed_from,
)
from voxlearn.runtime.checks import check_amount, check_choice, check_count
from voxlearn.runtime.messages import warn

# Bytes are kept as they are so that `Samples` can make them float32, which halves the work.
_ACCEPTED: dict[str, Any] = {"dtype": [np.float64, np.float32, np.uint8], "accept_sparse": "csr"}


@dataclass(eq=False, repr=False)
class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """k-means that escapes local optima, with scikit-learn's parameters and attributes.

    Parameters
    ----------
    n_clusters
        How many clusters to find; with the size rules, how many to start from.
    init
        "k-means++" seeds, improved by split-and-drop moves; one column is solved exactly. "random" rows, an
        array of centres or a function `(X, n_clusters, random_state)` start plain iterations instead.
    n_init
        The number of initialisations, of which the best is kept. "auto" is 10 for "random" or a function, and
        otherwise 1.
    max_iter, tol
        A run ends when the centres' squared moves sum to at most `tol` times the columns' mean variance.
    random_state
        The random seed of the initialisations.
    algorithm
        "lloyd" and "elkan" are the same here. "online" moves the centres after every sample.
    min_cluster_size, max_cluster_size, max_spread
        ISODATA's rules: drop clusters with fewer samples (or less weight), and split those with more, or
        with a larger standard deviation in any column.
    verbose, copy_x
        Only for compatibility with scikit-learn. Long fits show progress, and X is never changed.

    Attributes
    ----------
    cluster_centers_, labels_, inertia_, n_iter_
        As in scikit-learn.
    n_clusters_
        The number of clusters, which the size rules may have changed.

    References
    ----------
    Arthur and Vassilvitskii, "k-means++: the advantages of careful seeding", SODA 2007.
    Hamerly, "Making k-means even faster", SDM 2010.

    Examples
    --------
    >>> KMeans(2).fit([[0, 0], [0, 1], [9, 0], [9, 1]]).cluster_centers_.tolist()
    [[0.0, 0.5], [9.0, 0.5]]
    """

    n_clusters: int = 8
    _: KW_ONLY
    init: Any = "k-means++"
    n_init: int | str = "auto"
    max_iter: int = 300
    tol: float = 0.0001
    verbose: int = 0
    random_state: Any = 0
    copy_x: bool = True
    algorithm: str = "lloyd"
    min_cluster_size: float | None = None
    max_cluster_size: float | None = None
    max_spread: float | None = None

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Find the centres. A weight counts as that many copies of its row."""
        rows, samples = samples_to_fit(self, X, sample_weight, **_ACCEPTED)
        self._check_parameters(len(rows))
        samples.require_distinct(self.n_clusters, "clusters")
        fit = self._apply_size_rules(samples, self._best_fit(rows, samples))
        self.cluster_centers_: Reals = fit.centres.astype("f4" if rows.dtype == np.float32 else "f8")
        self.labels_, self.inertia_ = assign(samples, fit.centres)
        self.n_iter_ = len(fit.history)
        self.n_clusters_ = self._n_features_out = len(fit.centres)
        return self

    def predict(self, X: ArrayLike) -> Labels:
        """The nearest centre of each row."""
        return nearest_centres(samples_to_place(self, X, **_ACCEPTED), self.cluster_centers_)

    def transform(self, X: ArrayLike) -> NDArray[Any]:
        """The distance from each row to each centre."""
        return distances_to(samples_to_place(self, X, accept_sparse="csr"), self.cluster_centers_)

    def score(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The sum of squared distances to the nearest centres, negated."""
        samples = samples_to_place(self, X, sample_weight, **_ACCEPTED)
        return -assign(samples, self.cluster_centers_)[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self, rows: int) -> None:
        check_count("n_clusters", self.n_clusters, samples=rows)
        check_count("max_iter", self.max_iter)
        check_amount("tol", self.tol)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan", "online"))
        if self.n_init != "auto":
            check_count("n_init", self.n_init)
        if isinstance(self.init, str):
            check_choice("init", self.init, ("k-means++", "random"))
        for name in ("min_cluster_size", "max_cluster_size", "max_spread"):
            if getattr(self, name) is not None:
                check_amount(name, getattr(self, name), zero=name == "min_cluster_size")

    def _best_fit(self, rows: NDArray[Any], samples: Samples) -> Centres:
        seed = seed_from(self.random_state)
        spread = isinstance(self.init, str) and self.init == "k-means++"
        starts = (1 if spread else 10) if self.n_init == "auto" else int(self.n_init)
        if spread and self.algorithm != "online":
            return fit_kmeans(
                samples, self.n_clusters, seed=seed, starts=starts, max_iter=self.max_iter, tol=self.tol
            )
        run = online_kmeans if self.algorithm == "online" else lloyd
        fits = [
            run(samples, start, max_iter=self.max_iter, tol=self.tol)
            for start in self._starts(rows, samples, starts, seed)
        ]
        return min(fits, key=lambda fit: fit.history[-1])

    def _starts(self, rows: NDArray[Any], samples: Samples, count: int, seed: int) -> Iterator[Floats]:
        shape = (self.n_clusters, samples.channels)
        if isinstance(self.init, str):
            draw = random_seeds if self.init == "random" else spread_seeds
            rng = np.random.default_rng(seed)
            yield from (draw(samples, self.n_clusters, rng) for _ in range(count))
        elif callable(self.init):
            state, rows = np.random.RandomState(seed), as_float_array(rows)
            for _ in range(count):
                yield checked_array("init", self.init(rows, self.n_clusters, random_state=state), shape)
        else:
            yield checked_array("init", self.init, shape)

    def _apply_size_rules(self, samples: Samples, fit: Centres) -> Centres:
        rules = SizeRules(
            self.min_cluster_size or 0.0, self.max_cluster_size or np.inf, self.max_spread or np.inf
        )
        if rules == SizeRules():
            return fit
        fit = isodata(samples, fit, rules, max_iter=self.max_iter, tol=self.tol)
        if not fit.converged:
            warn(
                "The size rules did not settle. Either max_iter is too low, or a cluster exceeds its limit "
                "because its rows are equal or its halves would fall below min_cluster_size.",
                NotConvergedWarning,
            )
        return fit
