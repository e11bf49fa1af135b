"""`voxlearn embed`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import voxlearn as vl
from voxlearn.cli.cohort_options import HERE, Cluster
from voxlearn.cli.options import Output, ReadingOptions, Run, Seed
from voxlearn.cli.table_options import TableOptions
from voxlearn.exploration.column_choice import ColumnChoice as Selection
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import check_table_output
from voxlearn.io.spreadsheets.table_reading import TableReading


def embed(
    table: Path,
    /,
    *,
    output: Output,
    method: Literal["pca", "mds", "isomap"] | None = None,
    components: int = 2,
    smacof: bool = False,
    neighbours: Annotated[int | None, Parameter(alias="--neighbors")] = None,
    landmarks: int | None = None,
    seed: Seed = 0,
    selection: Annotated[Selection | None, Parameter(name="*", group="Columns and distances")] = None,
    tables: TableOptions = TableReading(),
    reading: ReadingOptions = Reading(),
    workers: Cluster = HERE,
    run: Run = Run(),
) -> int:
    """Map a table's rows, or a matrix of dissimilarities, in a few dimensions.

    Example: `voxlearn embed features.csv -o map.csv --label diagnosis --report map.html`

    Parameters
    ----------
    table
        Measurements with a row for each case, a case list, or with --distances a matrix.
    output
        The table to write: the id columns and `component_1`, `component_2`, ...
    method
        By default pca, or mds with --distances or another --metric.
    components
        How many coordinates each row gets.
    smacof
        mds: lower the stress iteratively, starting from the classical solution.
    neighbours
        isomap: how many near rows each is joined to; 10 by default.
    landmarks
        mds and isomap: map this many rows and place the rest. By default only above 10,000 rows.
    """
    check_table_output(output)
    selection = selection or Selection()
    with run.start(inputs=[table, tables.join], outputs=[output]) as running:
        with workers.connect(output) as client:
            result = vl.embed_table(
                tables.matrix(table) if selection.distances else tables.table(table),
                method=method,
                components=components,
                smacof=smacof,
                neighbours=neighbours,
                landmarks=landmarks,
                seed=seed,
                reading=reading,
                client=client,
                **asdict(selection),
            )
        vl.write_table(result.table, output)
        running.finish(result)
    return 1 if result.data.failures else 0
