"""The result of a job that ran by chunk."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from voxlearn.images.image import Image
from voxlearn.runtime.results import Result, Row


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Chunked(Result):
    """The job's table, and small copies to look at. The images themselves are in the files."""

    kind = "chunked"

    shape: tuple[int, ...]
    chunks: int
    scan: Image
    """The first channel, thinned."""
    output: Image
    """The labels or the denoised first channel, thinned alike."""
    findings: list[Row]
    """A row for each class, or for each denoised channel."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """What the same job's summary holds when it runs in memory."""

    def rows(self) -> list[Row]:
        return self.findings

    def summary(self) -> dict[str, Any]:
        return {**self.details, "chunks": self.chunks}
