"""A job on every case of a list, and results.csv: a case list of its outputs, with each case's measures."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import pandas as pd

from voxlearn.batch.job_types import CaseSummary, Job, Options, Output, files_in
from voxlearn.batch.one_scan import run_scan
from voxlearn.cases.case_lists import Case, column_paths, refuse_unused_images
from voxlearn.cases.checkpoints import RECORDS, Checkpoint
from voxlearn.cases.cohort_summary import Cohort, find_outliers
from voxlearn.cases.output_folders import CHANGED, WAY_OUT, FolderWriter, holding
from voxlearn.cases.runner import Client, Runner, run_cases, run_tasks
from voxlearn.io.image_files import ending
from voxlearn.io.spreadsheets.formats import is_table
from voxlearn.io.spreadsheets.table_files import write_table
from voxlearn.runtime.errors import OutputError
from voxlearn.runtime.formatting import counted
from voxlearn.runtime.formatting import listed as in_words
from voxlearn.runtime.messages import note, private_name, warn
from voxlearn.runtime.options import option_groups
from voxlearn.runtime.outputs import PathLike, check_outputs, remove_unfinished
from voxlearn.runtime.results import Row
from voxlearn.tables.columns import find_column
from voxlearn.tables.origin import table_name, table_path

MOST_THUMBNAILS = 1000
_MOST_OUTLIERS_SHOWN = 200
_MOST_NAMED = 20
_MEMORY_TO_CHECK = 1e7
_RESULTS = "results.csv"
_STATUS = ("outlier", "warnings", "failure")
_EARLIER_RESULTS = "results.earlier.csv"  # so that the last run's neither passes for this run's nor is lost


def run_list(
    job: Job,
    given: Options,
    table: pd.DataFrame,
    targets: Mapping[Output, Path],
    *,
    file_format: str | None,
    by_chunk: bool,
    overwrite: bool,
    client: Client | None,
    also_read: Iterable[PathLike | None],
) -> Cohort:
    """Run the cases that are not done yet. The `targets` are folders, or at most one table."""
    listed, options = _read_list(job, given, table)
    folders = targets if job.fills_folder else {}
    cases = [_work_order(job, options, case, folders, file_format) for case in listed]
    if not given.get("columns"):  # whoever chooses two columns means to pass the others by
        refuse_unused_images(table, [*cases, *(Case("", (), mask=case.mask) for case in listed)])
    inputs = [*also_read, table_path(table), *job.files_read(options)]
    inputs += [path for case in listed for path in (*case.paths, *files_in(case.columns))]
    writer = FolderWriter(job.name, overwrite)
    run = partial(_run, job, options, by_chunk, writer, table_name(table))
    main = targets.get(job.outputs[0])
    if main and folders:
        results, earlier = main / _RESULTS, main / _EARLIER_RESULTS
        _check_folders(folders, cases, [results, earlier], inputs)
        writer.check([results, earlier])
        with holding(folders.values()):
            if results.exists():
                writer.move(results, earlier)
            cohort = run(cases, Runner(client, Checkpoint(main / RECORDS)))
            with writer.writing([results]) as drafts:
                write_table(_results_table(job, cohort, listed, cases), drafts[results])
            writer.remove(earlier)
            written = [path.name for case in cases for path in case.outputs.values()]
            for folder in set(folders.values()):
                remove_unfinished(folder, written)
    elif main:
        job.outputs[0].check(main)
        check_outputs([main], inputs)
        cohort = run(cases, Runner(client, Checkpoint.beside(main)))
        write_table(pd.DataFrame(cohort.scores), main)
    else:
        cohort = run(cases, Runner(client))
    if by_class := next((name for name in cohort.shown if name.rpartition("_")[2].isdigit()), None):
        note(f"Columns such as {by_class} measure one class, whose label ends the name.")
    if "misfit" in cohort.columns:
        note("The misfit is the share of the scan's variance that the labels leave unexplained.")
    return cohort


def _read_list(job: Job, given: Options, table: pd.DataFrame) -> tuple[list[Case], Options]:
    """The cases, each with the inputs that a column gives it, and the options that all share."""
    shared = dict(given)
    of_list = {name: shared.pop(name) for name in job.list_options if name in shared}
    options = job.full_options(shared)
    cases = job.list_cases(table, options, **of_list)
    for name in job.per_case:
        column = str(options.get(name))
        if options.get(name) is not None and (find_column(table, column) or not Path(column).is_file()):
            paths, options[name] = column_paths(table, column, f"`{name}=`"), None
            cases = [
                replace(case, inputs={**case.inputs, name: path})
                for case, path in zip(cases, paths, strict=True)
            ]
    if len(cases[0].channels) > 1 and not (job.channels or job.on_labels):
        note(f"Only the column {cases[0].channels[0]!r} was used, not the further channels.")
    return _with_other_files(cases, table), job.with_full_paths(options)


def _with_other_files(cases: list[Case], table: pd.DataFrame) -> list[Case]:
    """Turn the images that the list's other columns name into full paths, which hold in any folder."""
    for column in cases[0].columns:
        if any(isinstance(cell, str) and ending(cell.strip()) for cell in table[column]):
            cases = [
                replace(case, columns={**case.columns, column: path})
                if path and path not in case.images and os.path.exists(path)  # noqa: PTH110 (never raises)
                else case
                for case, path in zip(cases, column_paths(table, column, ""), strict=True)
            ]
    return cases


def _work_order(
    job: Job, options: Options, case: Case, folders: Mapping[Output, Path], file_format: str | None
) -> Case:
    """The case with its outputs, and only what the job reads, so that no other change repeats it."""
    if job.on_labels and case.labels:
        case = replace(case, images=(case.labels,), series=None)
    inputs = dict(case.inputs)
    if "mask" in job.inputs and options["mask"] is None:
        inputs["mask"] = case.mask
    outputs = {}
    for output, folder in folders.items():
        stem = case.name if output == job.outputs[0] else f"{case.name}_{output.name}"
        outputs[output.name] = folder / (stem + output.ending(case, file_format))
    images = case.images if job.channels else case.images[:1]
    return replace(case.bare(), images=images, mask=None, labels=None, inputs=inputs, outputs=outputs)


def _check_folders(
    folders: Mapping[Output, Path],
    cases: Sequence[Case],
    tables: list[Path],
    inputs: Sequence[PathLike | None],
) -> None:
    """Refuse outputs that cannot be written or would replace an input."""
    for output, folder in folders.items():
        if folder.is_file() or ending(folder) or (is_table(folder) and not folder.is_dir()):
            raise OutputError(
                f"With a case list, outputs are folders that get a file for each case, and {folder.name} "
                "names a file. For another format, add `file_format=`."
            )
        for case in cases:
            output.check(case.outputs[output.name])
    check_outputs([*tables, *(path for case in cases for path in case.outputs.values())], inputs)


def _kept_files(writer: FolderWriter, case: Case) -> dict[Path, str]:
    """The case's outputs that must not be replaced, each with the reason."""
    return {path: obstacle for path in case.outputs.values() if (obstacle := writer.obstacle(path))}


def _sort_out(
    writer: FolderWriter, cases: Sequence[Case], runner: Runner
) -> tuple[dict[str, str], dict[str, str]]:
    """The cases whose outputs somebody corrected, and those with another's file in the way, each with why."""
    present = [case for case in cases if any(map(os.path.lexists, case.outputs.values()))]
    found = run_tasks(
        partial(_kept_files, writer), present, "Checking outputs", runner, memory=_MEMORY_TO_CHECK
    )
    corrected, blocked = {}, {}
    for case, kept in zip(present, found, strict=True):
        facts = " ".join(f"{path.name} {obstacle}, and was kept." for path, obstacle in kept.items())
        if set(kept.values()) == {CHANGED}:
            corrected[case.name] = facts
        elif kept:
            blocked[case.name] = f"{facts} {WAY_OUT}"
    if corrected:
        names = [path.name for case in present if case.name in corrected for path in case.outputs.values()]
        shown = in_words(names, _MOST_NAMED, private_name)
        warn(
            f"The outputs of {counted(len(corrected), 'case')} were changed since they were written. They "
            f"were kept and not measured: {shown}. "
            "To write them anew, delete them or add `overwrite=True`."
        )
    return corrected, blocked


def _run(
    job: Job,
    options: Options,
    by_chunk: bool,
    writer: FolderWriter,
    source: str,
    cases: Sequence[Case],
    runner: Runner,
) -> Cohort:
    """Do the cases, keeping little of each, since there may be very many."""
    arrivals = count()

    def shrink(summary: CaseSummary) -> CaseSummary:
        measures = {sys.intern(name): value for name, value in summary.measures.items()}
        thumbnail = summary.thumbnail if next(arrivals) < MOST_THUMBNAILS else ""
        return CaseSummary(measures, thumbnail, summary.scores)

    work = partial(_summarise, job, options, job.files_read(options), by_chunk, writer)
    run = partial(run_cases, work, description=job.name.capitalize(), client=runner, restore=_restored)
    corrected, blocked = _sort_out(writer, cases, runner)
    results = run(
        [case for case in cases if case.name not in corrected and case.name not in blocked], shrink=shrink
    )
    for case in cases:
        if case.name in results.failures and any(path.exists() for path in case.outputs.values()):
            results.failures[case.name] += " Its files in the output folder are from an earlier run."
    results.failures |= blocked
    results.announce(
        if_none=None if corrected else f"No case of {source} could be done.", if_failed="failed:"
    )
    summaries = results.values
    measures = {name: summary.measures for name, summary in summaries.items()}
    outliers = find_outliers(measures)
    unseen = [case for case in cases if case.name in outliers and not summaries[case.name].thumbnail]
    summaries |= run(unseen[:_MOST_OUTLIERS_SHOWN]).values  # from their records
    return Cohort(
        job=job.name,
        title=job.title,
        caption=job.caption,
        measures=measures,
        outliers=outliers,
        failures=results.failures,
        case_warnings={name: made.warnings for name, made in results.messages.items() if made.warnings},
        resumed=results.resumed,
        kept=corrected,
        thumbnails={name: summary.thumbnail for name, summary in summaries.items() if summary.thumbnail},
        scores=[{"case": name, **row} for name, summary in summaries.items() for row in summary.scores],
        settings=_plain_settings(job, options),
    )


def _summarise(
    job: Job, options: Options, read: list[Path], by_chunk: bool, writer: FolderWriter, case: Case
) -> CaseSummary:
    """The files that are `read` are here to be part of the key, so that a change in one repeats the case."""
    with writer.writing(case.outputs.values()) as drafts:
        outputs = {name: drafts[path] for name, path in case.outputs.items()}
        return job.summarise(run_scan(job, options, by_chunk, replace(case, outputs=outputs)))


def _restored(record: Row) -> CaseSummary:
    return CaseSummary(**record)


def _plain_settings(job: Job, options: Options) -> Row:
    """The options that are set and can be shown, with those of the job's own groups."""
    flat = {name: value for name, value in options.items() if name != "mask"}
    for group in option_groups(job.function):
        if group != "reading":
            flat |= vars(options[group])
    plain = Path | str | int | float | list | tuple
    return {name: value for name, value in flat.items() if isinstance(value, plain) and value}


def _results_table(job: Job, cohort: Cohort, listed: Sequence[Case], done: Sequence[Case]) -> pd.DataFrame:
    """A row for every case: what the next command should read, the list's other cells, and the measures."""
    blank = dict.fromkeys(cohort.columns)
    # Ids that are repeated, or unfit for a file's name, did not become the cases' names.
    renamed = any(str(case.columns.get("case", case.name)) != case.name for case in listed)
    carried = _carried_columns(list(listed[0].columns), cohort.columns)
    rows = []
    for case, order in zip(listed, done, strict=True):
        output = None if case.name in cohort.failures else order.outputs[job.outputs[0].name].name
        row = _files_for_next_job(job, case, output)
        for name, new_name in carried.items():
            row.setdefault(new_name, case.columns[name])
        if renamed:
            row.setdefault("case_id", case.columns["case"])
        row |= blank | cohort.measures.get(case.name, {}) | _status(cohort, case)
        rows.append({name: str(cell) if isinstance(cell, Path) else cell for name, cell in row.items()})
    return pd.DataFrame(rows)


def _files_for_next_job(job: Job, case: Case, output: str | None) -> Row:
    row: Row = {"case": case.name, **dict(zip(case.channels, case.images, strict=False))}
    if job.outputs[0].labels:
        # The mask gets another name, since `features` would measure it, not the labels.
        row |= {"labels": output, "within": case.mask, "series": case.series}
        is_chained = set(_STATUS) <= case.columns.keys()
        if not job.on_labels:  # what an earlier job found is no truth
            row["input_labels" if is_chained else "truth"] = case.labels
        row["truth"] = case.inputs.get("truth", case.columns.get("truth", row.get("truth")))
    else:
        row |= {case.channels[0]: output, "mask": case.mask, "labels": case.labels}
    row |= {"spacing": case.spacing and " ".join(map(str, case.spacing)), "roi": case.roi}
    return {name: cell for name, cell in row.items() if cell is not None}


def _carried_columns(given: list[str], measures: list[str]) -> dict[str, str]:
    """What each of the list's other columns is called in the results. The measures keep their names."""
    names = {name: name for name in given if name not in (*_STATUS, "labels")}
    taken = [name for name in names if name in measures]
    for name in taken:
        while names[name] in (*measures, *given):
            names[name] = f"input_{names[name]}"
    if taken:
        changes = in_words([f"{name} as {names[name]}" for name in taken], 3, str)
        note(f"New measures took the names of some columns. {_RESULTS} keeps the list's {changes}.")
    return names


def _status(cohort: Cohort, case: Case) -> Row:
    """An earlier job's measures are carried along, and so is what cast doubt on them."""
    outlier, warned, failed = (str(case.columns.get(name) or "") for name in _STATUS)
    own = [cohort.kept[case.name]] if case.name in cohort.kept else cohort.case_warnings.get(case.name, [])
    warnings = [warned, failed and f"An earlier job failed: {failed}"]
    warnings += [warning for warning in own if warning not in warned]
    return {
        "outlier": "; ".join(dict.fromkeys(filter(None, [outlier, cohort.flag(case.name)]))),
        "warnings": " ".join(filter(None, warnings)),
        "failure": cohort.failures.get(case.name, ""),
    }
