"""Figures in the house style, drawn without pyplot or its global state."""

import io
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatter, LogFormatterMathtext

from voxlearn.report.page import Plot
from voxlearn.report.palette import INK, colour
from voxlearn.report.thumbnail import data_uri
from voxlearn.runtime.formatting import to_text

_STYLE: dict[Any, Any] = {
    "axes.edgecolor": INK,
    "axes.prop_cycle": cycler(color=[colour(index) for index in range(10)]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "legend.frameon": False,
    "text.parse_math": False,  # a label such as $x$ is the user's text
}


def draw_figure(
    draw: Callable[[Any], object], *, wide: bool = False, height: float = 3.6, **grid: Any
) -> Figure:
    """Call `draw(axes)` on a new figure. `grid` goes to `Figure.subplots`."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(10.4 if wide else 5.2, height), layout="constrained")
        draw(figure.subplots(**grid))
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):  # which needs the maths that is off
            axis.set_major_formatter(lambda value, _: to_text(value))
            axis.set_minor_formatter(LogFormatter())
    return figure


def figure_bytes(figure: Figure, file_format: str = "png", dpi: int = 150) -> bytes:
    stream = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(stream, format=file_format, dpi=dpi)
    return stream.getvalue()


def plot(draw: Callable[[Any], object], caption: str, *, wide: bool = False, **layout: Any) -> Plot:
    """A block of a report, drawn by `draw(axes)`: half the page wide unless `wide`."""
    return Plot(data_uri(figure_bytes(draw_figure(draw, wide=wide, **layout)), "png"), caption, wide)
