"""Options that mean the same in every command."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from voxlearn.cli.flags import with_flags
from voxlearn.cli.terminal import print_table
from voxlearn.io.reading import Reading
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import to_plain
from voxlearn.runtime.messages import Messages, gather_messages
from voxlearn.runtime.outputs import PathLike, check_outputs
from voxlearn.runtime.results import Result, Row
from voxlearn.runtime.threads import use_threads

Output = Annotated[Path, Parameter(name=["--output", "-o"])]
Mask = Annotated[
    str | None,
    Parameter(help="Use only the voxels inside this image. Without it padding is left out; `none` keeps it."),
]
Seed = Annotated[int, Parameter(help="Fixes every random choice.", validator=Number(gte=0, lt=2**32))]
ReadingOptions = Annotated[Reading, Parameter(name="*", group="Reading images")]
Pairing = Annotated[
    list[str] | None,
    Parameter(name="--map", help="Pair labels with true classes, as in `--map 1:3 3:1`."),
]


def parse_pairing(pairs: list[str] | None) -> dict[int, int] | None:
    """Read the LABEL:CLASS pairs of `--map`."""
    if not pairs:
        return None
    matches = [re.fullmatch(r"(\d+)[:=](\d+)", pair) for pair in " ".join(pairs).replace(",", " ").split()]
    if not all(matches):
        raise InputError(f"--map takes pairs of a label and its true class, as in 1:3 3:1; got {pairs}.")
    return {int(match[1]): int(match[2]) for match in matches if match}


@Parameter(name="*", group="Running")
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
    threads
        Use this many threads instead of every allowed core.
    """

    json: bool = False
    report: Path | None = None
    anonymous: bool = False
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
        with (
            use_threads(self.threads),
            gather_messages(private=True) as messages,
        ):
            messages.private_names += [source.name for source in sources if source.exists()]
            yield Running(self, messages, targets)


@dataclass(frozen=True)
class Running:
    """A command between its checks and its last word."""

    options: Run
    messages: Messages
    outputs: list[Path]

    def finish(self, result: Result, tables: Sequence[list[Row]] | None = None) -> None:
        """Write the report, then print the messages and either JSON or `tables` (by default the result's)."""
        result = result.with_messages(self.messages)
        result = replace(
            result,
            notes=tuple(map(with_flags, result.notes)),
            warnings=tuple(map(with_flags, result.warnings)),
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
            return
        for rows in result.tables() if tables is None else tables:
            print_table(rows)
        if self.outputs:
            print(f"\nWrote {', '.join(map(str, self.outputs))}")
