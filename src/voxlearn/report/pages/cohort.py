"""The report of a job on a case list."""

from typing import Any

import numpy as np

from voxlearn.cases.cohort_summary import FEWEST_CASES, Cohort
from voxlearn.report.page import Block, Gallery, Page, Section, Table, Thumbnail
from voxlearn.report.palette import colour
from voxlearn.report.plots import plot
from voxlearn.runtime.formatting import counted
from voxlearn.runtime.messages import private_name

_MOST_PANELS = 6
_MOST_ROWS = 1000


def build(result: Cohort) -> Page:
    counts = result.counts()
    rows = sorted(result.shown_rows(), key=lambda row: not row["outlier"])
    flagged = [row["case"] for row in rows if row["outlier"]]
    others = [row["case"] for row in rows if not row["outlier"]]
    lead = f"{len(rows):,} finished and {counts['failed']:,} failed."
    if len(rows) < FEWEST_CASES:
        lead += f" It takes {FEWEST_CASES} cases to look for outliers."
    else:
        lead += f" Outliers: {len(flagged):,}."
    how = "Far from the others in volume or fit. They may be unusual and still right."
    table = [row | {"outlier": bool(row["outlier"])} for row in rows]
    return Page(
        title=f"{result.title} of {counted(counts['cases'], 'case')}",
        lead=lead,
        sections=[
            Section("To look at", _gallery(result, flagged, how)),
            Section("Classes", [Table(result.classes(), "Over the cases.")] if result.scores else []),
            Section("Objects", [Table([row], "Of all cases together.") for row in result.objects()]),
            Section("Spread", _spread(result)),
            Section("Other cases" if flagged else "Cases", _gallery(result, others, result.caption)),
            Section("Measures", [Table(table, "Outliers come first." if flagged else "", _MOST_ROWS)]),
        ],
    )


def _gallery(result: Cohort, cases: list[str], caption: str) -> list[Block]:
    tiles = [
        Thumbnail(result.thumbnails[case], private_name(case), _first_reason(result, case))
        for case in cases
        if case in result.thumbnails
    ]
    if len(tiles) < len(cases):
        caption += f" {len(tiles):,} of {len(cases):,} are shown."
    return [Gallery(tiles, caption)] if tiles else []


def _first_reason(result: Cohort, case: str) -> str:
    first, *others = [*result.outliers.get(case, {}).values()] or [""]
    return first + f" and {len(others)} more" * bool(others)


def _spread(result: Cohort) -> list[Block]:
    names = result.judged[:_MOST_PANELS]
    if len(result.measures) < 3 or not names:
        return []
    jitter = np.random.default_rng(0).uniform(-1, 1, len(result.measures))
    dot = 14 if len(jitter) < 500 else 3

    def draw(panels: Any) -> None:
        for axes, name in zip(panels[0], names, strict=True):
            values = np.array([row.get(name) for row in result.measures.values()], np.float64)
            far = np.array([name in result.outliers.get(case, ()) for case in result.measures])
            axes.scatter(jitter[~far], values[~far], dot, colour(0), alpha=0.6, lw=0)
            axes.scatter(jitter[far], values[far], 36, colour(1), marker="D", lw=0)
            axes.set(xlim=(-2, 2), xticks=[], xlabel=name)
            if ("_ml" in name or "_mm2" in name) and 0 < 30 * np.nanmin(values) < np.nanmax(values):
                axes.set_yscale("log")
            else:
                axes.ticklabel_format(axis="y", useOffset=False)

    caption = "A point for each case." + " Diamonds are outliers." * bool(result.outliers)
    return [plot(draw, caption, wide=len(names) > 3, height=3, ncols=len(names), squeeze=False)]
