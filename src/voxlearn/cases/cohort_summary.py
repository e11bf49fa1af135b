"""The result of a job on a case list, and the cases that lie far from the rest of their cohort."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voxlearn.images.region_table import detection_scores
from voxlearn.runtime.formatting import to_text
from voxlearn.runtime.results import Result, Row

FEWEST_CASES = 5
_FAR = 4.0  # robust standard deviations
_MAD_TO_SD = 1.4826
_LEAST_SPREAD = 0.03  # of the median, so that among near copies a trifle is not flagged
_LEAST_DISTANCE_SPREAD = 0.25  # short distances come in steps: 1 voxel, 1.4 and 2
_TISSUES = ("csf_ml", "grey_matter_ml", "white_matter_ml")
_SIZES = ("volume_ml", "area_mm2", *_TISSUES)
# The measures that are judged, and whether high values (1), low ones (-1) or both (0) need a look.
_BAD_SIDE = {
    **dict.fromkeys(_SIZES, 0),
    "sigma": 0,
    "misfit": 1,
    "worst_hd95_mm": 1,
    "mean_dice": -1,
    "dice": -1,
    "f1": -1,
}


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
    kept
        The cases whose outputs were changed by hand since an earlier run. They were left as they are.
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
    kept: Mapping[str, str]
    thumbnails: Mapping[str, str]
    """Data URIs: of the first cases and the first outliers, if there are very many."""
    scores: list[Row]

    @property
    def columns(self) -> list[str]:
        """The measures that any case has."""
        return list(dict.fromkeys(name for row in self.measures.values() for name in row))

    @property
    def shown(self) -> list[str]:
        """The measures that are printed. A head's numbered classes only repeat its three named tissues."""
        columns = self.columns
        if _TISSUES[0] in columns and "volume_ml_4" not in columns:
            return [name for name in columns if name not in ("volume_ml_1", "volume_ml_2", "volume_ml_3")]
        return columns

    @property
    def judged(self) -> list[str]:
        """The measures in which outliers were sought."""
        return _judged(self.measures.values())

    def rows(self) -> list[Row]:
        blank = dict.fromkeys(self.columns)
        return [
            {"case": case, **blank, **row, "outlier": self.flag(case)} for case, row in self.measures.items()
        ]

    def shown_rows(self) -> list[Row]:
        names = ("case", *self.shown, "outlier")
        return [{name: row[name] for name in names} for row in self.rows()]

    def flag(self, case: str) -> str:
        """How the case is an outlier, or nothing."""
        return "; ".join(self.outliers.get(case, {}).values())

    def counts(self) -> Row:
        finished = len(self.measures)
        return {
            "cases": finished + len(self.failures) + len(self.kept),
            "computed": finished - self.resumed,
            "resumed": self.resumed,
            "failed": len(self.failures),
            **({"kept": len(self.kept)} if self.kept else {}),
            "outliers": len(self.outliers),
        }

    def classes(self) -> list[Row]:
        """For `compare`: each class over the cases that have it in either image."""
        by_label = defaultdict(list)
        for row in self.scores:
            by_label[row["label"]].append(row)
        return [_over_cases(label, rows) for label, rows in sorted(by_label.items())]

    def objects(self) -> list[Row]:
        """For `compare` with objects: one row for those of all cases together."""
        if "f1" not in self.columns:
            return []
        rows = self.measures.values()
        counts = (sum(row[name] for row in rows) for name in ("true", "marked", "found", "false"))
        return [detection_scores(*counts) | {"mean_f1": float(np.mean([row["f1"] for row in rows]))}]

    def tables(self) -> list[list[Row]]:
        rows = [row | {"outlier": ", ".join(self.outliers.get(row["case"], ()))} for row in self.shown_rows()]
        return [rows, self.classes(), self.objects(), [self.counts()]]

    def summary(self) -> dict[str, Any]:
        summary = {"counts": self.counts(), "cases": self.rows(), "failures": self.failures}
        if self.scores:
            mean_dice = np.mean([row["mean_dice"] for row in self.measures.values()])
            summary |= {"classes": self.classes(), "mean_dice": mean_dice, "scores": self.scores}
        if objects := self.objects():
            summary["objects"] = objects[0]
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


def _judged(rows: Iterable[Row]) -> list[str]:
    """The measures of volume or of fit, overall or of one class."""
    columns = dict.fromkeys(name for row in rows for name in row)
    if _TISSUES[0] in columns:  # heads are compared by tissue, since a tissue's label depends on the sequence
        columns = dict.fromkeys(name for name in columns if not name.startswith("volume_ml_"))
    return [name for name in columns if _measure(name) in _BAD_SIDE]


def find_outliers(measures: Mapping[str, Row]) -> dict[str, dict[str, str]]:
    """For each case that is an outlier: the measures in which it is, each with a few words on how."""
    cases, rows = list(measures), measures.values()
    found: dict[int, dict[str, str]] = defaultdict(dict)
    for name in _judged(rows):
        values = np.array([row.get(name) for row in rows], np.float64)
        known = np.isfinite(values)
        if known.sum() < FEWEST_CASES:
            continue
        median, side = float(np.median(values[known])), _BAD_SIDE[_measure(name)]
        scores = np.zeros(len(values))
        scores[known] = _scores(values[known], median, _measure(name))
        for index in np.flatnonzero((scores * side if side else np.abs(scores)) > _FAR).tolist():
            found[index][name] = f"{name} {to_text(values[index])} (median {to_text(median)})"
    return {cases[index]: found[index] for index in sorted(found)}


def _scores(values: NDArray[np.float64], median: float, measure: str) -> NDArray[np.float64]:
    """The distances from the median, in robust standard deviations."""
    gaps = values - median
    least = _LEAST_DISTANCE_SPREAD if measure == "worst_hd95_mm" else _LEAST_SPREAD
    spread = max(_MAD_TO_SD * np.median(np.abs(gaps)), least * abs(median))
    spread = spread or np.abs(gaps).mean() or 1
    if (
        measure in _SIZES and 0 < median < _FAR * spread
    ):  # sizes that vary this much, as lesions do, vary by factors
        gaps = np.log(np.where(values > 0, values / median, 1))
        spread = max(_MAD_TO_SD * np.median(np.abs(gaps[values > 0])), 1 / _FAR)
    return gaps / (spread * (1 + 4 / len(values)))  # few cases give an unsure spread


def _measure(column: str) -> str:
    """The column's name without the number or name of a class."""
    return next((stem for stem in (*_SIZES, "dice") if column.startswith(f"{stem}_")), column)
