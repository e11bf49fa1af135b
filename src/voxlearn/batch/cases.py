"""A job on every case of a list."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from voxlearn.batch.destination import Destination
from voxlearn.batch.outcome import CaseOrder, Outcome, run_order
from voxlearn.batch.outliers import find_outliers
from voxlearn.batch.pairs import paired_cases
from voxlearn.batch.result import Cohort
from voxlearn.batch.results_table import results_table, with_other_files
from voxlearn.batch.task import Job, Task, named_outputs
from voxlearn.cases.case_lists import Case, column_paths, read_cases
from voxlearn.cases.checkpoints import RECORDS, Checkpoint
from voxlearn.cases.runner import Executor, Runner, as_runner, run_cases
from voxlearn.io.image_files import ImageLike
from voxlearn.io.reading import Reading
from voxlearn.io.spreadsheets.formats import TableLike
from voxlearn.io.spreadsheets.table_files import as_table, write_table
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.messages import note
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.results import job
from voxlearn.tables.origin import table_name, table_path

MOST_THUMBNAILS = 1000
_MOST_OUTLIERS_SHOWN = 200


@job
def run_cohort(
    job: Job,
    cases: TableLike,
    output: PathLike | Mapping[str, PathLike | None] | None = None,
    *,
    mask: ImageLike | None = None,
    truth: str | None = None,
    columns: Sequence[str] | None = None,
    file_format: str | None = None,
    by_chunk: bool = False,
    reading: Reading = Reading(),
    client: Executor | None = None,
    **options: Any,
) -> Cohort:
    """Run a job on each case of a list. Cases that an earlier run finished are not done again.

    A case that fails is named in the result's `failures`, and the others go on.

    Parameters
    ----------
    job
        `segment`, `supervoxels`, `denoise`, `anomalies` or `compare`.
    cases
        A case list, as a path or a DataFrame.
    output
        The folder that gets an image for each case, and results.csv. Further parts of the result get folders
        by name, as in `{"labels": "out", "probabilities": "out"}`. For `compare`, a table or None.
    mask
        One mask for all cases instead of their own, or "none".
    truth
        For `segment`: the column of the labels to score against.
    columns
        For `compare`: the columns of the segmentations and of the truth, if their names do not tell.
    file_format
        The ending of the images, such as "nrrd". By default "nii.gz", but pictures and stacks stay such.
    client
        A Dask `Client`, whose workers read and write the cases' files.
    **options
        The keywords of the job's own function.
    """
    client = as_runner(client).client
    task, table = Task.checked(job, options, reading, mask, by_chunk), as_table(cases)
    destination = Destination(task.job, named_outputs(task.job, output), file_format)
    listed = _listed_cases(task, table, truth, columns)
    destination.prepare(listed, [*task.shared_files, *filter(None, [table_path(table)])])
    result = _gather(task, listed, destination, bool(truth), client, table_name(table))
    if destination.table and destination.folders:
        write_table(results_table(result, listed, destination, bool(truth)), destination.table)
        destination.tidy(listed)
    elif destination.table:
        write_table(pd.DataFrame(result.scores), destination.table)
    if by_class := next((name for name in result.columns if name.rpartition("_")[2].isdigit()), None):
        note(f"Columns such as {by_class} measure one class, whose label ends the name.")
    if "misfit" in result.columns:
        note("The misfit is the share of the scan's variance that the labels leave unexplained.")
    return result


def _listed_cases(
    task: Task, table: pd.DataFrame, truth: str | None, columns: Sequence[str] | None
) -> list[Case]:
    if (truth and task.job != "segment") or (columns and task.job != "compare"):
        raise InputError("truth is an option of segment, and columns one of compare.")
    if task.job == "compare":
        return paired_cases(table, columns, task.reading)
    cases = with_other_files(read_cases(table), table)
    if task.job == "denoise" and len(cases[0].channels) > 1:
        note(f"Only the column {cases[0].channels[0]!r} was denoised, not the further channels.")
    if truth:
        paths = column_paths(table, str(truth), "--truth")
        return [replace(case, labels=path) for case, path in zip(cases, paths, strict=True)]
    return cases


def _gather(
    task: Task, cases: Sequence[Case], destination: Destination, scored: bool, client: Any, source: str
) -> Cohort:
    """Do the cases, keeping little of each, since there may be very many."""

    orders = {case.name: CaseOrder.of(case, destination, scored=scored) for case in cases}
    main, shown = destination.main, iter(range(MOST_THUMBNAILS))
    checkpoint = main and (Checkpoint(main / RECORDS) if destination.folders else Checkpoint.beside(main))
    run = partial(
        run_cases,
        partial(run_order, task),
        description=task.job.capitalize(),
        client=Runner(client, checkpoint),
        restore=Outcome.from_json,
    )

    def shrink(outcome: Outcome) -> Outcome:
        measures = {sys.intern(name): value for name, value in outcome.measures.items()}
        return Outcome(measures, "" if next(shown, None) is None else outcome.thumbnail, outcome.classes)

    results = run(list(orders.values()), shrink=shrink)
    failures, messages, resumed = results.failures, results.messages, results.resumed
    for name in failures:
        if any(path.exists() for path in orders[name].outputs):
            failures[name] += " Its files in the output folder are from an earlier run."
    results.announce(if_none=f"No case of {source} could be done.", if_failed="failed:")
    measures = {name: outcome.measures for name, outcome in results.values.items()}
    scores = [{"case": name, **row} for name, outcome in results.values.items() for row in outcome.classes]
    outliers = find_outliers(measures)
    unseen = [orders[name] for name in outliers if not results.values[name].thumbnail]
    outcomes = results.values | run(unseen[:_MOST_OUTLIERS_SHOWN]).values  # from their records
    thumbnails = {name: outcome.thumbnail for name, outcome in outcomes.items() if outcome.thumbnail}
    plain = Path | str | int | float | list | tuple
    return Cohort(
        job=task.job,
        measures=measures,
        outliers=outliers,
        failures=failures,
        case_warnings={name: made.warnings for name, made in messages.items() if made.warnings},
        resumed=resumed,
        thumbnails=thumbnails,
        scores=scores,
        settings={name: value for name, value in task.options.items() if isinstance(value, plain) and value},
    )
