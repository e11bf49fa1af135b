"""The report of `compare`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from voxlearn.report.alignment import with_alignment
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.palette import colour
from voxlearn.report.plots import plot
from voxlearn.report.roc_plot import draw_roc_curves
from voxlearn.report.viewer import view_labels
from voxlearn.runtime.formatting import counted
from voxlearn.runtime.results import Row
from voxlearn.segmentation.compare import Comparison

_ERRORS = {1: "another class", 2: "not in the truth", 3: "missed"}
_ERROR_COLOURS = (colour(5), colour(6), colour(7))  # which few segmentations use for classes


def build(result: Comparison) -> Page:
    labels, truth = result.labels, result.truth
    count = len(result.scores)
    lead = f"Mean Dice {result.summary()['mean_dice']:.3f} over {counted(count, 'class')}."
    if result.objects:
        counts = "Objects: {found:,} of {true:,} found, {false:,} false, F1 {f1:.3f}. "
        lead = counts.format(**result.objects.totals()) + lead
    page = Page(
        title=f"{labels.name} against {truth.name}",
        lead=lead,
        sections=[
            Section("Objects", _objects(result)),
            Section("Agreement", agreement(result)),
            Section("Probabilities", _ranking(result)),
        ],
    )
    return with_alignment(page, [result.truth])


def agreement(result: Comparison) -> list[Block]:
    """The scores, and where the two images differ."""
    found, true = result.labels.data, result.truth.data
    names = {**result.labels.provenance.label_names, **result.truth.provenance.label_names}
    scores, better_scores, *_ = result.tables()
    caption = "hd95_mm and assd_mm are the 95th percentile and the mean of the distances between surfaces."
    blocks: list[Block] = [Table(_named(scores, names), caption)]
    if better_scores:
        better = _named(better_scores, result.truth.provenance.label_names)
        blocks.append(Table(better, "With the better pairing."))
    errors = np.select([found == true, true == 0, found == 0], np.array([0, 2, 3], np.uint8), 1)
    caption = "Where the labels differ from the truth, which is shown in grey."
    view = view_labels(result.truth, result.truth.with_data(errors), _ERRORS, caption, colours=_ERROR_COLOURS)
    return [*blocks, view]


def _objects(result: Comparison) -> list[Block]:
    if not (objects := result.objects):
        return []
    rule = "A lesion is found if a tenth of it is marked. A marked piece is false if it overlaps no lesion."
    if objects.overlap != "lesion":
        rule = f"Objects match one to one if they share over {objects.overlap:.0%} of their union."
    found, missed = (objects.true.voxels(matched=matched) for matched in (True, False))
    fates = np.select([found, missed, objects.marked.voxels(matched=False)], np.array([1, 3, 2], np.uint8), 0)
    names, colours = {1: "found", 2: "false", 3: "missed"}, (colour(2), *_ERROR_COLOURS[1:])
    caption = "The true objects, and the marked ones that are false."
    return [
        Table([objects.totals()], rule),
        Table(objects.by_size(), "By size. Each object counts at its own size."),
        view_labels(result.truth, result.truth.with_data(fates), names, caption, colours=colours),
    ]


def _named(rows: list[Row], names: Mapping[int, str]) -> list[Row]:
    if not names:
        return rows
    return [{"label": row["label"], "name": names.get(row["label"], "")} | row for row in rows]


def _ranking(result: Comparison) -> list[Block]:
    if not (scores := result.probabilities):
        return []
    aucs = {row["label"]: row["auc"] for row in scores.classes}

    def draw(axes: Any) -> None:
        curves = {f"class {label} (AUC {aucs[label]:.4f})": tally for label, tally in scores.curves.items()}
        lines = draw_roc_curves(axes, curves, [colour(label - 1) for label in scores.curves])
        if 0 < len(lines) <= 10:
            axes.legend(lines.values(), lines, loc="lower right")

    return [
        f"Over {scores.voxels:,} voxels the mean AUC is {scores.auc:.4f} and the cross-entropy "
        f"{scores.cross_entropy:.4g}. Neighbouring voxels are not independent, so these have no intervals.",
        plot(draw, "Voxel-level ROC curve of each class against all other voxels."),
    ]
