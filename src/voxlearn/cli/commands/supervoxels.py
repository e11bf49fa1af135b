"""`voxlearn supervoxels`."""

from pathlib import Path

import voxlearn as vl
from voxlearn.cli.options import Mask, Output, ReadingOptions, Run
from voxlearn.cli.rounding import rounded_for
from voxlearn.images.files import check_writable_format
from voxlearn.images.reading import Reading
from voxlearn.segmentation.supervoxels import COMPACTNESS
from voxlearn.tables.formats import check_table_output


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
    run: Run = Run(),
) -> None:
    """Cut an image into small connected regions that follow its edges (SLIC).

    Example: `voxlearn supervoxels t1.nii.gz -o supervoxels.nii.gz --count 2000 --mean flat.nii.gz`

    Parameters
    ----------
    images
        One image, or several that are channels of one scan.
    output
        The labels, from 1 up.
    count
        How many to make: by default 2,000, or one for every 64 voxels of a small image.
    compactness
        Higher gives rounder regions; lower follows fainter edges. It has no units.
    mean
        Also write the image of the supervoxels' means.
    table
        Also write each supervoxel's size, position, mean and spread.
    """
    with run.start(inputs=[*images, mask], outputs=[output, mean, table]) as running:
        if table:
            check_table_output(table)
        scan = reading.scan(images)
        for path in filter(None, [output, mean]):
            check_writable_format(path, like=scan[0])
        result = vl.supervoxels(scan, count, reading.mask(mask, scan[0]), compactness=compactness)
        if mean:
            vl.write_image(rounded_for(mean, result.mean, scan[0]), mean)
        vl.write_image(result.labels, output)
        if table:
            vl.write_table(result.table, table)
        running.finish(result)
