"""The report of `teach`."""

from typing import Any

import numpy as np

from voxlearn.images.labels import label_array
from voxlearn.report.alignment import with_alignment
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.pages.segmentation import view_uncertainty
from voxlearn.report.palette import GREY, colour
from voxlearn.report.plots import plot
from voxlearn.report.viewer import view_labels
from voxlearn.segmentation.teach import Teaching
from voxlearn.segmentation.teaching.classifiers import GAP

_MOST_FEATURES = 12
_MOST_CLASSES_DRAWN = 20


def build(result: Teaching) -> Page:
    model, first = result.model, result.first
    names = {label: model.names.get(label, f"class {label}") for label in model.labels.tolist() if label}
    source = f"{len(result.cases)} scans" if result.cases else first.scan[0].name
    marked = sum(row["marked_voxels"] for row in result.classes)
    accuracy = (
        f"Mean Dice on held-out {result.held_out}: {result.mean_dice:.3f}."
        if result.held_out
        else "Nothing could be held out, so its accuracy is unknown."
    )
    page = Page(
        title=f"A model taught on {source}",
        lead=f"{marked:,} marked voxels in {len(result.classes)} classes. {accuracy}",
        sections=[
            Section("Accuracy", _accuracy(result, names)),
            Section(f"Marks and labels of {first.scan[0].name}", _overlays(result, names)),
            Section("Features", _features(result)),
        ],
    )
    return with_alignment(page, [*first.scan, first.marks, first.mask])


def _accuracy(result: Teaching, names: dict[int, str]) -> list[Block]:
    caption = "Each voxel was labelled by a classifier that had not seen it." if result.held_out else ""
    if result.held_out in ("strokes", "blocks"):
        caption += f" Those within {GAP} voxels of a training voxel were not scored."
    blocks: list[Block] = [Table(result.classes, caption)]
    if result.cases and result.held_out:
        if len(names) <= _MOST_CLASSES_DRAWN:
            blocks.append(plot(lambda axes: _draw_cases(axes, result, names), "Each scan, while held out."))
        headings = {f"dice_{label}": f"dice_{label} ({name})" for label, name in result.model.names.items()}
        blocks.append(
            Table([{headings.get(key, key): cell for key, cell in row.items()} for row in result.cases])
        )
    return blocks


def _overlays(result: Teaching, names: dict[int, str]) -> list[Block]:
    scan, found = result.first.scan[0], result.segmentation
    return [
        view_labels(scan, scan.with_data(label_array(result.first.marks)), names, "The marks."),
        view_labels(scan, found.labels, names, "The model's labels. It was taught on this scan."),
        view_uncertainty(found),
    ]


def _features(result: Teaching) -> list[Block]:
    if not result.importances:
        return []
    best = sorted(result.importances.items(), key=lambda item: item[1])[-_MOST_FEATURES:]

    def draw(axes: Any) -> None:
        axes.barh(*zip(*best, strict=True), color=GREY)
        axes.set(xlabel="share of the splits' gain")

    return [plot(draw, f"What the forest relies on most, of {len(result.importances)} features.")]


def _draw_cases(axes: Any, result: Teaching, names: dict[int, str]) -> None:
    spread = np.linspace(-0.2, 0.2, len(result.cases))
    for row, label in enumerate(names):
        scores = [case[f"dice_{label}"] for case in result.cases]
        axes.scatter(scores, row + spread, s=18, color=colour(label - 1), clip_on=False)
    axes.set_yticks(range(len(names)), names.values())
    axes.set(xlabel="Dice", xlim=(None, 1), ylim=(len(names) - 0.5, -0.5))
