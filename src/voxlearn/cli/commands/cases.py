"""`voxlearn cases`."""

from pathlib import Path

from voxlearn.cases.discovery import draft_cases
from voxlearn.cli.options import Output, Run
from voxlearn.io.spreadsheets.formats import check_table_output
from voxlearn.io.spreadsheets.table_files import write_table


def cases(folder: Path, /, *, output: Output, run: Run = Run()) -> None:
    """Draft a case list from a folder of scans and masks.

    Example: `voxlearn cases study/ -o cases.csv`

    Parameters
    ----------
    folder
        The folder to search, with its subfolders.
    output
        The case list to write. Its paths are relative to it.
    """
    check_table_output(output)
    with run.start(inputs=[folder], outputs=[output]) as running:
        draft = draft_cases(folder, relative_to=output.parent)
        write_table(draft.table, output)
        running.finish(draft, [draft.cases, draft.unpaired])
