"""The report of `predict`."""

from functools import partial
from typing import Any

from voxlearn.report.group_plots import shortened
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.palette import INK, colour
from voxlearn.report.plots import plot
from voxlearn.runtime.formatting import to_text
from voxlearn.runtime.messages import private_name
from voxlearn.runtime.results import Row
from voxlearn.tables.columns import as_text
from voxlearn.training.predict import Prediction

_SHOWN_ROWS = 200
_DRAWN_FEATURES = 12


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
        sections=[
            Section("Overview", overview),
            Section("Why this score", _explanation(result)),
            Section("Cases", [Table(rows, more, _SHOWN_ROWS)]),
        ],
    )


def _explanation(result: Prediction) -> list[Block]:
    if not (why := result.explanation):
        return []
    pair = [{"for": "a typical case", **why.typical}, {"for": private_name(why.case), **why.own}]
    caption = (
        f"How far each feature moves the score from the typical case's, in {why.unit}. This describes the "
        "model, and not what causes the outcome."
    )
    blocks: list[Block] = [Table(pair, "The typical case has every feature at its training median.")]
    if "contribution" not in why.features[0]:
        return [*blocks, Table(why.features, caption, _DRAWN_FEATURES)]
    moving = [row for row in why.features if row["contribution"]] or why.features
    height = 1 + 0.3 * min(len(moving), _DRAWN_FEATURES + 1)
    return [*blocks, plot(partial(_contributions, moving, why.unit), caption, wide=True, height=height)]


def _contributions(features: list[Row], unit: str, axes: Any) -> None:
    shown, others = features[:_DRAWN_FEATURES], features[_DRAWN_FEATURES:]
    names = [
        f"{shortened(row['feature'], 44)} = {shortened(to_text(row['value'])) or 'empty'}" for row in shown
    ]
    parts = [row["contribution"] for row in shown]
    if others:
        names.append(f"the other {len(others):,} together")
        parts.append(sum(row["contribution"] for row in others))
    axes.barh(range(len(parts)), parts, color=[colour(5 if part > 0 else 0) for part in parts], height=0.7)
    axes.axvline(0, color=INK, linewidth=1)
    axes.set_yticks(range(len(parts)), names, fontsize=9)
    axes.set(xlabel=f"Contribution ({unit})", ylim=(len(parts) - 0.5, -0.5))


def _histogram(values: Any, title: str, threshold: float | None, axes: Any) -> None:
    axes.hist(values, bins=20, range=None if threshold is None else (0, 1), edgecolor="white")
    if threshold is not None:
        axes.axvline(threshold, color=INK, linestyle=":")
    axes.set(xlabel=title, ylabel="Cases")
    axes.yaxis.get_major_locator().set_params(integer=True)
