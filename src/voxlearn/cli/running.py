"""What every command shares: where it runs, the checks before, and the report and output after."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from voxlearn.cases.checkpoints import Checkpoint
from voxlearn.cases.runner import Runner
from voxlearn.cli.flags import with_flags
from voxlearn.cli.terminal import print_table
from voxlearn.io.spreadsheets.formats import is_table
from voxlearn.io.spreadsheets.table_reading import TableReading
from voxlearn.runtime.errors import InputError, OutputError
from voxlearn.runtime.formatting import to_plain
from voxlearn.runtime.messages import Messages, file_name, gather_messages
from voxlearn.runtime.outputs import PathLike, check_outputs
from voxlearn.runtime.results import Result, Row
from voxlearn.runtime.threads import use_threads


@dataclass(frozen=True)
class Workers:
    """Where the work is done. By default in this process.

    Parameters
    ----------
    workers
        Share the work among this many new processes on this machine.
    scheduler
        Share it among the workers of the Dask scheduler at this address, or in this .json file.
    """

    workers: int | None = None
    scheduler: str | None = None

    @contextmanager
    def connect(self, output: Path | None = None) -> Iterator[Runner]:
        """The runner to pass as a job's `client`. It keeps finished cases beside any `output` file."""
        checkpoint = Checkpoint.beside(output) if output else None
        if self.workers is None and self.scheduler is None:
            yield Runner(None, checkpoint)
            return
        if self.workers is not None and self.scheduler is not None:
            raise InputError("--workers starts a cluster and --scheduler joins one. Give only one of them.")
        from voxlearn.cases.dask_cluster import joined_cluster, local_cluster

        cluster = joined_cluster(str(self.scheduler)) if self.workers is None else local_cluster(self.workers)
        with cluster as client:
            if not client.nthreads():
                print("The scheduler has no workers yet. Waiting for them; Ctrl-C stops.", file=sys.stderr)
            yield Runner(client, checkpoint)


def names_case_list(paths: Sequence[Path], tables: TableReading) -> bool:
    """Whether a command was given a case list, and not the images of one scan."""
    listed = any(map(is_table, paths))
    if listed and len(paths) > 1:
        raise InputError("Give one case list, or the images of one scan.")
    if not listed and tables != TableReading():
        raise InputError("The options for reading tables are for a case list.")
    return listed


def check_model_output(output: Path) -> None:
    if output.suffix.lower() != ".vxl" or output.is_dir():
        raise OutputError(f"Cannot write a model as {output}. Its name should end in .vxl.")


@dataclass(frozen=True)
class Run:
    """How a command runs and reports.

    Parameters
    ----------
    json
        Print one JSON object, and nothing else, on stdout.
    report
        Write a self-contained HTML report to this file.
    anonymous
        Leave file names and ids out of the report.
    overwrite
        In an output folder, also replace files that this command did not write, or that were changed since.
    threads
        Use this many threads instead of every allowed core.
    """

    json: bool = False
    report: Path | None = None
    anonymous: bool = False
    overwrite: bool = False
    threads: int | None = None

    @contextmanager
    def start(
        self, *, inputs: Iterable[PathLike | None], outputs: Iterable[PathLike | None] = ()
    ) -> Iterator["Running"]:
        """Check the outputs, then run the enclosed work with these options."""
        targets = [Path(output) for output in (*outputs, self.report) if output is not None]
        sources = [Path(source) for source in inputs if source is not None]
        check_outputs(targets, sources)
        if self.report and self.report.suffix.lower() not in (".html", ".htm"):  # it could be a listed scan
            raise InputError(f"A report is a web page, so {self.report.name} should end in .html.")
        with use_threads(self.threads), gather_messages(private=True) as messages:
            for source in filter(os.path.exists, sources):
                file_name(source)
            yield Running(self, messages, targets)


@dataclass(frozen=True)
class Running:
    """A command between its checks and its last word."""

    options: Run
    messages: Messages
    outputs: list[Path]

    def finish(self, result: Result, tables: Sequence[list[Row]] | None = None) -> int:
        """Write the report, print the messages and the result, and return 1 if some cases failed."""
        result = result.with_messages(self.messages)
        result = replace(
            result,
            notes=tuple(map(with_flags, result.notes)),
            warnings=tuple(map(with_flags, result.warnings)),
            marked={with_flags(plain): with_flags(marked) for plain, marked in result.marked.items()},
        )
        if self.options.report:
            from voxlearn.report.write import write_report

            write_report(result, self.options.report, anonymous=self.options.anonymous)
        for prefix, messages in (("Note", result.notes), ("Warning", result.warnings)):
            for message in messages:
                print(f"{prefix}: {message}", file=sys.stderr)
        if self.options.json:
            common = {"settings": result.settings, "notes": result.notes, "warnings": result.warnings}
            print(json.dumps(to_plain({**result.summary(), **common, "outputs": self.outputs})))
        else:
            for rows in result.tables() if tables is None else tables:
                print_table(rows)
            if self.outputs:
                print(f"\nWrote {', '.join(map(str, self.outputs))}")
        return 1 if getattr(result, "failures", None) else 0
