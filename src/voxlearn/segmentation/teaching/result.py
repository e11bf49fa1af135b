"""The result of `teach`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from voxlearn.runtime.remarks import gather_remarks
from voxlearn.runtime.results import Result, Row
from voxlearn.segmentation.segment import segment
from voxlearn.segmentation.segmentation import Segmentation
from voxlearn.segmentation.teaching.lesson import Marked
from voxlearn.segmentation.voxel_model import VoxelModel

HeldOut = Literal["patients", "scans", "strokes", "blocks"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Teaching(Result):
    """A voxel classifier, and how well it labelled marks that it had not seen."""

    kind = "teaching"

    model: VoxelModel
    classes: list[Row]
    held_out: HeldOut | None
    """What was held out, or None if nothing could be."""
    cases: list[Row]
    """For a case list, each scan's Dice while it was held out."""
    failures: Mapping[str, str]
    """The cause for each case that could not be used."""
    importances: Mapping[str, float]
    """Each feature's share of what a forest's splits gained."""
    first: Marked

    @property
    def mean_dice(self) -> float:
        """Over the classes that were scored, without the background."""
        scores = [row["dice"] for row in self.classes if row["label"] and not np.isnan(row["dice"])]
        return float(np.mean(scores)) if scores else np.nan

    @cached_property
    def segmentation(self) -> Segmentation:
        """The first scan, labelled by the model."""
        with gather_remarks(private=True):  # teaching has made the same ones
            return segment(self.first.scan, self.first.mask, model=self.model)

    def rows(self) -> list[Row]:
        return self.classes

    def tables(self) -> list[list[Row]]:
        return [self.classes, self.cases]

    def summary(self) -> dict[str, Any]:
        return {
            "classes": self.classes,
            "held_out": self.held_out,
            "mean_dice": self.mean_dice,
            "cases": self.cases,
            "failures": self.failures,
        }
