"""`voxlearn compare`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from voxlearn.cli.cohort_options import HERE, Batch, Cluster, run_image_job
from voxlearn.cli.options import Pairing, ReadingOptions, Run, parse_pairing
from voxlearn.cli.table_options import TableOptions
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import is_table
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.runtime.errors import InputError


def compare(
    labels: Path,
    truth: Path | None = None,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    pairing: Pairing = None,
    mask: Path | None = None,
    columns: tuple[str, str] | None = None,
    reading: ReadingOptions = Reading(),
    tables: TableOptions = TableReading(),
    cluster: Cluster = HERE,
    run: Run = Run(),
) -> int:
    """Score labels or a probability map against the truth: overlap, volumes, distances and AUC.

    Example: `voxlearn compare labels.nii.gz truth.nii.gz --report agreement.html`

    Parameters
    ----------
    labels
        The segmentation to score, a probability map with one channel per class, or a case list.
    truth
        The reference labels.
    output
        Also write the scores to this table.
    mask
        Score only the voxels inside this image.
    columns
        A case list's columns of segmentations and of the truth, if not `labels` and `truth`.
    """
    if is_table(labels) == (truth is not None) or (columns and truth):
        raise InputError("Give two images, LABELS and TRUTH; or one case list, with any --columns.")
    options = {"pairing": parse_pairing(pairing), **({"columns": columns} if columns else {})}
    return run_image_job(
        "compare", [labels], {"table": output}, options, mask=mask, truth=truth, reading=reading,
        tables=tables, batch=Batch(**vars(cluster)), run=run,
    )  # fmt: skip
