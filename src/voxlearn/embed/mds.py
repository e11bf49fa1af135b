"""Multidimensional scaling as an estimator."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.mds.classical_scaling import (
    Projection,
    Scaling,
    Triangulation,
    scale_distances,
    scale_rows,
    spectrum_of,
)
from voxlearn.algorithms.mds.smacof import LeastStress, smacof
from voxlearn.algorithms.pairwise.distances import (
    Metric,
    anchors_of,
    check_values,
    checked_matrix,
    distances_to_read,
    space_of,
)
from voxlearn.embed.landmarks import DistanceEmbedding, warn_of_flat_axes
from voxlearn.estimators.estimator_base import checked_array, metric_from, rows_to_fit, seed_from
from voxlearn.runtime.checks import check_amount, check_choice, check_count
from voxlearn.runtime.errors import InputError

METHODS = ("classical", "smacof")

_EXACT_UP_TO = 10_000
_LANDMARKS = 2000
_LARGEST_SPECTRUM = 600


@dataclass(eq=False, repr=False)
class MDS(DistanceEmbedding):
    """Multidimensional scaling: place samples in a few dimensions, keeping the distances between them.

    Parameters
    ----------
    n_components
        The map's dimensions.
    method
        "classical" solves an eigenproblem. "smacof" lowers the stress step by step.
    metric, metric_params
        "euclidean", "manhattan", "cosine", or "precomputed" if X is a square matrix of dissimilarities.
        Other metrics are computed by scikit-learn.
    dissimilarity
        scikit-learn's earlier name for `metric`.
    init, n_init
        SMACOF starts from "classical_mds", or keeps the best of `n_init` "random" starts.
    max_iter, eps
        SMACOF stops after so many steps, or when one gains less than this share of the squared distances.
    normalized_stress
        If True, `stress_` is Kruskal's stress-1 in place of the raw sum of squares.
    n_landmarks
        Map this many random samples and place the rest; None maps all. "auto" is 2,000 where more than
        10,000 samples would need a new matrix of all their distances.
    random_state
        The seed of the landmarks and of random starts.
    n_jobs, verbose
        Only for compatibility with scikit-learn. See `voxlearn.use_threads`.

    Attributes
    ----------
    embedding_, landmark_indices_
        The samples' coordinates, and the landmarks (None without).
    eigenvalues_, spectrum_, goodness_of_fit_
        Classical: the kept eigenvalues, all of them, and the kept share of the absolute and of the positive
        ones. The last two are None for a matrix of more than 600 samples.
    stress_, normalized_stress_, stress_history_, n_iter_
        SMACOF, measured on the landmarks if there are any.

    References
    ----------
    Borg and Groenen, "Modern Multidimensional Scaling", Springer, 2005, chapters 8 and 12.

    Examples
    --------
    >>> MDS(1, metric="precomputed").fit_transform([[0, 4], [4, 0]]).round(6)
    array([[ 2.],
           [-2.]])
    """

    n_components: int = 2
    method: str = "classical"
    metric: str = "euclidean"
    _: KW_ONLY
    metric_params: dict[str, Any] | None = None
    dissimilarity: str | None = None
    init: str = "classical_mds"
    n_init: int = 1
    max_iter: int = 300
    eps: float = 1e-06
    normalized_stress: bool | str = "auto"
    n_landmarks: int | str | None = "auto"
    random_state: Any = 0
    n_jobs: int | None = None
    verbose: int = 0

    @property
    def _metric(self) -> Metric:
        if self.metric in ("euclidean", True):  # True is scikit-learn's earlier word for metric MDS
            return metric_from(self.dissimilarity or "euclidean", self.metric_params)
        return metric_from(self.metric, self.metric_params)

    def fit(self, X: ArrayLike, y: object = None, init: ArrayLike | None = None) -> Self:
        """Make the map. `init` gives SMACOF its first coordinates."""
        rows = rows_to_fit(self, X, ensure_all_finite=False)
        self._check_settings(len(rows))
        classical = self.method == "classical"
        if classical and init is not None:
            raise InputError('Classical MDS has no start. To use init, set method="smacof".')
        by_covariance = classical and self._metric == "euclidean" and rows.shape[1] <= len(rows)
        needs_matrix = not (by_covariance or (classical and self._metric == "precomputed"))
        self.landmark_indices_ = landmarks = self._choose_landmarks(
            len(rows), exact_up_to=_EXACT_UP_TO if needs_matrix else len(rows), usual=_LANDMARKS
        )
        part = slice(None) if landmarks is None else landmarks
        if by_covariance:
            check_values(rows)
            coordinates = self._fit_by_covariance(rows[part])
        elif classical:
            coordinates = self._fit_by_distances(rows, part)
        else:
            shape = len(rows), self.n_components
            start = None if init is None else checked_array("init", init, shape)[part]
            coordinates = self._lower_stress(self._matrix(rows, part), start)
            self.placement_ = LeastStress(
                anchors_of(rows, self._metric, landmarks), self._metric, coordinates
            )
        self.embedding_ = coordinates if landmarks is None else self.placement_.place(rows)
        return self

    def _check_settings(self, samples: int) -> None:
        check_count("n_components", self.n_components, samples=samples)
        if not self.metric:
            raise InputError("Non-metric MDS is not offered. Use scikit-learn's.")
        if self.dissimilarity and self._metric != self.dissimilarity and self.metric != "euclidean":
            raise InputError("Give either metric or dissimilarity.")
        check_choice("method", self.method, METHODS)
        check_choice("init", self.init, ("classical_mds", "random"))
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        check_amount("eps", self.eps)

    def _fit_by_covariance(self, rows: NDArray[Any]) -> NDArray[np.float64]:
        scaling = scale_rows(rows, self.n_components)
        self.placement_ = Projection(scaling.centre, scaling.axes)
        self._describe(scaling, scaling.spectrum)
        return scaling.coordinates

    def _fit_by_distances(self, rows: NDArray[Any], part: slice | NDArray[np.intp]) -> NDArray[np.float64]:
        given = self._metric == "precomputed" and self.landmark_indices_ is None
        matrix = checked_matrix(rows) if given else self._matrix(rows, part)  # a given one is never copied
        scaling = scale_distances(matrix, self.n_components)
        anchors = anchors_of(rows, self._metric, self.landmark_indices_)
        self.placement_ = Triangulation(anchors, self._metric, scaling.centre, scaling.axes)
        affordable = scaling.spectrum is None and len(matrix) <= _LARGEST_SPECTRUM
        self._describe(scaling, spectrum_of(matrix) if affordable else scaling.spectrum)
        return scaling.coordinates

    def _matrix(self, rows: NDArray[Any], part: slice | NDArray[np.intp]) -> NDArray[np.float64]:
        instead = f"Use landmarks, for instance {_LANDMARKS:,}."
        return distances_to_read(space_of(rows, self._metric)[part], instead=instead)

    def _describe(self, scaling: Scaling, spectrum: NDArray[np.float64] | None) -> None:
        warn_of_flat_axes(scaling)
        self.eigenvalues_, self.spectrum_, self.n_iter_ = scaling.eigenvalues, spectrum, 1
        self.goodness_of_fit_: tuple[float, float] | None = None
        if spectrum is not None and spectrum[0] > 0:
            kept = scaling.eigenvalues.clip(0).sum()
            self.goodness_of_fit_ = float(kept / np.abs(spectrum).sum()), float(kept / spectrum.clip(0).sum())

    def _lower_stress(
        self, matrix: NDArray[np.float64], start: NDArray[np.float64] | None
    ) -> NDArray[np.float64]:
        if start is not None:
            starts = [start]
        elif self.init == "random":
            random = np.random.RandomState(seed_from(self.random_state))  # draws as scikit-learn does
            starts = list(random.uniform(size=(self.n_init, len(matrix), self.n_components)))
        else:
            starts = [scale_distances(matrix, self.n_components).coordinates]
        layouts = (smacof(matrix, first, max_iter=self.max_iter, eps=self.eps) for first in starts)
        best = min(layouts, key=lambda layout: layout.stresses[-1])
        self.stress_history_, self.n_iter_ = best.stresses, len(best.stresses)
        stress, squared_distances = best.stresses[-1], len(matrix) * np.square(best.coordinates).sum()
        self.normalized_stress_ = np.sqrt(stress / squared_distances) if squared_distances else np.nan
        self.stress_ = self.normalized_stress_ if self.normalized_stress is True else stress
        return best.coordinates
