"""Each clustering method as a function from observations and a request to a grouping."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.kmeans.kmeans_search import sweep_kmeans
from voxlearn.algorithms.kmedoids import find_medoids
from voxlearn.algorithms.kohonen_map import Chart
from voxlearn.algorithms.linkage.hierarchy import cut
from voxlearn.algorithms.mean_shift.bandwidth import choose_bandwidth
from voxlearn.algorithms.mixtures.em import MixtureFit
from voxlearn.algorithms.mixtures.gaussians import COVARIANCES, Covariance, Mixture
from voxlearn.algorithms.mixtures.mixture_search import choose_mixture, fit_mixture, mixture_of_shares
from voxlearn.algorithms.pairwise.distances import distances_to_read
from voxlearn.algorithms.pairwise.neighbours import NearestAnchor
from voxlearn.algorithms.sampling.nearest_centre import nearest_centres
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.cluster import DBSCAN, SOM, Hierarchical, KMeans, KMedoids, MeanShift
from voxlearn.cluster.centre_options import CentreOptions, option_of
from voxlearn.exploration.cluster_count import (
    check_criterion,
    choose_count,
    sample_rows,
    score_counts,
    warn_if_highest,
)
from voxlearn.exploration.clustering_model import Rule
from voxlearn.exploration.observations import Observations
from voxlearn.metrics.clustering import adjusted_rand, clustering_accuracy
from voxlearn.runtime.checks import check_choice
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Row
from voxlearn.runtime.threads import map_threads


@dataclass(frozen=True, kw_only=True)
class ClusteringOptions(CentreOptions):
    """Options of single methods. Distances are in the units that remain after scaling.

    It also has the options that are listed under `CentreOptions`.

    Parameters
    ----------
    covariance
        gmm: full, tied, diag or spherical. If several are given, the one with the lowest BIC is kept. By
        default full, or diag if there are fewer than ten rows for each column.
    linkage
        hierarchical: single, complete, average, centroid or ward. By default ward for Euclidean distances
        between rows, else average.
    height
        hierarchical: cut the tree at this height instead of by count.
    eps
        dbscan: the neighbourhood's radius. By default, suggested by the k-distance curve.
    min_samples
        dbscan: a row is a core point if this many rows, itself included, lie within eps; 5 by default.
    shape
        som: the map's rows and columns. By default a square of about 5 √n units, at most 20 by 20.
    epochs
        som: passes over the rows; 10 by default.
    """

    covariance: tuple[str, ...] | None = option_of("gmm")
    linkage: str | None = option_of("hierarchical")
    height: float | None = option_of("hierarchical")
    eps: float | None = option_of("dbscan")
    min_samples: int | None = option_of("dbscan")
    epochs: int | None = option_of("som")

    def check(self, method: str) -> None:
        """Refuse an option that `method` would ignore."""
        for option in fields(self):
            owner = option.metadata["method"]
            if getattr(self, option.name) is not None and method != owner:
                raise InputError(f'`{option.name}=` belongs to `method="{owner}"`, not {method}.')


@dataclass(frozen=True)
class ClusteringRequest:
    clusters: int | None
    """None to choose."""
    most: int
    criterion: str | None
    seed: int
    options: ClusteringOptions


@dataclass(frozen=True, eq=False)
class Grouping:
    """Labels from 0, with -1 for noise; the rule that places new rows; and what else the method found."""

    labels: NDArray[np.integer]
    rule: Rule
    settings: dict[str, Any] = field(default_factory=dict)
    curve: Sequence[Row] = ()
    """The measures of each number of clusters, if that was chosen."""
    medoids: NDArray[np.intp] | None = None
    merges: Floats | None = None
    roles: NDArray[np.str_] | None = None
    """Whether each row is core, border or noise."""
    mixtures: Sequence[Row] = ()
    """One row for each covariance that was fitted."""
    chart: Chart | None = None
    scores: Row = field(default_factory=dict)


_ROWS_PER_COLUMN = 10
_MOST_MATRIX_COLUMNS = 50


def gmm(data: Observations, request: ClusteringRequest) -> Grouping:
    """Fit each kind of covariance, and keep the one with the lowest BIC that has not collapsed."""
    check_criterion(request.criterion, "gmm", ("bic",))
    samples = Samples(data.points.T)
    fits = [_fit(samples, kind, request) for kind in _kinds(samples, request)]
    best, criteria = min(fits, key=lambda pair: (pair[0].collapsed, pair[0].bic))
    labels = best.mixture.labels(samples)
    # Scaling stretches a density, so its logarithm is shifted back to the input's units where there are such.
    shift = -len(data) * np.log(data.preparation.scales).sum() if data.has_columns else 0.0
    mixtures = [_described(fit, len(data), shift) for fit, _ in fits]
    if len(fits) > 1:
        for row, (fit, _) in zip(mixtures, fits, strict=True):
            own = fit.mixture.labels(samples)
            row |= {"collapsed": fit.collapsed, "kept": fit is best}
            row["agreement"] = clustering_accuracy(labels, own)
            row["adjusted_rand"] = adjusted_rand(labels, own)
    _announce(best, criteria, len(fits), request)
    curve = [{"clusters": count, "bic": bic - 2 * shift} for count, bic in criteria.items()]
    scores = {name: _described(best, len(data), shift)[name] for name in ("log_likelihood", "bic")}
    settings = {"covariance": best.mixture.kind}
    return Grouping(labels, best.mixture, settings, curve, mixtures=mixtures, scores=scores)


def in_input_units(mixture: Mixture, data: Observations) -> Mixture:
    """The mixture on the table's own columns. Of very many columns, only the variances are kept."""
    if data.values is None:
        return mixture
    diagonal = data.values.shape[1] > _MOST_MATRIX_COLUMNS
    if data.has_columns:
        offsets, scales = data.preparation.offsets, data.preparation.scales
        means = offsets + scales * mixture.means
        if diagonal:
            return Mixture(mixture.weights, means, mixture.variances * scales**2, "diag")
        return Mixture(mixture.weights, means, mixture.matrices * np.outer(scales, scales))
    # No linear map leads back, so each component is measured on the rows that it explains.
    shares = np.asarray(mixture.posteriors(data.points.T, np.float64), np.float64)
    return mixture_of_shares(data.values.T, shares, "diag" if diagonal else "full")


def _described(fit: MixtureFit, rows: int, shift: float) -> Row:
    return {
        "covariance": fit.mixture.kind,
        "clusters": len(fit.mixture.weights),
        "parameters": fit.mixture.parameter_count,
        "log_likelihood": fit.history[-1] * rows + shift,
        "bic": fit.bic - 2 * shift,
    }


def _kinds(samples: Samples, request: ClusteringRequest) -> list[Covariance]:
    if given := request.options.covariance:
        names = [given] if isinstance(given, str) else list(dict.fromkeys(given))
        for name in names:
            check_choice("covariance", name, COVARIANCES)
        return names  # type: ignore[return-value]
    if samples.count >= _ROWS_PER_COLUMN * samples.channels:
        return ["full"]
    note(
        f"{samples.count:,} rows are too few for full covariances of {samples.channels:,} columns, "
        "so they are diagonal."
    )
    return ["diag"]


def _fit(
    samples: Samples, kind: Covariance, request: ClusteringRequest
) -> tuple[MixtureFit, dict[int, float]]:
    if request.clusters is None:
        return choose_mixture(samples, request.most, kind, seed=request.seed)
    samples.require_distinct(request.clusters, "clusters")
    return fit_mixture(samples, request.clusters, kind, seed=request.seed), {}


def _announce(
    best: MixtureFit, criteria: dict[int, float], compared: int, request: ClusteringRequest
) -> None:
    count = len(best.mixture.weights)
    if criteria:
        note(f"Of the counts from 1 to {max(criteria)}, {count} has the lowest BIC.")
        warn_if_highest(count, request.most)
    if collapsed := [str(tried) for tried, bic in criteria.items() if np.isnan(bic)]:
        (warn if count == 1 else note)(
            f"With {', '.join(collapsed)} clusters, a component collapsed onto few rows or one value of a "
            "column, so those counts were passed over. Columns of categories do that: name them in "
            "`exclude=`, or use `embed='pca'`."
        )
    if compared > 1:
        note(f"The {best.mixture.kind} covariance has the best BIC, and its clusters were kept.")
    if best.collapsed:
        warn(
            "A component has collapsed onto few rows, or onto one value of a column, so the BIC and "
            "probabilities are overconfident. Try fewer clusters, `covariance='tied'`, or `embed='pca'`."
        )
    if not best.converged:
        warn("The mixture had not converged. It may have more components than the rows support.")


ClusteringMethod = Literal["kmeans", "kmedoids", "gmm", "hierarchical", "dbscan", "meanshift", "som"]
ANY_METRIC = ("kmedoids", "hierarchical", "dbscan")

_ESTIMATOR_NAMES = {"min_size": "min_cluster_size", "max_size": "max_cluster_size", "epochs": "n_epochs"}


def kmeans(data: Observations, request: ClusteringRequest) -> Grouping:
    count, curve, start = _kmeans_count(data, request, "kmeans")
    parameters = _parameters(request)
    if parameters.pop("online", False):
        parameters["algorithm"] = "online"
    init = "k-means++" if start is None else start[np.argsort(start[:, 0], kind="stable")]
    starts = int(np.clip(2e6 / (data.points.size * count), 1, 10))  # small tables have many close optima
    model = KMeans(count, init=init, n_init=starts, random_state=request.seed, **parameters).fit(data.points)
    rule = NearestAnchor(model.cluster_centers_, np.arange(model.n_clusters_), "euclidean")
    return Grouping(model.labels_, rule, request.options.given(), curve)


def kmedoids(data: Observations, request: ClusteringRequest) -> Grouping:
    count, curve = (request.clusters, []) if request.clusters else _medoid_count(data, request)
    model = KMedoids(count, metric=data.metric, random_state=request.seed).fit(data.points)
    scores = {"cost": model.inertia_}
    return Grouping(model.labels_, model.placement_, {}, curve, medoids=model.medoid_indices_, scores=scores)


def hierarchical(data: Observations, request: ClusteringRequest) -> Grouping:
    height = request.options.height
    if height is not None and request.clusters is not None:
        raise InputError("`height=` and `clusters=` both say where to cut the tree. Give one of them.")
    linkage = request.options.linkage or ("ward" if data.metric == "euclidean" else "average")
    first_cut = None if height is not None else request.clusters or 1
    model = Hierarchical(first_cut, linkage, data.metric, distance_threshold=height).fit(data.points)
    merges, labels, curve = model.linkage_matrix_, model.labels_, []
    if request.clusters is None and height is None:
        criterion = check_criterion(request.criterion, "hierarchical", ("silhouette", "elbow"))
        sample, most = sample_rows(data, request.seed), len(Samples(data.points.T).distinct(request.most))
        curve = score_counts(sample, (cut(merges, count + 1)[sample.rows] for count in range(most)), most)
        labels = cut(merges, choose_count(curve, criterion, data, request.most, request.seed))
    rule = replace(model.placement_, labels=labels)
    return Grouping(labels, rule, {"linkage": linkage, "height": height}, curve, merges=merges)


def dbscan(data: Observations, request: ClusteringRequest) -> Grouping:
    if request.clusters is not None:
        raise InputError(
            "dbscan finds the number of clusters itself. Leave `clusters=` out, and steer it with `eps=`."
        )
    model = DBSCAN(metric=data.metric, **_parameters(request)).fit(data.points)
    if 2 * np.count_nonzero(model.labels_ < 0) > len(data):
        warn(
            "Most rows are noise. Raise `eps=`, lower `min_samples=`, or reduce the columns with "
            "`embed='pca'`."
        )
    settings = {"eps": model.eps_, "min_samples": model.min_samples}
    return Grouping(model.labels_, model.placement_, settings, roles=model.kinds_)


def meanshift(data: Observations, request: ClusteringRequest) -> Grouping:
    model = MeanShift(**_parameters(request))
    if request.clusters is not None:
        if model.bandwidth is not None:
            raise InputError("`bandwidth=` decides the number of clusters. Give either it or `clusters=`.")
        model.bandwidth = choose_bandwidth(Samples(data.points.T), model.kernel, clusters=request.clusters)
    model.fit(data.points)
    return Grouping(model.labels_, model.anchors_, {"bandwidth": model.bandwidth_, "kernel": model.kernel})


def som(data: Observations, request: ClusteringRequest) -> Grouping:
    count, curve, _ = _kmeans_count(data, request, "som")
    side = int(np.clip(np.sqrt(5 * np.sqrt(len(data))), 2, 20))
    shape = (max(side, int(np.ceil(2 * count**0.5))),) * 2
    model = SOM(shape, n_clusters=count, random_state=request.seed)
    model.set_params(**_parameters(request)).fit(data.points)
    units = model.weights_.reshape(-1, data.points.shape[1])
    rule = NearestAnchor(units, model.unit_labels_.ravel().astype(np.intp), "euclidean")
    chart, preparation = model.chart_, data.preparation
    if data.has_columns:
        chart = replace(chart, components=preparation.offsets + preparation.scales * chart.components)
    scores = {"quantisation_error": model.quantization_error_, "topographic_error": model.topographic_error_}
    settings = {"shape": model.shape, "epochs": model.n_epochs, "topology": model.topology}
    return Grouping(model.labels_, rule, settings, curve, chart=chart, scores=scores)


METHODS: dict[str, Callable[[Observations, ClusteringRequest], Grouping]] = {
    method.__name__: method for method in (kmeans, kmedoids, gmm, hierarchical, dbscan, meanshift, som)
}


def _kmeans_count(
    data: Observations, request: ClusteringRequest, method: str
) -> tuple[int, list[Row], Floats | None]:
    """The count, and if it had to be chosen the curve and that count's centres."""
    if request.clusters is not None:
        return request.clusters, [], None
    criterion = check_criterion(request.criterion, method, ("elbow", "silhouette"))
    fits = sweep_kmeans(Samples(data.points.T), request.most, seed=request.seed)
    sample = sample_rows(data, request.seed)
    points = Samples(data.points[sample.rows].T)
    labellings = (nearest_centres(points, fit.centres) for fit in fits)
    curve = score_counts(sample, labellings, len(fits), [fit.history[-1] for fit in fits])
    count = choose_count(curve, criterion, data, request.most, request.seed)
    return count, curve, fits[count - 1].centres


def _medoid_count(data: Observations, request: ClusteringRequest) -> tuple[int, list[Row]]:
    """The count that a quick search for each number of medoids favours, and the curve."""
    criterion = check_criterion(request.criterion, "kmedoids", ("silhouette", "elbow"))
    sample = sample_rows(data, request.seed, as_matrix=True)
    if sample.share < 1:
        note(f"The numbers of clusters were compared on {len(sample.rows):,} of the rows.")
    matrix = distances_to_read(sample.space)
    most = min(request.most, len(np.unique(matrix.argmin(axis=1))))  # equal rows name the first of them

    def labels_for(count: int) -> Indices:
        medoids = find_medoids(sample.space, count, np.random.default_rng(request.seed), thorough=False)
        return matrix[medoids.indices].argmin(axis=0)

    curve = score_counts(sample, map_threads(labels_for, range(1, most + 1)), most)
    return choose_count(curve, criterion, data, request.most, request.seed), curve


def _parameters(request: ClusteringRequest) -> dict[str, Any]:
    """The options that were given, under the names that the estimators know."""
    return {_ESTIMATOR_NAMES.get(name, name): value for name, value in request.options.given().items()}
