"""The report of `cases`."""

from pathlib import PurePath

from voxlearn.images.drafts import CaseDraft
from voxlearn.report.page import Page, Section, Table
from voxlearn.runtime.results import Row


def build(result: CaseDraft) -> Page:
    cases, unpaired = _shown(result.cases), _shown(result.unpaired)
    sections = [Section("Cases", [Table(cases)])]
    if unpaired:
        sections.append(Section("Left out", [Table(unpaired)]))
    return Page(
        title="Draft case list",
        lead=f"{len(cases):,} cases; {len(unpaired):,} files or series left out.",
        sections=sections,
        private_names=[
            cell for row in cases + unpaired for name, cell in row.items() if cell and _is_path(name)
        ],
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
