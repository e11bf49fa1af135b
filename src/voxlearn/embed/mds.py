"""Multidimensional scaling as an estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.pairwise.classical import (
    Projection,
    Scaling,
    Triangulation,
    scale_distances,
    scale_rows,
)
from voxlearn.algorithms.pairwise.distances import Space, all_distances, anchors_of, space_of
from voxlearn.algorithms.pairwise.smacof import LeastStress, smacof
from voxlearn.cluster.base import check_amount, check_count, checked_array, rows_to_fit, seed_from
from voxlearn.embed.base import DistanceEmbedding, warn_of_flat_axes
from voxlearn.runtime.errors import InputError, check_choice

METHODS = ("classical", "smacof")

_EXACT_UP_TO = 10_000
_LANDMARKS = 2000


class MDS(DistanceEmbedding):
    """Draw a map whose distances follow the given ones.

    `method="classical"` solves an eigenproblem. `method="smacof"` lowers the stress from `init`
    ("classical_mds", or the best of `n_init` "random" starts), with scikit-learn's `max_iter`, `eps`
    and `normalized_stress`.
    `n_landmarks` is a count, None for all samples, or "auto": 2,000 where more than 10,000 samples
    would otherwise need a new matrix of all their distances. `n_jobs` is accepted for scikit-learn's sake.

    Attributes: `embedding_` and `landmark_indices_` (None without landmarks). Classical: `eigenvalues_`,
    and `spectrum_` (all of them) with `goodness_of_fit_`, which are None for a matrix of more than 600
    samples. SMACOF, on the landmarks if any: `stress_`, `normalized_stress_`, `stress_history_`, `n_iter_`.

    >>> MDS(1, metric="precomputed").fit_transform([[0, 4], [4, 0]]).round(6)
    array([[ 2.],
           [-2.]])
    """

    def __init__(
        self,
        n_components: int = 2,
        method: str = "classical",
        metric: str = "euclidean",
        *,
        init: str = "classical_mds",
        n_init: int = 1,
        max_iter: int = 300,
        eps: float = 1e-6,
        normalized_stress: bool | str = "auto",
        n_landmarks: int | str | None = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.metric = metric
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.eps = eps
        self.normalized_stress = normalized_stress
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None, init: ArrayLike | None = None) -> Self:
        """Make the map. `init` gives SMACOF its first coordinates."""
        rows = rows_to_fit(self, X)
        self._check_settings(len(rows))
        classical = self.method == "classical"
        if classical and init is not None:
            raise InputError('Classical MDS has no start. To use init, set method="smacof".')
        by_covariance = classical and self.metric == "euclidean" and rows.shape[1] <= len(rows)
        needs_matrix = not (by_covariance or (classical and self.metric == "precomputed"))
        self.landmark_indices_ = landmarks = self._choose_landmarks(
            len(rows), exact_up_to=_EXACT_UP_TO if needs_matrix else len(rows), usual=_LANDMARKS
        )
        part = slice(None) if landmarks is None else landmarks
        if by_covariance:
            scaling = scale_rows(rows[part], self.n_components)
            self.placement_, coordinates = Projection(scaling.centre, scaling.axes), self._keep(scaling)
        elif classical:
            space = space_of(rows, self.metric)
            given = self.metric == "precomputed" and landmarks is None
            scaling = scale_distances(rows if given else _matrix(space[part]), self.n_components)
            anchors, coordinates = anchors_of(rows, self.metric, landmarks), self._keep(scaling)
            self.placement_ = Triangulation(anchors, self.metric, scaling.centre, scaling.axes)
        else:
            start = (
                None if init is None else checked_array("init", init, (len(rows), self.n_components))[part]
            )
            coordinates = self._lower_stress(_matrix(space_of(rows, self.metric)[part]), start)
            self.placement_ = LeastStress(anchors_of(rows, self.metric, landmarks), self.metric, coordinates)
        self.embedding_ = coordinates if landmarks is None else self.placement_.place(rows)
        return self

    def _check_settings(self, samples: int) -> None:
        check_count("n_components", self.n_components, samples=samples)
        check_choice("method", self.method, METHODS)
        check_choice("init", self.init, ("classical_mds", "random"))
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        check_amount("eps", self.eps)

    def _keep(self, scaling: Scaling) -> NDArray[np.float64]:
        warn_of_flat_axes(scaling)
        self.eigenvalues_, self.spectrum_, self.n_iter_ = scaling.eigenvalues, scaling.spectrum, 1
        self.goodness_of_fit_: tuple[float, float] | None = None
        if scaling.spectrum is not None and scaling.spectrum[0] > 0:
            kept, spectrum = scaling.eigenvalues.clip(0).sum(), scaling.spectrum
            self.goodness_of_fit_ = float(kept / np.abs(spectrum).sum()), float(kept / spectrum.clip(0).sum())
        return scaling.coordinates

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


def _matrix(space: Space) -> NDArray[np.float64]:
    return all_distances(space, instead=f"Use landmarks, for instance {_LANDMARKS:,}.")
