"""Any job on images from files to files: the one way in for the commands and for Python."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, cast

from voxlearn.batch.image_jobs import find_job
from voxlearn.batch.job_types import Job, Options, OutputsLike
from voxlearn.batch.one_scan import run_scan
from voxlearn.cases.case_lists import Case
from voxlearn.cases.chunk_summary import Chunked
from voxlearn.cases.cohort_summary import Cohort
from voxlearn.cases.runner import Executor, as_runner
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.outputs import PathLike, check_outputs
from voxlearn.runtime.results import Result, job


def run_job(
    job: Job,
    source: "list[Path] | TableLike",
    output: OutputsLike,
    options: Options,
    *,
    file_format: str | None = None,
    by_chunk: bool = False,
    overwrite: bool = False,
    client: Executor | None = None,
    also_read: Iterable[PathLike | None] = (),
) -> Result:
    """Run a job on the images of one scan, given as a list, or on a case list, which gives a `Cohort`.

    The outputs are first checked against every input, and against the files that the caller has `also_read`.
    `options` are the keywords of the job's function or of its groups; None stands for the default.
    """
    cluster, targets = as_runner(client).client, job.named_outputs(output)
    targets = {target.for_options(options): path for target, path in targets.items()}
    if not isinstance(source, list):
        from voxlearn.batch.cohorts import run_list  # brings pandas
        from voxlearn.io.spreadsheets.table_files import as_table

        return run_list(
            job,
            options,
            as_table(source),
            targets,
            file_format=file_format,
            by_chunk=by_chunk,
            overwrite=overwrite,
            client=cluster,
            also_read=also_read,
        )
    of_lists = {"file_format": file_format} | {name: options.get(name) for name in job.list_options}
    for name, value in of_lists.items():
        if value:
            raise InputError(f"`{name}=` is for a case list.")
    options = job.with_full_paths(job.full_options(options))
    for target, path in targets.items():
        target.check(path)
    check_outputs(targets.values(), [*source, *job.files_read(options), *also_read])
    case = Case("", tuple(source), outputs={target.name: path for target, path in targets.items()})
    return run_scan(job, options, by_chunk, case, cluster)


@job
def run_cohort(
    job: Any,
    cases: TableLike,
    output: OutputsLike = None,
    *,
    file_format: str | None = None,
    by_chunk: bool = False,
    overwrite: bool = False,
    client: Executor | None = None,
    **options: Any,
) -> Cohort:
    """Run a job on each case of a list. Cases that an earlier run finished are not done again.

    A case that fails is named in the result's `failures`, and the others go on.

    Parameters
    ----------
    job
        A job on images, such as `vl.segment`, or its name.
    cases
        A case list, as a path or a DataFrame, or a BIDS folder.
    output
        The folder that gets an image for each case, and results.csv. Further parts of the result get folders
        by name, as in `{"labels": "out", "probabilities": "out"}`. For `compare`, a table or None.
    file_format
        The ending of the images, such as "nrrd". By default "nii.gz", except for pictures and TIFF or Zarr
        stacks.
    by_chunk
        Never hold a whole image in memory, even one that fits.
    overwrite
        Also replace files in the folder that this job did not write, or that were changed since.
    client
        A Dask `Client`, whose workers read and write the cases' files.
    **options
        The keywords of the job's own function, such as `method="kmeans"` or `align=True`. A `mask` serves
        all cases instead of their own, and `segment`'s `truth` names a column. `channel`, such as
        `["flair"]`, chooses among the list's channels. `compare` instead takes
        `columns`, those of the segmentations and of the truth, if their names do not tell.

    Returns
    -------
    Cohort
        Each finished case's measures, with the failures and the outliers.

    Examples
    --------
    >>> vl.write_image(np.repeat([10.0, 50.0, 90.0], 400).reshape(12, 10, 10), "ann.nii.gz")
    >>> cases = pd.DataFrame({"image": ["ann.nii.gz"]})
    >>> len(run_cohort("segment", cases, "labels", method="threshold").table)
    1
    """
    if isinstance(cases, list):
        raise InputError("run_cohort takes a case list: a table, or its path, with a column `image`.")
    result = run_job(
        find_job(job),
        cases,
        output,
        options,
        file_format=file_format,
        by_chunk=by_chunk,
        overwrite=overwrite,
        client=client,
    )
    return cast(Cohort, result)


@job
def run_by_chunk(
    job: Any,
    image: PathLike | Sequence[PathLike],
    output: OutputsLike,
    *,
    client: Executor | None = None,
    **options: Any,
) -> Chunked:
    """Segment or denoise an image from file to file, with only a few chunks in memory at a time.

    If the run is interrupted, the same call keeps the chunks that were written.

    Parameters
    ----------
    job
        `segment`, with a model or the method threshold, kmeans or gmm; or `denoise`.
    image
        OME-Zarr, uncompressed NIfTI or TIFF. A list gives the channels of one scan.
    output
        OME-Zarr, NIfTI or TIFF; or any format if the output fits in memory. Several are given by name, as in
        `{"labels": ..., "probabilities": ...}`.
    client
        A Dask `Client`, whose workers read and write the chunks.
    **options
        The keywords of `segment` or `denoise`, such as `mask`.

    Returns
    -------
    Chunked
        The job's table, and subsampled copies of the scan and the output.

    Examples
    --------
    >>> vl.write_image(np.repeat([10.0, 50.0, 90.0], 400).reshape(12, 10, 10), "stack.nii")
    >>> run_by_chunk("segment", "stack.nii", "labels.nii", method="threshold").table["voxels"].tolist()
    [400, 400, 400]
    """
    files: Sequence[Any] = image if isinstance(image, list | tuple) else [image]
    if not (files and all(isinstance(file, str | os.PathLike) for file in files)):
        raise InputError("run_by_chunk takes the path of an image. For one in memory, call the job itself.")
    result = run_job(find_job(job), list(map(Path, files)), output, options, by_chunk=True, client=client)
    return cast(Chunked, result)
