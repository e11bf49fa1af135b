"""`voxlearn cluster`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import voxlearn as vl
from voxlearn.cli.cohort_options import HERE, Cluster
from voxlearn.cli.options import Output, ReadingOptions, Run, Seed
from voxlearn.cli.table_options import TableOptions
from voxlearn.exploration.clustering_methods import ClusteringOptions as MethodOptions
from voxlearn.exploration.column_choice import ColumnChoice as Selection
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import check_table_output
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.runtime.errors import InputError


def cluster(
    table: Path,
    /,
    *,
    output: Output,
    method: Literal["kmeans", "kmedoids", "gmm", "hierarchical", "dbscan", "meanshift", "som"] | None = None,
    clusters: int | Literal["auto"] = "auto",
    max_clusters: int = 30,
    criterion: Literal["elbow", "silhouette", "bic"] | None = None,
    embed: Literal["pca", "mds", "isomap"] | None = None,
    components: int | None = None,
    probabilities: bool = False,
    save: Path | None = None,
    seed: Seed = 0,
    selection: Annotated[Selection | None, Parameter(name="*", group="Columns and distances")] = None,
    options: Annotated[MethodOptions | None, Parameter(name="*", group="Options of one method")] = None,
    tables: TableOptions = TableReading(),
    reading: ReadingOptions = Reading(),
    workers: Cluster = HERE,
    run: Run = Run(),
) -> int:
    """Find groups among a table's rows, or in a matrix of dissimilarities.

    Example: `voxlearn cluster features.csv -o clusters.csv --label diagnosis --report clusters.html`

    Parameters
    ----------
    table
        Measurements with a row for each case, a case list, or with --distances a matrix.
    output
        The table to write: the id columns and `cluster`, from 1. Noise is 0.
    method
        By default kmeans, or kmedoids with --distances or another --metric.
    clusters
        How many clusters, or auto.
    max_clusters
        The most that auto tries.
    criterion
        How auto chooses. By default elbow for kmeans and som, bic for gmm, and else silhouette.
    embed
        Cluster in a reduced space.
    components
        That space's dimensions. By default pca keeps 90% of the variance, and the others keep 2.
    probabilities
        gmm: also write each cluster's probability.
    save
        Also write a .vxl model, with which `voxlearn predict` places new rows.
    """
    from voxlearn.exploration.clustering import check_savable

    check_table_output(output)
    if save:
        check_savable(embed)
    if probabilities and method != "gmm":
        raise InputError("--probabilities needs --method gmm, the only one that has them.")
    selection = selection or Selection()
    with run.start(inputs=[table, tables.join], outputs=[output, save]) as running:
        with workers.connect(output) as client:
            result = vl.find_clusters(
                tables.matrix(table) if selection.distances else tables.table(table),
                method=method,
                clusters=clusters,
                max_clusters=max_clusters,
                criterion=criterion,
                embed=embed,
                components=components,
                seed=seed,
                reading=reading,
                client=client,
                **asdict(selection),
                **asdict(options or MethodOptions()),
            )
        if save:
            (result.model.anonymised() if run.anonymous else result.model).save(save)
        vl.write_table(result.table.join(result.probabilities) if probabilities else result.table, output)
        running.finish(result)
    return 1 if result.data.failures else 0
