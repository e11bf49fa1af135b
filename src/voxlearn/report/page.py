"""What a report is made of. The template escapes all text, so users' text stays text.

An id goes through `private_name`. An image's `name` and the cells of a column `case` are private already.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from voxlearn.runtime.results import Row


@dataclass(frozen=True)
class Table:
    rows: Sequence[Row]
    caption: str = ""
    most_rows: int = 200


@dataclass(frozen=True)
class Plot:
    """A drawn figure: see `report.plots.plot`."""

    uri: str
    caption: str
    wide: bool = False


@dataclass(frozen=True)
class Plane:
    """The slices across one axis, as data URIs."""

    title: str
    sides: Sequence[str]
    """The letters at the top, right, bottom and left, or nothing where the directions are unknown."""
    aspect: float
    pictures: list[str]
    overlays: list[str]
    first: int


@dataclass(frozen=True)
class Viewer:
    """Slices with a slider: see `report.viewer`."""

    planes: list[Plane]
    legend: dict[str, str]
    caption: str
    opacity: float = 0.55


@dataclass(frozen=True)
class Thumbnail:
    uri: str
    title: str
    flag: str = ""
    """Why a person should look at it."""


@dataclass(frozen=True)
class Gallery:
    tiles: Sequence[Thumbnail]
    caption: str = ""


Block = str | Table | Plot | Viewer | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    """A result's own part of a report. Its warnings, notes and settings are added to it."""

    title: str
    lead: str
    sections: Sequence[Section]
    findings: Sequence[str] | None = None
    """If given, the only warnings above the first section. The other messages follow that section."""
