"""Each clustering method as a function from observations and a request to a grouping."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.kmeans.fit import sweep_kmeans
from voxlearn.algorithms.kmedoids.medoids import find_medoids
from voxlearn.algorithms.linkage.hierarchy import cut
from voxlearn.algorithms.mean_shift.bandwidth import choose_bandwidth
from voxlearn.algorithms.pairwise.neighbours import NearestAnchor
from voxlearn.algorithms.pairwise.tiles import distances_to_read
from voxlearn.algorithms.sampling.nearest import nearest_centres
from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.cluster import DBSCAN, SOM, Hierarchical, KMeans, KMedoids, MeanShift
from voxlearn.exploration.count import check_criterion, choose_count, judged_rows, trace_curve
from voxlearn.exploration.mixtures import gmm
from voxlearn.exploration.observations import Observations
from voxlearn.exploration.request import Grouping, Request
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Row
from voxlearn.runtime.threads import map_threads

ANY_METRIC = ("kmedoids", "hierarchical", "dbscan")

_ESTIMATOR_NAMES = {"min_size": "min_cluster_size", "max_size": "max_cluster_size", "epochs": "n_epochs"}


def kmeans(data: Observations, request: Request) -> Grouping:
    count, curve, start = _kmeans_count(data, request, "kmeans")
    parameters = _parameters(request)
    if parameters.pop("online", False):
        parameters["algorithm"] = "online"
    init = "k-means++" if start is None else start[np.argsort(start[:, 0], kind="stable")]
    starts = int(np.clip(2e6 / (data.points.size * count), 1, 10))  # small tables have many close optima
    model = KMeans(count, init=init, n_init=starts, random_state=request.seed, **parameters).fit(data.points)
    rule = NearestAnchor(model.cluster_centers_, np.arange(model.n_clusters_), "euclidean")
    return Grouping(model.labels_, rule, request.options.given(), curve)


def kmedoids(data: Observations, request: Request) -> Grouping:
    count, curve = (request.clusters, []) if request.clusters else _medoid_count(data, request)
    model = KMedoids(count, metric=data.metric, random_state=request.seed).fit(data.points)
    scores = {"cost": model.inertia_}
    return Grouping(model.labels_, model.placement_, {}, curve, medoids=model.medoid_indices_, scores=scores)


def hierarchical(data: Observations, request: Request) -> Grouping:
    height = request.options.height
    if height is not None and request.clusters is not None:
        raise InputError("--height and --clusters both say where to cut the tree. Give one of them.")
    linkage = request.options.linkage or ("ward" if data.metric == "euclidean" else "average")
    first_cut = None if height is not None else request.clusters or 1
    model = Hierarchical(first_cut, linkage, data.metric, distance_threshold=height).fit(data.points)
    merges, labels, curve = model.linkage_matrix_, model.labels_, []
    if request.clusters is None and height is None:
        criterion = check_criterion(request.criterion, "hierarchical", ("silhouette", "elbow"))
        judged, most = judged_rows(data, request.seed), len(Samples(data.points.T).distinct(request.most))
        curve = trace_curve(judged, (cut(merges, count + 1)[judged.rows] for count in range(most)), most)
        labels = cut(merges, choose_count(curve, criterion, len(data), request.most))
    rule = replace(model.placement_, labels=labels)
    return Grouping(labels, rule, {"linkage": linkage, "height": height}, curve, merges=merges)


def dbscan(data: Observations, request: Request) -> Grouping:
    if request.clusters is not None:
        raise InputError(
            "dbscan finds the number of clusters itself. Leave --clusters out, and steer it with --eps."
        )
    model = DBSCAN(metric=data.metric, **_parameters(request)).fit(data.points)
    if 2 * np.count_nonzero(model.labels_ < 0) > len(data):
        warn("Most rows are noise. Raise --eps, lower --min-samples, or reduce the columns with --embed pca.")
    settings = {"eps": model.eps_, "min_samples": model.min_samples}
    return Grouping(model.labels_, model.placement_, settings, roles=model.kinds_)


def meanshift(data: Observations, request: Request) -> Grouping:
    model = MeanShift(**_parameters(request))
    if request.clusters is not None:
        if model.bandwidth is not None:
            raise InputError("--bandwidth decides the number of clusters. Give either it or --clusters.")
        model.bandwidth = choose_bandwidth(Samples(data.points.T), model.kernel, clusters=request.clusters)
    model.fit(data.points)
    return Grouping(model.labels_, model.anchors_, {"bandwidth": model.bandwidth_, "kernel": model.kernel})


def som(data: Observations, request: Request) -> Grouping:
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


METHODS: dict[str, Callable[[Observations, Request], Grouping]] = {
    method.__name__: method for method in (kmeans, kmedoids, gmm, hierarchical, dbscan, meanshift, som)
}


def _kmeans_count(data: Observations, request: Request, method: str) -> tuple[int, list[Row], Floats | None]:
    """The count, and if it had to be chosen the curve and that count's centres."""
    if request.clusters is not None:
        return request.clusters, [], None
    criterion = check_criterion(request.criterion, method, ("elbow", "silhouette"))
    fits = sweep_kmeans(Samples(data.points.T), request.most, seed=request.seed)
    judged = judged_rows(data, request.seed)
    samples = Samples(data.points[judged.rows].T)
    labellings = (nearest_centres(samples, fit.centres) for fit in fits)
    curve = trace_curve(judged, labellings, len(fits), [fit.history[-1] for fit in fits])
    count = choose_count(curve, criterion, len(data), request.most)
    return count, curve, fits[count - 1].centres


def _medoid_count(data: Observations, request: Request) -> tuple[int, list[Row]]:
    """The count that a quick search for each number of medoids favours, and the curve."""
    criterion = check_criterion(request.criterion, "kmedoids", ("silhouette", "elbow"))
    judged = judged_rows(data, request.seed, as_matrix=True)
    if judged.share < 1:
        note(f"The numbers of clusters were compared on {len(judged.rows):,} of the rows.")
    matrix = distances_to_read(judged.space)
    most = min(request.most, len(np.unique(matrix.argmin(axis=1))))  # equal rows name the first of them

    def labels_for(count: int) -> Indices:
        medoids = find_medoids(judged.space, count, np.random.default_rng(request.seed), thorough=False)
        return matrix[medoids.indices].argmin(axis=0)

    curve = trace_curve(judged, map_threads(labels_for, range(1, most + 1)), most)
    return choose_count(curve, criterion, len(matrix), request.most), curve


def _parameters(request: Request) -> dict[str, Any]:
    """The options that were given, under the names that the estimators know."""
    return {_ESTIMATOR_NAMES.get(name, name): value for name, value in request.options.given().items()}
