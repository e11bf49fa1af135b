"""The commands of the jobs in `batch.image_jobs`, each made from its job's declaration."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from inspect import Parameter
from pathlib import Path
from typing import Any

import voxlearn as vl
from voxlearn.cli.commands import Command, Option, options_of, with_library_options
from voxlearn.cli.running import Run, Workers, names_case_list
from voxlearn.io.spreadsheets.formats import check_table_output, is_table
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.options import grouped
from voxlearn.runtime.results import Result


@dataclass(frozen=True)
class Batch(Workers):
    """Case lists and huge images.

    Parameters
    ----------
    file_format
        The ending of a case list's outputs, such as nrrd. By default nii.gz; pictures and stacks stay such.
    by_chunk
        Never hold a whole image in memory, even one that fits.
    """

    file_format: str | None = None
    by_chunk: bool = False


def job_command(name: str, summary: str, example: str, first: Sequence[str], job: str = "") -> Command:
    """The command of the job of this name, or of `job`. `--help` explains the options that are `first`."""
    description = f"{summary}\n\nExample: `voxlearn {name} {example}`"
    return Command(name, description, partial(_run, job or name), partial(_options, job or name), first)


def _run(
    name: str,
    images: Path | list[Path],
    /,
    *further: str,
    tables: TableReading = TableReading(),
    batch: Batch = Batch(),
    run: Run = Run(),
    **options: Any,
) -> int:
    """Run a job on one scan or on a case list, and return the exit status."""
    from voxlearn.batch.image_jobs import find_job
    from voxlearn.batch.run_jobs import run_job

    job, scan = find_job(name), images if isinstance(images, list) else [images]
    options |= dict(zip(job.arguments, further, strict=False))
    listed = names_case_list(scan, tables)
    if not listed and len(further) < len(job.arguments):
        raise InputError(f"Give {job.arguments[len(further)].upper()} after the first image, or a case list.")
    if "pairing" in options:
        options["pairing"] = _parse_pairing(options["pairing"])

    outputs = {job.outputs[0].name: options.pop("output", None)}
    outputs |= {output.name: options.pop(output.name, None) for output in job.outputs[1:]}
    files = [options.get(name) for name in job.inputs if not (listed and name in job.per_case)]
    # A case list's outputs are folders, which may well be one and the same.
    with run.start(inputs=[*scan, *files, tables.join], outputs=dict.fromkeys(outputs.values())) as running:
        source = tables.table(scan[0]) if listed else scan
        with batch.connect() as client:
            result = run_job(
                job,
                source,
                outputs,
                options,
                file_format=batch.file_format,
                by_chunk=batch.by_chunk,
                overwrite=run.overwrite,
                client=client,
                also_read=[tables.join],
            )
        return running.finish(result)


def _options(name: str) -> list[Option]:
    from voxlearn.batch.image_jobs import find_job

    job = find_job(name)
    if job.channels:
        own = [
            _argument("images", list[Path], "A scan, several images that are its channels, or a case list.")
        ]
    else:
        own = [_argument("image", Path, "An image, or a case list.")]
    own += [_argument(keyword, str, "", default=None) for keyword in job.arguments]

    main, *others = job.outputs
    if job.fills_folder:
        own.append(_flag("output", Path, f"{main.help} For a case list, each output is a folder."))
    else:
        own.append(_flag("output", Path, main.help, default=None))
    own += [_flag(output.name, Path, output.help, default=None) for output in others]
    for function in (job.list_cases, _run):
        own += [option for option in options_of(function) if option.parameter.kind == Parameter.KEYWORD_ONLY]
    return with_library_options(own, job.function)


def _argument(name: str, kind: Any, help: str, default: Any = Parameter.empty) -> Option:
    return Option(Parameter(name, Parameter.POSITIONAL_ONLY, default=default, annotation=kind), help)


def _flag(name: str, kind: Any, help: str, default: Any = Parameter.empty) -> Option:
    return Option(Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind), help)


def _parse_pairing(pairs: list[str]) -> dict[int, int]:
    matches = [re.fullmatch(r"(\d+)[:=](\d+)", pair) for pair in " ".join(pairs).replace(",", " ").split()]
    if not all(matches):
        raise InputError(f"--map takes pairs of a label and its true class, as in 1:3 3:1; got {pairs}.")
    return {int(match[1]): int(match[2]) for match in matches if match}


def _is_plain_table(source: Path, output: Path, tables: TableReading) -> bool:
    """Whether a job is to work on a table's own rows. A case list would have a folder as its output."""
    from voxlearn.cases.case_lists import is_case_list

    return is_table(source) and (is_table(output) or not is_case_list(tables.table(source)))


def _run_on_table(
    job: Callable[[Any], Result], inputs: list[Any], output: Path, tables: TableReading, run: Run
) -> int:
    """Run a job on the table that is the first of `inputs`, and write the table of its result."""
    check_table_output(output)
    with run.start(inputs=[*inputs, tables.join], outputs=[output]) as running:
        result = job(tables.table(inputs[0]))
        vl.write_table(result.table, output)
        return running.finish(result)


def _run_anomalies(
    images: list[Path],
    /,
    *,
    output: Path,
    bright: bool = False,
    dark: bool = False,
    tables: TableReading = TableReading(),
    batch: Batch = Batch(),
    run: Run = Run(),
    **options: Any,
) -> int:
    """As `_run`, but a table that is no case list has its rows scored."""
    if bright != dark:
        options["direction"] = "bright" if bright else "dark"
    if not _is_plain_table(images[0], output, tables):
        return _run("anomalies", images, output=output, tables=tables, batch=batch, run=run, **options)
    if len(images) > 1 or options.keys() & {"scores", "table"} or batch != Batch():
        raise InputError(
            "Give one table, without --scores, --table or the options for case lists: the output holds its "
            "scores."
        )
    return _run_on_table(partial(vl.anomalies, **options), images, output, tables, run)


def _anomalies_options() -> list[Option]:
    directions = [
        _flag(name, bool, f"Look only for what is {name} in the first image.", default=False)
        for name in ("bright", "dark")
    ]
    return [*_options("anomalies"), *directions]


anomalies = Command(
    "anomalies",
    "Find the voxels that healthy tissue does not explain, or the unusual rows of a table.\n\n"
    "For a table, the output holds each row's score. "
    "Example: `voxlearn anomalies flair.nii.gz --bright -o lesions.nii.gz --report lesions.html`",
    _run_anomalies,
    _anomalies_options,
    first=["mask", "bright", "dark", "threshold", "table"],
)


def _run_warp(
    image: Path, /, *, output: Path, tables: TableReading = TableReading(), run: Run = Run(), **options: Any
) -> int:
    """As `_run`, but a table that is no case list holds points."""
    if not _is_plain_table(image, output, tables):
        shared = {"output": output, "tables": tables, "run": run}
        return _run("warp", image, **grouped(_run, shared | options))
    inputs = [image, *map(options.get, ("transform", "like", "then"))]
    return _run_on_table(partial(vl.warp, **options), inputs, output, tables, run)


warp = replace(
    job_command(
        "warp",
        "Apply a transform, or its inverse, to an image, to labels or to a table of points.",
        "labels.nii.gz --transform t1_to_flair.tfm --like flair.nii.gz -o moved.nii.gz",
        first=["like", "inverse", "then", "interpolation"],
    ),
    function=_run_warp,
)
