"""The little that is kept of each case's result: a row of measures and a thumbnail."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from voxlearn.cohort.chunks.result import Chunked
from voxlearn.report.thumbnail import thumbnail
from voxlearn.runtime.results import Row
from voxlearn.segmentation.sizes import size_unit

_MOST_CLASSES = 12  # that get columns of their own


@dataclass(frozen=True)
class Outcome:
    measures: Row
    thumbnail: str
    classes: list[Row] = field(default_factory=list)
    """The scores of `compare`."""

    @staticmethod
    def from_json(content: dict[str, Any]) -> "Outcome":
        return Outcome(**content)


def outcome_of(job: str, result: Any) -> Outcome:
    return _OUTCOMES[job](result)


def _segmented(result: Any) -> Outcome:
    chunked = isinstance(result, Chunked)
    scan, labels = (result.scan, result.output) if chunked else (result.voxels.grid, result.labels)
    rows, unit = result.rows(), size_unit(labels)[0]
    measures = {unit: sum(row[unit] for row in rows), "misfit": _misfit(rows)}
    if not chunked and result.comparison:
        measures["mean_dice"] = float(result.comparison.summary()["mean_dice"])
    return Outcome(measures | _by_class(rows, unit), thumbnail(scan, labels))


def _misfit(classes: list[Row]) -> float:
    """The share of the first channel's variance that lies within classes. It has no unit."""
    suffix = "" if "mean" in classes[0] else "_1"
    filled = [(row["voxels"], row[f"mean{suffix}"], row[f"sd{suffix}"]) for row in classes if row["voxels"]]
    counts, means, deviations = np.transpose(filled)
    within = counts @ deviations**2
    total = within + counts @ (means - counts @ means / counts.sum()) ** 2
    return float(within / total) if total else np.nan


def _cut_up(result: Any) -> Outcome:
    summary, (unit, size) = result.summary(), size_unit(result.labels)
    kept = summary["variance_kept"]
    measures = {
        "count": result.count,
        unit: summary["voxels"] * size,
        "misfit": None if kept is None else 1 - kept,
    }
    return Outcome(measures, thumbnail(result.voxels.grid, result.labels))


def _searched(result: Any) -> Outcome:
    return Outcome(result.tables()[-1][0], thumbnail(result.voxels.grid, result.mask))


def _denoised(result: Any) -> Outcome:
    measures = {name: value for name, value in result.rows()[0].items() if name != "channel"}
    return Outcome(measures, thumbnail(result.output if isinstance(result, Chunked) else result.image))


def _compared(result: Any) -> Outcome:
    rows, summary = result.scores, result.summary()
    measures = {
        "mean_dice": float(summary["mean_dice"]),
        "worst_hd95_mm": float(np.fmax.reduce([row["hd95_mm"] for row in rows])),
        **({"auc": summary["auc"]} if "auc" in summary else {}),
        **(_by_class(rows, "dice") if len(rows) > 1 else {}),
    }
    differences = result.truth.with_data(6 * (result.labels.data != result.truth.data).view(np.uint8))
    return Outcome(measures, thumbnail(result.truth, differences), rows)


def _by_class(rows: list[Row], measure: str) -> Row:
    return {f"{measure}_{row['label']}": row[measure] for row in rows} if len(rows) <= _MOST_CLASSES else {}


_OUTCOMES = {
    "segment": _segmented,
    "supervoxels": _cut_up,
    "anomalies": _searched,
    "denoise": _denoised,
    "compare": _compared,
}
