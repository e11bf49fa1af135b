"""The result of a job on a case list."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxlearn.cases.outlying_cases import is_judged
from voxlearn.runtime.results import Result, Row


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Cohort(Result):
    """A row of measures for each finished case. The images are in the output folder.

    Attributes
    ----------
    table
        The measures, with a row for each finished case.
    failures
        The cause, for each case that failed.
    outliers
        For each case that lies far from the others: the measures in which it does, and how.
    resumed
        How many of the finished cases an earlier run had done.
    scores
        For `compare`, a row for each case and class.
    """

    kind = "cohort"

    job: str
    title: str
    caption: str
    """What the thumbnails show."""
    measures: Mapping[str, Row]
    outliers: Mapping[str, Mapping[str, str]]
    failures: Mapping[str, str]
    case_warnings: Mapping[str, list[str]]
    resumed: int
    thumbnails: Mapping[str, str]
    """Data URIs: of the first cases and the first outliers, if there are very many."""
    scores: list[Row]

    @property
    def columns(self) -> list[str]:
        """The measures that any case has."""
        return list(dict.fromkeys(name for row in self.measures.values() for name in row))

    @property
    def judged(self) -> list[str]:
        """The measures in which outliers were sought."""
        return list(filter(is_judged, self.columns))

    def rows(self) -> list[Row]:
        blank = dict.fromkeys(self.columns)
        return [
            {"case": case, **blank, **row, "outlier": self.flag(case)} for case, row in self.measures.items()
        ]

    def flag(self, case: str) -> str:
        """How the case is an outlier, or nothing."""
        return "; ".join(self.outliers.get(case, {}).values())

    def counts(self) -> Row:
        finished = len(self.measures)
        return {
            "cases": finished + len(self.failures),
            "computed": finished - self.resumed,
            "resumed": self.resumed,
            "failed": len(self.failures),
            "outliers": len(self.outliers),
        }

    def classes(self) -> list[Row]:
        """For `compare`: each class over the cases that have it in either image."""
        by_label = defaultdict(list)
        for row in self.scores:
            by_label[row["label"]].append(row)
        return [_over_cases(label, rows) for label, rows in sorted(by_label.items())]

    def tables(self) -> list[list[Row]]:
        rows = [row | {"outlier": ", ".join(self.outliers.get(row["case"], ()))} for row in self.rows()]
        return [rows, self.classes(), [self.counts()]]

    def summary(self) -> dict[str, Any]:
        summary = {"counts": self.counts(), "cases": self.rows(), "failures": self.failures}
        if self.scores:
            mean_dice = np.mean([row["mean_dice"] for row in self.measures.values()])
            summary |= {"classes": self.classes(), "mean_dice": mean_dice, "scores": self.scores}
        return summary


def _over_cases(label: int, rows: list[Row]) -> Row:
    dice = np.array([row["dice"] for row in rows])
    distances = [row["hd95_mm"] for row in rows if np.isfinite(row["hd95_mm"])]
    return {
        "label": label,
        "cases": len(rows),
        "dice": float(dice.mean()),
        "dice_sd": float(dice.std(ddof=1)) if len(rows) > 1 else np.nan,
        "lowest_dice": float(dice.min()),
        "median_hd95_mm": float(np.median(distances)) if distances else np.nan,
        "missing_in_one": len(rows) - len(distances),
    }
