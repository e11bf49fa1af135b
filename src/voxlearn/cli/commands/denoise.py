"""`voxlearn denoise`."""

from pathlib import Path

from voxlearn.cli.cohort_options import BATCH, Batch, run_image_job
from voxlearn.cli.options import Mask, Output, ReadingOptions, Run
from voxlearn.cli.table_options import TableOptions
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.processing.denoise import NoiseModel


def denoise(
    image: Path,
    /,
    *,
    output: Output,
    mask: Mask = None,
    sigma: float | None = None,
    noise: NoiseModel = "auto",
    reading: ReadingOptions = Reading(),
    tables: TableOptions = TableReading(),
    batch: Batch = BATCH,
    run: Run = Run(),
) -> int:
    """Reduce an image's noise and keep its edges (non-local means).

    Example: `voxlearn denoise t1.nii.gz -o clean.nii.gz --report noise.html`

    Parameters
    ----------
    image
        The noisy image, or a case list.
    output
        The denoised image, or a folder for a case list. Voxels outside the mask keep their values.
    sigma
        The noise's standard deviation, in the image's units. By default it is estimated.
    noise
        Rician noise, that of magnitude MR images, also brightens what is dark; that is then undone.
    """
    return run_image_job(
        "denoise", [image], {"image": output}, {"sigma": sigma, "noise": noise}, mask=mask, reading=reading,
        tables=tables, batch=batch, run=run,
    )  # fmt: skip
