"""The result of a job that ran by chunk."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from voxlearn.images.image import Image
from voxlearn.runtime.results import Result, Row


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Chunked(Result):
    """The job's table, and subsampled copies for the report. The full images are in the output files.

    Attributes
    ----------
    table
        A row for each class, or for each denoised channel.
    chunks, resumed
        How many chunks there were, and how many of them an interrupted run had written.
    """

    kind = "chunked"

    shape: tuple[int, ...]
    chunks: int
    resumed: int
    scan: Image
    """The first channel, thinned."""
    output: Image
    """The labels or the denoised first channel, thinned alike."""
    findings: list[Row]
    details: Mapping[str, Any]
    """What the same job's summary holds when it runs in memory."""

    def rows(self) -> list[Row]:
        return self.findings

    def summary(self) -> dict[str, Any]:
        return {**self.details, "chunks": self.chunks, "resumed": self.resumed}
