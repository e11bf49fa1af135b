"""The report of `cases`."""

from pathlib import PurePath

from voxlearn.cases.discovery import CaseDraft
from voxlearn.report.page import Page, Section, Table
from voxlearn.runtime.results import Row


def build(result: CaseDraft) -> Page:
    cases, unpaired = _shown(result.cases), _shown(result.unpaired)
    numbered = [{"row": number, **row} for number, row in enumerate(cases, 1)]
    sections = [Section("Cases", [Table(numbered, "Folders are not shown here. The saved list has them.")])]
    if unpaired:
        sections.append(Section("Left out", [Table(unpaired)]))
    paths = [cell for row in cases + unpaired for name, cell in row.items() if cell and _is_path(name)]
    return Page(
        title="Draft case list",
        lead=f"Cases: {len(cases):,}. Files or series left out: {len(unpaired):,}.",
        sections=sections,
        private_names=paths,
    )


def _shown(rows: list[Row]) -> list[Row]:
    """Without folders and DICOM's patient ids."""
    return [
        {
            name: PurePath(cell).name if cell and _is_path(name) else cell
            for name, cell in row.items()
            if name != "patient"
        }
        for row in rows
    ]


def _is_path(column: str) -> bool:
    return column.startswith("image") or column in ("mask", "labels", "file")
