"""A worker's part: running one case of a list, and reducing its result to measures and a thumbnail."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from voxlearn.batch.chunks.result import Chunked
from voxlearn.batch.destination import Destination
from voxlearn.batch.task import Task
from voxlearn.cases.case_lists import Case
from voxlearn.images.region_table import size_unit
from voxlearn.report.thumbnail import thumbnail
from voxlearn.runtime.messages import private_name
from voxlearn.runtime.results import Row

_MOST_CLASSES = 12  # that get columns of their own
_RED = 6  # the label that the palette draws in red


@dataclass(frozen=True, slots=True)
class CaseOrder:
    """A case and where its outputs go."""

    case: Case
    destination: Destination = field(compare=False)  # so that a study that has moved still resumes

    @classmethod
    def of(cls, case: Case, destination: Destination, *, scored: bool) -> Self:
        """Keep only what the job reads (labels if `scored`), so that no other change repeats the case."""
        images = case.images[:1] if destination.job == "denoise" else case.images
        labels = case.labels if scored or destination.job == "compare" else None
        return cls(replace(case.bare(), images=images, labels=labels), destination)

    @property
    def name(self) -> str:
        return self.case.name

    @property
    def paths(self) -> list[Path]:
        return self.case.paths

    @property
    def outputs(self) -> list[Path]:
        return list(self.destination.files(self.case).values())


@dataclass(frozen=True)
class Outcome:
    """All that is kept of a case's result."""

    measures: Row
    thumbnail: str
    classes: list[Row] = field(default_factory=list)
    """The scores of `compare`."""

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        return cls(**content)


def run_order(task: Task, order: CaseOrder) -> Outcome:
    for path in order.case.paths:
        private_name(path.name)
    return _OUTCOMES[task.job](task.run(order.case, order.destination.files(order.case)))


def _of_segment(result: Any) -> Outcome:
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


def _of_supervoxels(result: Any) -> Outcome:
    summary, (unit, size) = result.summary(), size_unit(result.labels)
    misfit = None if summary["variance_kept"] is None else 1 - summary["variance_kept"]
    measures = {"count": result.count, unit: summary["voxels"] * size, "misfit": misfit}
    return Outcome(measures, thumbnail(result.voxels.grid, result.labels))


def _of_anomalies(result: Any) -> Outcome:
    return Outcome(result.tables()[-1][0], thumbnail(result.voxels.grid, result.mask))


def _of_denoise(result: Any) -> Outcome:
    measures = {name: value for name, value in result.rows()[0].items() if name != "channel"}
    return Outcome(measures, thumbnail(result.output if isinstance(result, Chunked) else result.image))


def _of_compare(result: Any) -> Outcome:
    rows, summary = result.scores, result.summary()
    measures = {
        "mean_dice": float(summary["mean_dice"]),
        "worst_hd95_mm": float(np.fmax.reduce([row["hd95_mm"] for row in rows])),
        **({"auc": summary["auc"]} if "auc" in summary else {}),
        **(_by_class(rows, "dice") if len(rows) > 1 else {}),
    }
    differences = result.truth.with_data(_RED * (result.labels.data != result.truth.data).view(np.uint8))
    return Outcome(measures, thumbnail(result.truth, differences), rows)


def _by_class(rows: list[Row], measure: str) -> Row:
    return {f"{measure}_{row['label']}": row[measure] for row in rows} if len(rows) <= _MOST_CLASSES else {}


_OUTCOMES = {
    "segment": _of_segment,
    "supervoxels": _of_supervoxels,
    "anomalies": _of_anomalies,
    "denoise": _of_denoise,
    "compare": _of_compare,
}
