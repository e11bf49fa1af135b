"""`voxlearn supervoxels`."""

from pathlib import Path

from voxlearn.cli.cohort_options import BATCH, Batch, run_image_job
from voxlearn.cli.options import Mask, Output, ReadingOptions, Run
from voxlearn.cli.table_options import TableOptions
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.segmentation.supervoxels import COMPACTNESS


def supervoxels(
    images: list[Path],
    /,
    *,
    output: Output,
    mask: Mask = None,
    count: int | None = None,
    compactness: float = COMPACTNESS,
    mean: Path | None = None,
    table: Path | None = None,
    reading: ReadingOptions = Reading(),
    tables: TableOptions = TableReading(),
    batch: Batch = BATCH,
    run: Run = Run(),
) -> int:
    """Cut an image into small connected regions that follow its edges (SLIC).

    Example: `voxlearn supervoxels t1.nii.gz -o supervoxels.nii.gz --count 2000 --mean flat.nii.gz`

    Parameters
    ----------
    images
        One image, several that are channels of one scan, or a case list.
    output
        The labels, from 1 up. For a case list this and the other outputs are folders.
    count
        How many to make: by default 2,000, or one for every 64 voxels of a small image.
    compactness
        Higher gives rounder regions; lower follows fainter edges. It has no units.
    mean
        Also write the image of the supervoxels' means.
    table
        Also write each supervoxel's size, position, mean and spread.
    """
    outputs = {"labels": output, "mean": mean, "table": table}
    return run_image_job(
        "supervoxels", images, outputs, {"count": count, "compactness": compactness}, mask=mask,
        reading=reading, tables=tables, batch=batch, run=run,
    )  # fmt: skip
