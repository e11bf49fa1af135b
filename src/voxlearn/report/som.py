"""Pictures of a self-organising map: its U-matrix, its units' hits and classes, and its component planes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from numpy.typing import NDArray

from voxlearn.algorithms.arrays import Floats
from voxlearn.algorithms.kohonen_map import Chart, Sheet
from voxlearn.report.page import Block
from voxlearn.report.palette import colour
from voxlearn.report.plots import plot

_MOST_PLANES = 12
_PLANES_ACROSS = 4
_LONGEST_NAME = 28


def som_plots(chart: Chart, names: Sequence[str], classes: Sequence[int] | None = None) -> list[Block]:
    """The pictures of `chart`. `names` are the features'; `classes` gives each group's number from 0."""
    shown = np.sort(np.argsort(-_orderliness(chart), kind="stable")[:_MOST_PLANES])
    across = min(len(shown), _PLANES_ACROSS)
    down = -(-len(shown) // across)

    def draw_planes(panels: Any) -> None:
        for panel in panels.flat:
            panel.set_axis_off()
        for panel, feature in zip(panels.flat, shown, strict=False):
            _draw_units(panel, chart.sheet, chart.components[:, feature])
            name = names[feature]
            title = name if len(name) <= _LONGEST_NAME else f"…{name[1 - _LONGEST_NAME :]}"
            panel.set_title(title, fontsize=10)

    planes = "Component planes: each unit's value of each feature."
    if len(shown) < len(names):
        planes += f" These are the {len(shown)} of {len(names)} that vary most smoothly over the map."
    grid = {"nrows": down, "ncols": across, "squeeze": False}
    return [
        plot(
            lambda axes: _draw_units(axes, chart.sheet, chart.u_matrix, "YlGnBu"),
            "U-matrix: each unit's mean distance to its neighbours. Dark ridges separate clusters.",
        ),
        plot(
            lambda axes: _draw_hits(axes, chart, classes),
            "The area of each unit shows how many samples lie nearest to it"
            + (", by class." if chart.groups is not None else "."),
        ),
        plot(draw_planes, planes, wide=across > 1, height=down * (2.3 if across == 4 else 3), **grid),
    ]


def _draw_units(axes: Any, sheet: Sheet, values: NDArray[Any], shades: str = "viridis") -> None:
    """One value for each unit, with a colour bar."""
    cells = _add_cells(axes, sheet, 1, array=values, cmap=shades, edgecolors="face")
    axes.figure.colorbar(cells, cax=axes.inset_axes([1.03, 0.1, 0.045, 0.8]))


def _draw_hits(axes: Any, chart: Chart, classes: Sequence[int] | None) -> None:
    groups = np.zeros(len(chart.hits), int) if chart.groups is None else chart.groups
    colours = [colour(int(group if classes is None else classes[group])) for group in groups]
    _add_cells(axes, chart.sheet, 1, facecolors=colours, alpha=0.18, linewidths=0)
    sizes = 0.94 * np.sqrt(chart.hits / chart.hits.max())
    _add_cells(axes, chart.sheet, sizes, facecolors=colours, linewidths=0)


def _add_cells(axes: Any, sheet: Sheet, sizes: Any, **style: Any) -> PolyCollection:
    corners = 6 if sheet.topology == "hexagonal" else 4
    angles = (2 * np.arange(corners) + 1) * np.pi / corners
    outline = np.column_stack([np.cos(angles), np.sin(angles)]) / (2 * np.cos(np.pi / corners))
    down, across = sheet.places
    outlines = np.column_stack([across, down])[:, None] + np.reshape(sizes, (-1, 1, 1)) * outline
    cells = PolyCollection(list(outlines), **style)
    axes.add_collection(cells)
    axes.set(aspect="equal", xlim=(-0.6, across.max() + 0.6), ylim=(down.max() + 0.6, -0.6))
    axes.set_axis_off()
    return cells


def _orderliness(chart: Chart) -> Floats:
    """For each feature, its spread over the map against its steps between neighbours."""
    ones, others = np.nonzero(chart.sheet.adjacent)
    steps = np.square(chart.components[ones] - chart.components[others]).sum(0)
    return chart.components.var(0) / np.where(steps > 0, steps, 1)
