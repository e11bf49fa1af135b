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
from voxlearn.runtime.results import Row
from voxlearn.segmentation.compare import Comparison

_ERRORS = {1: "another class", 2: "not in the truth", 3: "missed"}
_ERROR_COLOURS = (colour(5), colour(6), colour(7))  # which few segmentations use for classes


def build(result: Comparison) -> Page:
    labels, truth = result.labels, result.truth
    count = len(result.scores)
    page = Page(
        title=f"{labels.name} against {truth.name}",
        lead=f"Mean Dice {result.summary()['mean_dice']:.3f} over {count:,} class{'es' * (count > 1)}.",
        sections=[Section("Agreement", agreement(result)), Section("Probabilities", _ranking(result))],
    )
    return with_alignment(page, [result.truth])


def agreement(result: Comparison) -> list[Block]:
    """The scores, and where the two images differ."""
    found, true = result.labels.data, result.truth.data
    names = {**result.labels.provenance.label_names, **result.truth.provenance.label_names}
    scores, better_scores = result.tables()
    caption = "hd95_mm and assd_mm are the 95th percentile and the mean of the distances between surfaces."
    blocks: list[Block] = [Table(_named(scores, names), caption)]
    if better_scores:
        better = _named(better_scores, result.truth.provenance.label_names)
        blocks.append(Table(better, "With the better pairing."))
    errors = np.select([found == true, true == 0, found == 0], np.array([0, 2, 3], np.uint8), 1)
    caption = "Where the labels differ from the truth, which is shown in grey."
    view = view_labels(result.truth, result.truth.with_data(errors), _ERRORS, caption, colours=_ERROR_COLOURS)
    return [*blocks, view]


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
