"""`voxlearn segment`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from voxlearn.cli.cohort_options import BATCH, Batch, run_image_job
from voxlearn.cli.options import Mask, Output, Pairing, ReadingOptions, Run, Seed, parse_pairing
from voxlearn.cli.table_options import TableOptions
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.runtime.errors import InputError
from voxlearn.segmentation.methods.choices import SegmentOptions


def segment(
    images: list[Path],
    /,
    *,
    output: Output,
    mask: Mask = None,
    method: Literal["tissue", "threshold", "kmeans", "gmm", "meanshift", "som"] | None = None,
    model: Path | None = None,
    classes: int | Literal["auto"] | None = None,
    names: list[str] | None = None,
    denoise: bool = False,
    supervoxels: int | None = None,
    probabilities: Path | None = None,
    uncertainty: Path | None = None,
    corrected: Path | None = None,
    truth: Path | None = None,
    pairing: Pairing = None,
    seed: Seed = 0,
    options: Annotated[
        SegmentOptions,
        Parameter(
            name="*", group="Options of one method", negative=None, negative_iterable=(), negative_none=()
        ),
    ] = SegmentOptions(),
    reading: ReadingOptions = Reading(),
    tables: TableOptions = TableReading(),
    batch: Batch = BATCH,
    run: Run = Run(),
) -> int:
    """Divide a scan into tissue classes.

    Example: `voxlearn segment t1.nii.gz --mask brain.nii.gz -o labels.nii.gz --report report.html`

    Parameters
    ----------
    images
        The scan, or a case list. Several images are channels of one scan.
    output
        Where to write the labels: 1, 2, ... from the darkest class up, and 0 outside. For a case list this
        and the other outputs are folders.
    method
        tissue, the default, models mixed voxels, neighbours and bias; the others look at values alone.
    model
        Apply this model from `teach` instead of a method. The labels keep the values that it was taught.
    classes
        How many classes, or auto. By default 3; meanshift finds the number itself.
    names
        The classes' names, from the darkest up.
    denoise
        Remove noise first.
    supervoxels
        Classify about this many supervoxels, by their means, instead of single voxels.
    probabilities
        Also write each class's probability, one channel for each.
    uncertainty
        Also write how close the two likeliest classes are, from 0 (sure) to 1 (a tie).
    corrected
        Also write the scan without its bias field.
    truth
        Score the labels against these; for a case list, against those in this column.
    """
    if corrected and (model or method not in (None, "tissue")):
        raise InputError("--corrected needs --method tissue, the only one that estimates a bias field.")
    outputs = {
        "labels": output,
        "probabilities": probabilities,
        "uncertainty": uncertainty,
        "corrected": corrected,
    }
    settings = {
        "method": method,
        "model": model,
        "classes": classes,
        "names": names or (),
        "denoise": denoise,
        "supervoxels": supervoxels,
        "pairing": parse_pairing(pairing),
        "seed": seed,
        **options.given(),
    }
    return run_image_job(
        "segment", images, outputs, settings, mask=mask, truth=truth, reading=reading, tables=tables,
        batch=batch, run=run,
    )  # fmt: skip
