"""The report of `refine`."""

from typing import Any

import numpy as np

from voxlearn.images.region_table import size_unit
from voxlearn.processing.refine import Refined
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.palette import colour
from voxlearn.report.plots import plot
from voxlearn.report.thumbnail import thinned
from voxlearn.report.viewer import view_labels
from voxlearn.runtime.formatting import counted, to_text


def build(result: Refined) -> Page:
    source, rows, unit = thinned(result.source), result.rows(), size_unit(result.labels)[0]
    symbol = "mL" if source.ndim == 3 else "mm²"
    after = thinned(result.labels).data > 0
    before = source.data > 0
    if result.settings["keep"] is not None:
        before = np.isin(source.data, result.settings["keep"])
    backdrop = source.with_data(before.view(np.uint8), source.provenance)
    changes = source.with_data((before & ~after) + 2 * (after & ~before).view(np.uint8))
    pictures: list[Block] = [
        view_labels(backdrop, thinned(result.objects), {}, "The objects. Colours repeat.")
    ]
    if changes.data.any():
        names, colours = {1: "removed", 2: "added"}, (colour(6), colour(2))
        pictures.append(view_labels(backdrop, changes, names, "What was changed.", colours=colours))

    def draw_sizes(axes: Any) -> None:
        axes.hist([row[unit] for row in rows], 30)
        axes.set(xlabel=f"size ({symbol})", ylabel="objects")

    sizes: list[Block] = [Table(rows, "From the largest down. Centroids are in world coordinates.", 30)]
    if result.count >= 10:
        sizes.insert(0, plot(draw_sizes, "Objects of twice the usual size may be two that were not parted."))
    total = to_text(result.totals()[unit])
    return Page(
        title=f"Refining {source.name}",
        lead=f"{counted(result.count, 'object')} of {total} {symbol} in all.",
        sections=[Section("Objects", pictures), Section("Sizes", sizes if rows else [])],
    )
