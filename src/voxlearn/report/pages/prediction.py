"""The report of `predict`."""

from functools import partial
from typing import Any

from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.palette import INK
from voxlearn.report.plots import plot
from voxlearn.study.predict import Prediction

_SHOWN_ROWS = 200


def build(result: Prediction) -> Page:
    table, positive = result.predictions, result.settings.get("positive")
    overview: list[Block] = [Table(result.overview())]
    if result.is_quantity or positive:
        column = "prediction" if result.is_quantity else f"probability_{positive}"
        caption = (
            "The predicted values."
            if result.is_quantity
            else "The probabilities. The dotted line is the threshold."
        )
        overview.append(plot(partial(_draw_spread, result=result, column=column), caption))
    ids = list(table.columns[: list(table.columns).index("prediction")])
    shown = table.head(_SHOWN_ROWS).astype(dict.fromkeys(ids, "str"))
    more = f"The first {_SHOWN_ROWS} of {len(table):,} rows." if len(table) > len(shown) else ""
    rows = shown.to_dict("records")
    return Page(
        title=f"Predictions for {result.source}",
        lead=f"{len(table):,} cases were predicted.",
        sections=[Section("Overview", overview), Section("Cases", [Table(rows, more, _SHOWN_ROWS)])],
        private_names=[
            result.source,
            *filter(None, [result.settings["model"]]),
            *result.failures,
            *(cell for name in ids if name != "row" for cell in shown[name].dropna()),
        ],
    )


def _draw_spread(axes: Any, result: Prediction, column: str) -> None:
    axes.hist(
        result.predictions[column], bins=20, range=None if result.is_quantity else (0, 1), edgecolor="white"
    )
    if not result.is_quantity:
        axes.axvline(result.settings["threshold"], color=INK, linestyle=":")
    axes.set(xlabel="P" + column[1:].replace("_", " of ", 1), ylabel="Cases")
    axes.yaxis.get_major_locator().set_params(integer=True)
