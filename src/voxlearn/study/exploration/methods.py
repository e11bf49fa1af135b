"""Each clustering method as a function from observations and a request to a grouping."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from voxlearn.algorithms.centres.bandwidth import choose_bandwidth
from voxlearn.algorithms.centres.kmeans import sweep_kmeans
from voxlearn.algorithms.centres.nearest import nearest_centres
from voxlearn.algorithms.centres.samples import Doubles, Samples
from voxlearn.algorithms.pairwise.linkage import cut
from voxlearn.algorithms.pairwise.neighbours import NearestAnchor
from voxlearn.cluster import DBSCAN, SOM, Hierarchical, KMeans, KMedoids, MeanShift
from voxlearn.metrics.pairwise import pairwise_distances
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.remarks import note, warn
from voxlearn.runtime.results import Row
from voxlearn.study.exploration.count import JUDGED_ROWS, check_criterion, choose_count, trace_curve
from voxlearn.study.exploration.mixtures import gmm
from voxlearn.study.exploration.observations import Observations
from voxlearn.study.exploration.request import Grouping, Request

ANY_METRIC = ("kmedoids", "hierarchical", "dbscan")

_SEARCHED_ROWS = 100  # with more, a full search for each count of medoids would take seconds


def kmeans(data: Observations, request: Request) -> Grouping:
    count, curve, start = _kmeans_count(data, request, "kmeans")
    settings = request.options.given(
        max_iter="max_iter",
        tol="tol",
        min_cluster_size="min_size",
        max_cluster_size="max_size",
        max_spread="max_spread",
    )
    if request.options.online:
        settings["algorithm"] = "online"
    init = "k-means++" if start is None else start[np.argsort(start[:, 0], kind="stable")]
    starts = int(np.clip(2e6 / (data.points.size * count), 1, 10))  # small tables have many close optima
    model = KMeans(count, init=init, n_init=starts, random_state=request.seed, **settings).fit(data.points)
    rule = NearestAnchor(model.cluster_centers_, np.arange(model.n_clusters_), "euclidean")
    return Grouping(model.labels_, rule, settings, curve)


def kmedoids(data: Observations, request: Request) -> Grouping:
    count, curve = request.clusters, []
    if count is None:
        criterion = check_criterion(request.criterion, "kmedoids", ("silhouette", "elbow"))
        few = replace(data, points=data.some(JUDGED_ROWS, request.seed)[1])
        if len(few) < len(data):
            note(f"The numbers of clusters were compared on {len(few):,} of the rows.")
        labellings = list(islice(_growing_medoids(few, request.seed), _most(few, request)))
        curve = trace_curve(few, lambda count: labellings[count - 1], len(labellings), request.seed)
        count = choose_count(curve, criterion, len(few), request.most)
    model = KMedoids(count, metric=data.metric, random_state=request.seed).fit(data.points)
    return Grouping(
        model.labels_,
        model.placement_,
        {},
        curve,
        medoids=model.medoid_indices_,
        scores={"cost": model.inertia_},
    )


def hierarchical(data: Observations, request: Request) -> Grouping:
    height = request.options.height
    if height is not None and request.clusters is not None:
        raise InputError("--height and --clusters both say where to cut the tree. Give one of them.")
    linkage = request.options.linkage or ("ward" if data.metric == "euclidean" else "average")
    first_cut = None if height is not None else request.clusters or 1
    model = Hierarchical(first_cut, linkage=linkage, metric=data.metric, distance_threshold=height).fit(
        data.points
    )
    merges, labels, curve = model.linkage_matrix_, model.labels_, []
    if request.clusters is None and height is None:
        criterion = check_criterion(request.criterion, "hierarchical", ("silhouette", "elbow"))
        curve = trace_curve(data, lambda count: cut(merges, count), _most(data, request), request.seed)
        labels = cut(merges, choose_count(curve, criterion, len(data), request.most))
    rule = replace(model.placement_, labels=labels)
    return Grouping(labels, rule, {"linkage": linkage, "height": height}, curve, merges=merges)


def dbscan(data: Observations, request: Request) -> Grouping:
    if request.clusters is not None:
        raise InputError(
            "dbscan finds the number of clusters itself. Leave --clusters out, and steer it with --eps."
        )
    model = DBSCAN(metric=data.metric, **request.options.given(eps="eps", min_samples="min_samples")).fit(
        data.points
    )
    if 2 * np.count_nonzero(model.labels_ < 0) > len(data):
        warn("Most rows are noise. Raise --eps, lower --min-samples, or reduce the columns with --embed pca.")
    settings = {"eps": model.eps_, "min_samples": model.min_samples}
    return Grouping(model.labels_, model.placement_, settings, roles=model.kinds_)


def meanshift(data: Observations, request: Request) -> Grouping:
    model = MeanShift(**request.options.given(bandwidth="bandwidth", kernel="kernel"))
    if request.clusters is not None:
        if model.bandwidth is not None:
            raise InputError("--bandwidth decides the number of clusters. Give either it or --clusters.")
        model.bandwidth = choose_bandwidth(Samples(data.points.T), model.kernel, clusters=request.clusters)
    model.fit(data.points)
    return Grouping(model.labels_, model.anchors_, {"bandwidth": model.bandwidth_, "kernel": model.kernel})


def som(data: Observations, request: Request) -> Grouping:
    count, curve, _ = _kmeans_count(data, request, "som")
    side = int(np.clip(np.sqrt(5 * np.sqrt(len(data))), 2, 20))
    shape = request.options.shape or (max(side, int(np.ceil(2 * count**0.5))),) * 2
    settings = request.options.given(n_epochs="epochs", topology="topology")
    model = SOM(shape, n_clusters=count, random_state=request.seed, **settings).fit(data.points)
    rule = NearestAnchor(
        model.weights_.reshape(-1, data.points.shape[1]),
        model.unit_labels_.ravel().astype(np.intp),
        "euclidean",
    )
    chart = model.chart_
    if data.has_columns:
        chart = replace(
            chart, components=data.preparation.offsets + data.preparation.scales * chart.components
        )
    scores = {"quantisation_error": model.quantization_error_, "topographic_error": model.topographic_error_}
    settings = {"shape": shape, "epochs": model.n_epochs, "topology": model.topology}
    return Grouping(model.labels_, rule, settings, curve, chart=chart, scores=scores)


METHODS: dict[str, Callable[[Observations, Request], Grouping]] = {
    method.__name__: method for method in (kmeans, kmedoids, gmm, hierarchical, dbscan, meanshift, som)
}


def _kmeans_count(data: Observations, request: Request, method: str) -> tuple[int, list[Row], Doubles | None]:
    """The count, and if it had to be chosen the curve and that count's centres."""
    if request.clusters is not None:
        return request.clusters, [], None
    criterion = check_criterion(request.criterion, method, ("elbow", "silhouette"))
    samples = Samples(data.points.T)
    fits = sweep_kmeans(samples, request.most, seed=request.seed)
    sums = [fit.history[-1] for fit in fits]
    curve = trace_curve(
        data, lambda count: nearest_centres(samples, fits[count - 1].centres), len(fits), request.seed, sums
    )
    count = choose_count(curve, criterion, len(data), request.most)
    return count, curve, fits[count - 1].centres


def _growing_medoids(data: Observations, seed: int) -> Iterator[NDArray[np.intp]]:
    """Labels for 1, 2, ... medoids. Unless the rows are few, each count swaps on from the one before."""
    matrix = (
        data.points if data.metric == "precomputed" else pairwise_distances(data.points, metric=data.metric)
    )
    start = None
    for count in range(1, len(data) + 1):
        model = KMedoids(count, metric="precomputed", init=start, random_state=seed).fit(matrix)
        yield model.labels_
        if len(data) > _SEARCHED_ROWS:
            costs = matrix[model.medoid_indices_].min(axis=0)
            totals = np.minimum(matrix, costs).sum(axis=1)
            totals[model.medoid_indices_] = np.inf
            start = np.append(model.medoid_indices_, totals.argmin())


def _most(data: Observations, request: Request) -> int:
    return len(Samples(data.points.T).distinct(request.most))
