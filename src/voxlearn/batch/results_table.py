"""results.csv: each case's measures, in a case list of the outputs that the next command can take."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from voxlearn.batch.destination import Destination
from voxlearn.batch.result import Cohort
from voxlearn.cases.case_lists import Case, column_paths
from voxlearn.io.image_files import ending
from voxlearn.runtime.results import Row


def with_other_files(cases: list[Case], table: pd.DataFrame) -> list[Case]:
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


def results_table(
    result: Cohort, cases: Sequence[Case], destination: Destination, scored: bool
) -> pd.DataFrame:
    """A row for every case. Where they were `scored`, the cases' labels are those of `--truth`."""
    blank = dict.fromkeys(result.columns)
    # Ids that are repeated, or unfit for a file's name, did not become the cases' names.
    renamed = any(str(case.columns.get("case", case.name)) != case.name for case in cases)
    rows = []
    for case in cases:
        output = None if case.name in result.failures else next(iter(destination.files(case).values())).name
        row, others = _files(result.job, case, output, scored), dict(case.columns)
        if renamed:
            others.setdefault("case_id", others["case"])
        for name, cell in others.items():
            if name not in row and name != "labels":
                row[f"input_{name}" if name in blank else name] = cell
        row |= blank | result.measures.get(case.name, {})
        row["outlier"] = result.flag(case.name)
        row["warnings"] = " ".join(result.case_warnings.get(case.name, ()))
        row["failure"] = result.failures.get(case.name, "")
        rows.append({name: str(cell) if isinstance(cell, Path) else cell for name, cell in row.items()})
    return pd.DataFrame(rows)


def _files(job: str, case: Case, output: str | None, scored: bool) -> Row:
    """The cells that say what the next command should read."""
    row: Row = {"case": case.name, **dict(zip(case.channels, case.images, strict=False))}
    if job == "denoise":
        row |= {case.channels[0]: output, "mask": case.mask, "labels": case.labels}
    else:  # the mask gets another name, since `features` would measure it rather than the labels
        truth = case.labels if scored else case.columns.get("truth", case.labels)
        row |= {"labels": output, "within": case.mask, "truth": truth, "series": case.series}
    row |= {"spacing": case.spacing and " ".join(map(str, case.spacing)), "roi": case.roi}
    return {name: cell for name, cell in row.items() if cell is not None}
