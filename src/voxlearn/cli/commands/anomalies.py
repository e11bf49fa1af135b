"""`voxlearn anomalies`."""

from pathlib import Path
from typing import Any

import voxlearn as vl
from voxlearn.cli.options import Mask, Output, ReadingOptions, Run, Seed
from voxlearn.cli.table_options import TableOptions
from voxlearn.images.files import check_writable_format
from voxlearn.images.reading import Reading
from voxlearn.runtime.errors import InputError
from voxlearn.segmentation.anomalies import THRESHOLD, Anomalies, Direction
from voxlearn.tables.formats import check_table_output, is_table
from voxlearn.tables.reading import TableReading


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
    run: Run = Run(),
) -> None:
    """Find the voxels that healthy tissue does not explain, or the unusual rows of a table.

    Example: `voxlearn anomalies flair.nii.gz --bright -o lesions.nii.gz --report lesions.html`

    Parameters
    ----------
    images
        One image, several that are channels of one scan, or one table.
    output
        The mask of the findings; for a table, each row's score.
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
    with run.start(inputs=[*images, mask, tables.join], outputs=[output, scores, table]) as running:
        source: Any
        region: Any = mask
        if is_table(images[0]):
            if len(images) > 1 or scores or table:
                raise InputError("Give one table, without --scores or --table: the output holds its scores.")
            source, table = tables.table(images[0]), output
        else:
            source = reading.scan(images)
            region = reading.mask(mask, source[0])
            for path in filter(None, [output, scores]):
                check_writable_format(path, like=source[0])
        if table:
            check_table_output(table)
        result = vl.anomalies(
            source, region, direction=direction, threshold=threshold, radius=radius, seed=seed
        )
        if isinstance(result, Anomalies):
            if scores:
                vl.write_image(result.scores, scores)
            vl.write_image(result.mask, output)
        if table:
            vl.write_table(result.table, table)
        running.finish(result)
