"""`voxlearn predict`."""

from pathlib import Path

import voxlearn as vl
from voxlearn.cli.cohort_options import HERE, Cluster
from voxlearn.cli.options import Output, ReadingOptions, Run
from voxlearn.cli.table_options import TableOptions
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import check_table_output
from voxlearn.io.spreadsheets.table_reading import TableReading


def predict(
    model: Path,
    table: Path,
    /,
    *,
    output: Output,
    tables: TableOptions = TableReading(),
    reading: ReadingOptions = Reading(),
    cluster: Cluster = HERE,
    run: Run = Run(),
) -> int:
    """Apply a saved model to a table or to the images of a case list.

    Example: `voxlearn predict model.vxl new.csv -o predictions.csv`

    Parameters
    ----------
    model
        A .vxl file from `train` or `cluster --save`.
    table
        The new cases. Columns are matched by name.
    output
        The table to write: ids, `prediction`, and `probability_<class>` for each class.
    """
    check_table_output(output)
    with run.start(inputs=[model, table, tables.join], outputs=[output]) as running:
        with cluster.connect(output) as client:
            result = vl.predict(model, tables.table(table), reading=reading, client=client)
        vl.write_table(result.predictions, output)
        running.finish(result)
    return 1 if result.failures else 0
