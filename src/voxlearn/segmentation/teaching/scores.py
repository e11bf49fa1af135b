"""How well the held-out samples were labelled."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from voxlearn.runtime.messages import note, warn
from voxlearn.runtime.results import Row
from voxlearn.segmentation.teaching.folds import Pool
from voxlearn.segmentation.teaching.training_set import TrainingSet

HeldOut = Literal["patients", "scans", "strokes", "blocks"]

_ADVICE = {
    "patients": "Each class must be marked in at least two patients.",
    "scans": "Each class must be marked in at least two scans.",
    "strokes": "Paint at least two separate strokes of each class.",
    "blocks": "Label a second scan.",
}
_CAVEATS = {
    "strokes": " Strokes mostly avoid borders, so a whole scan tends to score lower.",
    "blocks": " Another scan tends to score lower.",
}


def class_rows(pool: Pool, predicted: NDArray[np.intp], names: Mapping[int, str]) -> list[Row]:
    """Each class's size and scores, over all scans."""
    marked = np.bincount(pool.classes, pool.weights).tolist()
    return [
        {"label": label, **({"name": names.get(label, "")} if names else {}), "marked_voxels": round(count)}
        | scores
        for count, (label, scores) in zip(marked, _scores(pool, predicted, pool.scored).items(), strict=True)
    ]


def case_rows(pool: Pool, predicted: NDArray[np.intp], cases: Sequence[str]) -> list[Row]:
    """Each scan's Dice for each class but the background."""
    rows = []
    for scan, name in enumerate(cases):
        scores = _scores(pool, predicted, pool.scored & (pool.scans == scan))
        rows.append({"case": name} | {f"dice_{label}": row["dice"] for label, row in scores.items() if label})
    return rows


def explain_scores(training: TrainingSet, classes: list[Row]) -> HeldOut | None:
    """Say what was held out, and why a class has no score."""
    unit: HeldOut
    if len(training.examples) == 1:
        unit = "blocks" if training.dense else "strokes"
    else:
        unit = "patients" if len(set(training.subjects)) < len(training.subjects) else "scans"
    unscored = [str(row["label"]) for row in classes if not row["scored_voxels"]]
    if len(unscored) == len(classes):
        warn(f"The accuracy is unknown: no {unit} could be held out. {_ADVICE[unit]}")
        return None
    if unscored:
        labels = ", ".join(unscored)
        warn(f"The accuracy of label {labels} is unknown: none of it could be held out. {_ADVICE[unit]}")
    note(f"The scores are those of held-out {unit}.{_CAVEATS.get(unit, '')}")
    return unit


def _scores(pool: Pool, predicted: NDArray[np.intp], used: NDArray[np.bool_]) -> dict[int, Row]:
    """By label, over the `used` samples. NaN for a class that has none."""
    confusion = np.zeros((len(pool.labels), len(pool.labels)))
    np.add.at(confusion, (pool.classes[used], predicted[used]), pool.weights[used])
    true, claimed = confusion.sum(1), confusion.sum(0)
    shared = np.where(true > 0, confusion.diagonal(), np.nan)
    with np.errstate(invalid="ignore"):
        columns = np.column_stack([true, 2 * shared / (true + claimed), shared / true, shared / claimed])
    return {
        label: {"scored_voxels": round(count), "dice": dice, "sensitivity": found, "precision": right}
        for label, (count, dice, found, right) in zip(pool.labels.tolist(), columns.tolist(), strict=True)
    }
