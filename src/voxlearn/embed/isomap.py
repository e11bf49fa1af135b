"""Isomap as an estimator."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.preprocessing import KernelCenterer

from voxlearn.algorithms.mds.classical_scaling import scale_distances, triangulate
from voxlearn.algorithms.mds.geodesics import GeodesicTriangulation, Neighbourhood, geodesics, neighbour_graph
from voxlearn.algorithms.pairwise.distances import Metric, anchors_of, stack_strips
from voxlearn.embed.landmarks import DistanceEmbedding, warn_of_flat_axes
from voxlearn.estimators.estimator_base import metric_from
from voxlearn.runtime.checks import check_amount, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import warn


@dataclass(eq=False, repr=False, kw_only=True)
class Isomap(DistanceEmbedding):
    """Isomap: classical scaling of the shortest paths between near neighbours, which unrolls curved data.

    Parameters
    ----------
    n_neighbors, radius
        Each sample is linked to so many nearest ones or, with `n_neighbors=None`, to those within `radius`.
    n_components
        The map's dimensions.
    metric, metric_params, p
        "euclidean", "manhattan", "cosine", or "precomputed" if X is a square matrix of dissimilarities.
        Other metrics, such as "minkowski" with its power `p`, are computed by scikit-learn.
    n_landmarks, random_state
        Map this many random samples and place the rest; None maps all. "auto" is 500 above 10,000 samples.
    eigen_solver, tol, max_iter, path_method, neighbors_algorithm, n_jobs
        Only for compatibility with scikit-learn. No choice of them changes the map.

    Attributes
    ----------
    embedding_, eigenvalues_
        The samples' coordinates, and each component's eigenvalue.
    landmark_indices_, dist_matrix_
        The landmarks (None without), and the shortest path from each sample to each.
    n_connected_components_
        The parts of the graph before they were joined.

    References
    ----------
    Tenenbaum, de Silva and Langford, Science 290, 2000, pages 2319-2323.

    Examples
    --------
    >>> Isomap(n_neighbors=1, n_components=1).fit_transform([[0, 0], [3, 0], [3, 6]]).round(6).ravel()
    array([-4., -1.,  5.])
    """

    n_neighbors: int | None = 5
    radius: float | None = None
    n_components: int = 2
    metric: str = "euclidean"
    metric_params: dict[str, Any] | None = None
    p: float = 2
    n_landmarks: int | str | None = "auto"
    random_state: Any = 0
    eigen_solver: str = "auto"
    tol: float = 0
    max_iter: int | None = None
    path_method: str = "auto"
    neighbors_algorithm: str = "auto"
    n_jobs: int | None = None

    @property
    def _metric(self) -> Metric:
        return metric_from(self.metric, self.metric_params, self.p)

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Make the map."""
        rows, space = self._samples_to_fit(X)
        check_count("n_components", self.n_components, samples=len(rows))
        near = self._neighbourhood(len(rows))
        graph, self.n_connected_components_ = neighbour_graph(space, near)
        if self.n_connected_components_ > 1:
            warn(
                f"The samples fall into {self.n_connected_components_} separate parts, which were joined at "
                "their closest samples. More neighbours may link them."
            )
        self.landmark_indices_ = landmarks = self._choose_landmarks(len(rows), exact_up_to=10_000, usual=500)
        if landmarks is None:
            paths = geodesics(graph, np.arange(len(rows)))
            scaling = scale_distances(paths, self.n_components)
        else:
            paths = geodesics(graph, landmarks)
            scaling = scale_distances(paths[landmarks], self.n_components)
        warn_of_flat_axes(scaling)
        rule = scaling.centre, scaling.axes
        self.dist_matrix_, self.eigenvalues_ = paths, scaling.eigenvalues
        self.embedding_ = scaling.coordinates
        if landmarks is not None:
            self.embedding_ = stack_strips(lambda a, b: triangulate(paths[a:b], *rule), len(rows))
        anchors = anchors_of(rows, self.metric)
        self.placement_ = GeodesicTriangulation(anchors, self._metric, near, paths, *rule)
        return self

    def reconstruction_error(self) -> float:
        """The root mean square of what the map misses of the double-centred squared paths."""
        paths = self.dist_matrix_
        if self.landmark_indices_ is not None:
            paths = paths[self.landmark_indices_]
        products = KernelCenterer().fit_transform(-0.5 * paths**2)
        missed = np.square(products).sum() - np.square(self.eigenvalues_).sum()
        return float(np.sqrt(max(missed, 0)) / len(paths))

    def _neighbourhood(self, samples: int) -> Neighbourhood:
        if self.radius is not None:
            if self.n_neighbors is not None:
                raise InputError("Give either n_neighbors, or radius with n_neighbors=None.")
            if self.radius != np.inf:
                check_amount("radius", self.radius)
            return Neighbourhood(None, self.radius)
        check_count("n_neighbors", self.n_neighbors)
        if self.n_neighbors and self.n_neighbors >= samples:
            raise InputError(
                f"n_neighbors={self.n_neighbors} needs more samples than that; got n_samples={samples}."
            )
        return Neighbourhood(self.n_neighbors)
