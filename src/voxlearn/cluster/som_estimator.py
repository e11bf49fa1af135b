"""The self-organising map estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from voxlearn.algorithms.arrays import Labels, Reals
from voxlearn.algorithms.kohonen_map import FINAL_SIGMA, MapQuality, Sheet, Topology, Training, fit_map
from voxlearn.algorithms.sampling.nearest_centre import distances_to, nearest_centres
from voxlearn.estimators.estimator_base import samples_to_fit, samples_to_place, seed_from
from voxlearn.runtime.checks import check_amount, check_choice, check_count
from voxlearn.runtime.errors import InputError


@dataclass(eq=False, repr=False)
class SOM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Kohonen's self-organising map.

    Parameters
    ----------
    shape
        The map's rows and columns.
    n_epochs
        Passes over the data.
    n_clusters
        Group the units into this many clusters. By default each unit is one, numbered row by row.
    topology
        "rectangular" or "hexagonal".
    algorithm
        "batch" moves the map once an epoch, on all threads. "online" moves it after every row.
    sigma, final_sigma
        The neighbourhood's standard deviation, in units, at the start and at the end. By default it starts at
        a quarter of the longer side. A wider end gives a smoother map that lies further from the data.
    learning_rate
        The online algorithm's first step, which falls to 0.01.
    random_state
        The seed of the online algorithm's order, and of the grouping of units.

    Attributes
    ----------
    labels_
        The cluster of each row's nearest unit.
    weights_
        Each unit's weight vector, in an array shaped (rows, columns, features).
    unit_labels_, hits_, u_matrix_
        Arrays shaped (rows, columns): each unit's cluster, the total weight of the samples nearest to it, and
        its mean distance to its neighbours.
    quantization_error_, topographic_error_
        Those of the training data.

    References
    ----------
    Kohonen, "Self-organized formation of topologically correct feature maps", Biol. Cybern. 43, 1982.

    Examples
    --------
    >>> SOM((1, 4), n_clusters=2).fit_predict([[0], [1], [8], [9]]).tolist()
    [0, 0, 1, 1]
    """

    shape: tuple[int, int] = (10, 10)
    n_epochs: int = 10
    _: KW_ONLY
    n_clusters: int | None = None
    topology: Topology = "rectangular"
    algorithm: Training = "batch"
    sigma: float | None = None
    final_sigma: float = FINAL_SIGMA
    learning_rate: float = 0.5
    random_state: Any = 0

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Train the map. A weight counts as that many copies of its row."""
        rows, samples = samples_to_fit(self, X, sample_weight)
        self._check_parameters(len(rows))
        seed = seed_from(self.random_state)
        sheet = Sheet(self.shape, self.topology)
        self._map = fit_map(
            samples,
            sheet,
            epochs=self.n_epochs,
            training=self.algorithm,
            sigma=self.sigma,
            final_sigma=self.final_sigma,
            learning_rate=self.learning_rate,
            seed=seed,
        )
        quality = self._map.survey(samples)
        groups = None
        if self.n_clusters is not None:
            groups = self._map.group_units(quality.hits, self.n_clusters, seed)
        self.chart_ = self._map.chart(quality.hits, groups)
        self.weights_ = self._map.units.reshape(*sheet.shape, -1)
        self.unit_labels_ = (np.arange(len(quality.hits)) if groups is None else groups).reshape(sheet.shape)
        self.hits_ = quality.hits.reshape(sheet.shape)
        self.u_matrix_ = self.chart_.u_matrix.reshape(sheet.shape)
        self.labels_ = self.unit_labels_.ravel()[quality.winners]
        self.quantization_error_ = quality.quantisation_error
        self.topographic_error_ = quality.topographic_error
        self.n_iter_, self._n_features_out = self.n_epochs, len(quality.hits)
        return self

    def winners(self, X: ArrayLike) -> Labels:
        """The nearest unit of each row, numbered row by row."""
        return nearest_centres(samples_to_place(self, X), self._map.units)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The cluster of each row's nearest unit."""
        winners = self.winners(X)
        return np.take(self.unit_labels_, winners)

    def transform(self, X: ArrayLike) -> Reals:
        """The distance from each row to each unit."""
        return distances_to(samples_to_place(self, X), self._map.units).astype(np.float64, copy=False)

    def quantization_error(self, X: ArrayLike) -> float:
        """The mean distance from a row to its nearest unit."""
        return self._quality(X).quantisation_error

    def topographic_error(self, X: ArrayLike) -> float:
        """The share of rows whose two nearest units do not touch. Squares touch at their corners too."""
        return self._quality(X).topographic_error

    def _quality(self, X: ArrayLike) -> MapQuality:
        samples = samples_to_place(self, X)
        return self._map.survey(samples)

    def _check_parameters(self, rows: int) -> None:
        check_count("n_epochs", self.n_epochs)
        check_choice("algorithm", self.algorithm, ("batch", "online"))
        if self.n_clusters is not None:
            check_count("n_clusters", self.n_clusters, samples=rows)
        if self.sigma is not None:
            check_amount("sigma", self.sigma, zero=False)
        check_amount("final_sigma", self.final_sigma, zero=False)
        check_amount("learning_rate", self.learning_rate, zero=False)
        if self.learning_rate > 1:
            raise InputError(f"learning_rate must be at most 1; got {self.learning_rate!r}.")
