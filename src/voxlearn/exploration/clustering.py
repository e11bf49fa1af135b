"""Finding groups among the rows of a table, or the objects of a dissimilarity matrix."""

from dataclasses import fields
from typing import Any, Literal

from voxlearn.cases.runner import Executor
from voxlearn.exploration.clustering_result import Clustering
from voxlearn.exploration.methods import ANY_METRIC, METHODS
from voxlearn.exploration.observations import observe
from voxlearn.exploration.options import MethodOptions, Selection
from voxlearn.exploration.quality import measure_agreement, measure_quality
from voxlearn.exploration.reduction import reduce_rows, reduced
from voxlearn.exploration.request import Request
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.matrices import Dissimilarities
from voxlearn.runtime.checks import check_choice, check_count
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.results import job


@job
def find_clusters(
    table: "TableLike | Dissimilarities",
    *,
    method: str | None = None,
    clusters: int | Literal["auto"] = "auto",
    max_clusters: int = 30,
    criterion: str | None = None,
    embed: str | None = None,
    components: int | None = None,
    seed: int = 0,
    reading: Reading = Reading(),
    client: Executor | None = None,
    **options: Any,
) -> Clustering:
    """Group similar rows, and measure how good the groups are.

    Parameters
    ----------
    table
        A path, DataFrame or array: measurements, or with `distances=True` a dissimilarity matrix.
    method
        "kmeans", "kmedoids", "gmm", "hierarchical", "dbscan", "meanshift" or "som". By default k-means, or
        k-medoids where the distances are not Euclidean ones between rows.
    clusters, max_clusters, criterion
        The number of clusters, or "auto" to try up to `max_clusters` and choose by "elbow" (k-means and SOM),
        "silhouette" (k-medoids and hierarchical) or "bic" (mixtures).
    embed, components
        Cluster in this many components of "pca", "mds" or "isomap". By default PCA keeps 90% of the variance.
    reading, client
        For a case list: how to read its images, and a Dask client or executor that measures them.
    **options
        The command's other options: `distances`, `label`, `columns`, `exclude`, `scale`, `range`, `metric`,
        `as_scanned`, and those of one method, such as `eps`, which [cluster.md](cluster.md#methods) lists.
    """
    chosen = {part.name: options.pop(part.name) for part in fields(Selection) if part.name in options}
    selection, count = Selection(**chosen), None if clusters == "auto" else clusters
    request = Request(count, max_clusters, criterion, seed, MethodOptions(**options))
    is_matrix = selection.distances or isinstance(table, Dissimilarities)
    euclidean = bool(embed) or (selection.metric == "euclidean" and not is_matrix)
    method = method or ("kmeans" if euclidean else "kmedoids")
    _check(method, request, euclidean)  # first, since measuring a case list takes long
    if components is not None and embed is None:
        raise InputError("--components says how many to keep of an embedding. Name one, as in --embed pca.")
    data = observe(table, selection, reading, client)
    if count and count > len(data):
        raise InputError(f"{data.source} has {len(data):,} rows, which cannot make {count:,} clusters.")
    settings = data.settings()
    if embed:
        data = reduced(data, reduce_rows(data, embed, components, seed=seed))
        settings |= {"embed": embed, "components": data.points.shape[1]}
    grouping = METHODS[method](data, request)
    quality, cluster_quality = measure_quality(data, grouping.labels, seed)
    return Clustering(
        data=data,
        grouping=grouping,
        quality=quality,
        cluster_quality=cluster_quality,
        agreement=measure_agreement(data, grouping.labels),
        settings={"method": method, "clusters": clusters, **grouping.settings, **settings, "seed": seed},
    )


def _check(method: str, request: Request, euclidean: bool) -> None:
    check_choice("method", method, METHODS)
    request.options.check(method)
    check_count("max_clusters", request.most, 2)
    check_count("seed", request.seed, 0)
    if request.clusters is not None:
        check_count('clusters, unless "auto",', request.clusters)
    settled = request.clusters or request.options.height is not None or method in ("dbscan", "meanshift")
    if request.criterion and settled:
        raise InputError(
            "--criterion chooses the number of clusters, which is settled otherwise here. Leave it out."
        )
    if not euclidean and method not in ANY_METRIC:
        raise InputError(
            f"{method} needs measurements and Euclidean distances. For other dissimilarities use --method "
            f"{', '.join(ANY_METRIC[:-1])} or {ANY_METRIC[-1]}, or make coordinates first with --embed mds."
        )
