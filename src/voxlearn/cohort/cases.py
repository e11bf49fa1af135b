"""A job on every case of a list."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from voxlearn.cohort.files import (
    RESULTS,
    case_outputs,
    check_apart,
    check_folders,
    claim,
    results_rows,
    with_other_files,
)
from voxlearn.cohort.outcome import Outcome, outcome_of
from voxlearn.cohort.outliers import find_outliers
from voxlearn.cohort.result import Cohort
from voxlearn.cohort.task import Job, Task, full_options, job_name, named_outputs
from voxlearn.images.files import ImageLike
from voxlearn.images.reading import Reading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.executor import Attempt, Executor, pass_on_remarks, run_cases
from voxlearn.runtime.folders import remove_unfinished
from voxlearn.runtime.outputs import PathLike
from voxlearn.runtime.remarks import note, private_name, warn
from voxlearn.runtime.results import job
from voxlearn.runtime.resuming import resuming
from voxlearn.tables.cases import Case, column_paths, read_cases
from voxlearn.tables.formats import TableLike, check_table_output
from voxlearn.tables.origin import table_path

MOST_THUMBNAILS = 1000
_MOST_OUTLIERS_SHOWN = 200


@dataclass(frozen=True)
class _Order:
    """A case and where its outputs go."""

    case: Case
    parts: tuple[str, ...]
    outputs: tuple[Path, ...] = field(compare=False)

    @property
    def name(self) -> str:
        return self.case.name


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
        The job's own.
    """
    from voxlearn.tables.files import as_table

    name, table = job_name(job), as_table(cases)
    targets = named_outputs(name, output)
    task = _task(name, options, reading, mask, by_chunk)
    listed = _listed(name, table, truth, columns, reading)
    main = next(iter(targets.values()), None)
    folders = {} if name == "compare" else targets
    check_folders(folders.values(), file_format)
    summary = main and (main / RESULTS if folders else main)
    if summary:
        check_table_output(summary)
    orders = [_order(name, case, folders, file_format, scored=bool(truth)) for case in listed]
    written = [path for order in orders for path in order.outputs]
    shared = [cases, task.mask, task.options.get("model"), table_path(table)]
    inputs = [
        *(Path(path) for path in shared if isinstance(path, str | Path)),
        *(path for case in listed for path in case.paths),
    ]
    check_apart([*written, *filter(None, [summary])], inputs)
    if summary and folders:
        others = [cell for case in listed for cell in case.columns.values() if isinstance(cell, Path)]
        claim([*written, summary], [*inputs, *others])

    def attempts(chosen: Sequence[_Order]) -> Iterator[Attempt[Outcome]]:
        with resuming(main, folder=bool(folders)):
            yield from run_cases(
                partial(_run, task), chosen, name.capitalize(), client, restore=Outcome.from_json
            )

    result, warnings = _gathered(task, orders, attempts)
    for folder in set(folders.values()):
        remove_unfinished(folder, [RESULTS, *(path.name for path in written)])
    if summary:
        _write(
            summary,
            results_rows(result, listed, [order.outputs[0] for order in orders], warnings, scored=bool(truth))
            if folders
            else result.scores,
        )
    return result


def _task(
    job: str, options: Mapping[str, Any], reading: Reading, mask: ImageLike | None, by_chunk: bool
) -> Task:
    """Workers have other working folders, and a file named in a setting counts by its content."""
    if isinstance(mask, str | Path) and mask != "none":
        mask = Path(mask).absolute()
    if isinstance(options.get("model"), str | Path):
        options = {**options, "model": Path(options["model"]).absolute()}
    return Task(job, full_options(job, options), reading, mask, by_chunk)


def _listed(
    job: str, table: Any, truth: str | None, columns: Sequence[str] | None, reading: Reading
) -> list[Case]:
    if (truth and job != "segment") or (columns and job != "compare"):
        raise InputError("truth is an option of segment, and columns one of compare.")
    if job == "compare":
        from voxlearn.cohort.pairs import paired_cases

        return paired_cases(table, columns, reading)
    cases = with_other_files(read_cases(table), table)
    if job == "denoise" and len(cases[0].channels) > 1:
        note(f"Only the column {cases[0].channels[0]!r} was denoised, not the further channels.")
    if truth:
        paths = column_paths(table, str(truth), "--truth")
        return [replace(case, labels=path) for case, path in zip(cases, paths, strict=True)]
    return cases


def _order(
    job: str, case: Case, folders: Mapping[str, Path], file_format: str | None, *, scored: bool
) -> _Order:
    """The case keeps only what the job reads, so that nothing else can make it run again."""
    outputs = case_outputs(job, case, folders, file_format)
    case = replace(
        case.bare(),
        images=case.images[: 1 if job == "denoise" else None],
        labels=case.labels if scored or job == "compare" else None,
    )
    return _Order(case, tuple(outputs), tuple(outputs.values()))


def _run(task: Task, order: _Order) -> Outcome:
    for path in order.case.paths:
        private_name(path.name)
    return outcome_of(task.job, task.run(order.case, dict(zip(order.parts, order.outputs, strict=True))))


def _gathered(task: Task, orders: Sequence[_Order], attempts: Any) -> tuple[Cohort, dict[str, list[str]]]:
    """The result, and each case's warnings."""
    measures, failures, remarks, scores, resumed = {}, {}, {}, [], 0
    thumbnails: dict[str, str] = {}
    for order, attempt in zip(orders, attempts(orders), strict=True):
        name = private_name(order.name)
        remarks[name] = attempt.remarks
        if (outcome := attempt.value) is None:
            stale = any(path.exists() for path in order.outputs)
            failures[name] = (
                attempt.failure + " Its files in the output folder are from an earlier run." * stale
            )
            continue
        measures[name] = outcome.measures
        scores += [{"case": name, **row} for row in outcome.classes]
        resumed += attempt.resumed
        if len(thumbnails) < MOST_THUMBNAILS:
            thumbnails[name] = outcome.thumbnail
    if not measures:
        first = orders[0].name
        raise InputError(f"None of the {len(orders):,} cases could be done. {first}: {failures[first]}")
    pass_on_remarks({name: remarks[name] for name in measures})
    for name, cause in failures.items():
        for quoted in remarks[name].private_names:
            private_name(quoted)
        warn(f"{name} failed: {cause}")

    outliers = {
        name: how for name, how in zip(measures, find_outliers([*measures.values()]), strict=True) if how
    }
    unseen = [order for order in orders if order.name in outliers and order.name not in thumbnails]
    if unseen := unseen[:_MOST_OUTLIERS_SHOWN]:  # asking again costs less than holding every thumbnail
        again = zip(unseen, attempts(unseen), strict=True)
        thumbnails |= {order.name: attempt.value.thumbnail for order, attempt in again if attempt.value}
    result = Cohort(
        job=task.job,
        measures=measures,
        outliers=outliers,
        failures=failures,
        resumed=resumed,
        thumbnails=thumbnails,
        scores=scores,
        settings={
            name: value
            for name, value in task.options.items()
            if isinstance(value, Path) or (value and isinstance(value, str | int | float | list | tuple))
        },
    )
    return result, {name: made.warnings for name, made in remarks.items()}


def _write(path: Path, rows: list[dict[str, Any]]) -> None:
    import pandas as pd

    from voxlearn.tables.files import write_table

    write_table(pd.DataFrame(rows), path)
