"""The result of `teach`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from voxlearn.runtime.messages import gather_messages
from voxlearn.runtime.results import Result, Row
from voxlearn.segmentation.segment import segment
from voxlearn.segmentation.segmentation import Segmentation
from voxlearn.segmentation.teaching.marked_scan import MarkedScan
from voxlearn.segmentation.teaching.scores import HeldOut
from voxlearn.segmentation.voxel_model import VoxelModel


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Teaching(Result):
    """A voxel classifier, and how well it labelled marks that it had not seen.

    Attributes
    ----------
    model
        Apply it with `segment(scan, model=...)`, and write it with `model.save(path)`.
    table, mean_dice
        Each class's held-out Dice, sensitivity and precision; the mean Dice without the background.
    held_out
        What was held out: "patients", "scans", "strokes" or "blocks". None if nothing could be.
    cases, failures
        For a case list: each scan's Dice while it was held out; the cause for each case that was left out.
    importances
        Each feature's share of what a forest's splits gained.
    segmentation
        The first scan, labelled by the model.
    """

    kind = "teaching"

    model: VoxelModel
    classes: list[Row]
    held_out: HeldOut | None
    cases: list[Row]
    failures: Mapping[str, str]
    importances: Mapping[str, float]
    first: MarkedScan

    @property
    def mean_dice(self) -> float:
        scores = [row["dice"] for row in self.classes if row["label"] and not np.isnan(row["dice"])]
        return float(np.mean(scores)) if scores else np.nan

    @cached_property
    def segmentation(self) -> Segmentation:
        with gather_messages(private=True):  # teaching has made the same ones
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
