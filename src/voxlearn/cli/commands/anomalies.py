"""`voxlearn anomalies`."""

from pathlib import Path
from typing import Any

import voxlearn as vl
from voxlearn.cases.case_lists import is_case_list
from voxlearn.cli.cohort_options import BATCH, Batch, run_image_job
from voxlearn.cli.options import Mask, Output, ReadingOptions, Run, Seed
from voxlearn.cli.table_options import TableOptions
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import check_table_output, is_table
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.runtime.errors import InputError
from voxlearn.segmentation.anomalies import THRESHOLD, Direction


def anomalies(
    images: list[Path],
    /,
    *,
    output: Output,
    mask: Mask = None,
    bright: bool = False,
    dark: bool = False,
    threshold: float = THRESHOLD,
    radius: float | None = None,
    scores: Path | None = None,
    table: Path | None = None,
    seed: Seed = 0,
    reading: ReadingOptions = Reading(),
    tables: TableOptions = TableReading(),
    batch: Batch = BATCH,
    run: Run = Run(),
) -> int:
    """Find the voxels that healthy tissue does not explain, or the unusual rows of a table.

    Example: `voxlearn anomalies flair.nii.gz --bright -o lesions.nii.gz --report lesions.html`

    Parameters
    ----------
    images
        One image, several that are channels of one scan, a case list, or a table.
    output
        The mask of the findings; for a case list, a folder; for a table, each row's score.
    bright
        Look only for what is bright in the first image.
    dark
        Look only for what is dark in the first image.
    threshold
        The score, in standard deviations, that a finding must reach.
    radius
        The neighbourhood to average, in mm. By default it follows the mask's size: 1 mm in a brain.
    scores
        Also write each voxel's score.
    table
        Also write each finding's score, size and position.
    """
    direction: Direction = "both" if bright == dark else "bright" if bright else "dark"
    options: dict[str, Any] = {"direction": direction, "threshold": threshold, "radius": radius, "seed": seed}
    if not is_table(images[0]) or (not is_table(output) and is_case_list(tables.table(images[0]))):
        return run_image_job(
            "anomalies", images, {"mask": output, "scores": scores, "table": table}, options, mask=mask,
            reading=reading, tables=tables, batch=batch, run=run,
        )  # fmt: skip
    if len(images) > 1 or scores or table or batch != BATCH:
        raise InputError(
            "Give one table, without --scores, --table or the options for case lists: the output holds its "
            "scores."
        )
    check_table_output(output)
    with run.start(inputs=[*images, tables.join], outputs=[output]) as running:
        result = vl.anomalies(tables.table(images[0]), mask, **options)
        vl.write_table(result.table, output)
        running.finish(result)
    return 0
