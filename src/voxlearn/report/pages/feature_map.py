"""The report of a feature map."""

from typing import Any

import numpy as np

from voxlearn.features.maps import FeatureMap
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.plots import plot
from voxlearn.report.viewer import view_map


def build(result: FeatureMap) -> Page:
    (row,), name = result.rows(), result.feature.column
    blocks: list[Block] = [Table([row])]
    if row["voxels"]:
        values = result.values.data
        # The viewer leaves the low end clear, which here would look like the outside of the mask.
        floor = row["p2"] + 0.01 * (row["p98"] - row["p2"] or 1)
        shown = result.values.with_data(np.maximum(values, floor))

        def draw(axes: Any) -> None:
            axes.hist(values[np.isfinite(values)].astype(np.float64), 60)
            axes.set(xlabel=name, ylabel="voxels")

        caption = "Colours run from the 2nd to the 98th percentile."
        blocks = [
            view_map(result.image, shown, row["p2"], row["p98"], caption),
            *blocks,
            plot(draw, "All its values."),
        ]
    return Page(
        title=f"{name} in {result.image.name}",
        lead=f"Measured within {result.radius:.3g} mm of each voxel of the mask.",
        sections=[Section("Map", blocks)],
    )
