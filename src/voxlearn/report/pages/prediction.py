"""The report of `predict`."""

from functools import partial
from typing import Any

from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.palette import INK
from voxlearn.report.plots import plot
from voxlearn.runtime.messages import private_name
from voxlearn.tables.columns import as_text
from voxlearn.training.predict import Prediction

_SHOWN_ROWS = 200


def build(result: Prediction) -> Page:
    table, positive = result.predictions, result.settings.get("positive")
    overview: list[Block] = [Table(result.overview())]
    if result.is_quantity:
        draw = partial(_histogram, table[result.main_column], result.main_column.capitalize(), None)
        overview.append(plot(draw, "The predicted values."))
    elif positive:
        values, threshold = table[f"probability_{positive}"], result.settings["threshold"]
        draw = partial(_histogram, values, f"Probability of {positive}", threshold)
        overview.append(plot(draw, "The probabilities. The dotted line is the threshold."))
    ids = list(table.columns[: list(table.columns).index(result.main_column)])
    shown = table.head(_SHOWN_ROWS)
    named = [name for name in ids if name != "row"]
    shown = shown.assign(
        **{name: as_text(shown[name]).map(private_name, na_action="ignore") for name in named}
    )
    more = f"The first {_SHOWN_ROWS} of {len(table):,} rows." if len(table) > len(shown) else ""
    rows = shown.to_dict("records")
    return Page(
        title=f"Predictions for {private_name(result.source)}",
        lead=f"{len(table):,} cases were predicted.",
        sections=[Section("Overview", overview), Section("Cases", [Table(rows, more, _SHOWN_ROWS)])],
    )


def _histogram(values: Any, title: str, threshold: float | None, axes: Any) -> None:
    axes.hist(values, bins=20, range=None if threshold is None else (0, 1), edgecolor="white")
    if threshold is not None:
        axes.axvline(threshold, color=INK, linestyle=":")
    axes.set(xlabel=title, ylabel="Cases")
    axes.yaxis.get_major_locator().set_params(integer=True)
