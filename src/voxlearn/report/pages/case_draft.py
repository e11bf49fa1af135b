"""The report of `cases`."""

from pathlib import PurePath

from voxlearn.cases.discovery import PLAIN_REASONS, CaseDraft
from voxlearn.report.page import Page, Section, Table
from voxlearn.runtime.messages import private_detail, private_name
from voxlearn.runtime.results import Row


def build(result: CaseDraft) -> Page:
    cases, unpaired = _shown(result.cases), _shown(result.unpaired)
    numbered = [{"row": number, **row} for number, row in enumerate(cases, 1)]
    sections = [Section("Cases", [Table(numbered, "Folders are not shown here. The saved list has them.")])]
    if unpaired:
        sections.append(Section("Left out", [Table(unpaired)]))
    return Page(
        title="Draft case list",
        lead=f"Cases: {len(cases):,}. Files or series left out: {len(unpaired):,}.",
        sections=sections,
    )


def _shown(rows: list[Row]) -> list[Row]:
    """Without folders and patient fields."""
    return [{name: _cell(name, cell) for name, cell in row.items() if _is_shown(name)} for row in rows]


def _is_shown(column: str) -> bool:
    return column.startswith("image") or column in ("mask", "labels", "series", "roi", "file", "reason")


def _cell(column: str, cell: str | None) -> object:
    if not cell or column == "roi":
        return cell
    if column == "reason":
        return cell if cell in PLAIN_REASONS else private_detail(cell)
    return private_name(cell) if column == "series" else PurePath(cell)
