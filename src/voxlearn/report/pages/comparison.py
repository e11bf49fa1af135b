"""The report of `compare`."""

import numpy as np

from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.viewer import view_labels
from voxlearn.segmentation.compare import Comparison


def build(result: Comparison) -> Page:
    labels, truth = result.labels, result.truth
    return Page(
        title=f"{labels.name} against {truth.name}",
        lead=f"Mean Dice {result.summary()['mean_dice']:.3f} over {len(result.scores)} classes.",
        sections=[Section("Agreement", agreement(result))],
        private_names=[labels.name, truth.name],
    )


def agreement(result: Comparison) -> list[Block]:
    """The scores, and where the two images differ."""
    found, true = result.labels.data, result.truth.data
    kinds = np.select([found == true, true == 0, found == 0], [0, 2, 3], 1).astype(np.uint8)
    names = {1: "another class", 2: "not in the truth", 3: "missed"}
    blocks: list[Block] = [Table(result.scores, "Surface distances are pooled over both directions.")]
    if result.better_scores:
        blocks.append(Table(result.better_scores, "With the better pairing."))
    caption = "Where the labels differ from the truth, which is shown in grey."
    return [*blocks, view_labels(result.truth, result.truth.with_data(kinds), names, caption)]
