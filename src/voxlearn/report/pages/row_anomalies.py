"""The report of `anomalies` on a table."""

from voxlearn.exploration.row_anomalies import RowAnomalies
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.pages.anomalies import plot_scores
from voxlearn.runtime.messages import private_name

_MOST_ROWS = 200


def build(result: RowAnomalies) -> Page:
    findings, threshold = result.findings(), result.settings["threshold"]
    named = [column for column in result.ids if column != "row"]
    shown = [{**row, **{column: private_name(row[column]) for column in named}} for row in findings]
    caption = "The unusual column is the one in which a row differs most from its nearest neighbours."
    blocks: list[Block] = [
        Table(shown, caption, _MOST_ROWS),
        plot_scores(result.verdicts["score"].dropna().to_numpy(), threshold, "rows"),
    ]
    return Page(
        title=f"Anomalies in {private_name(result.name)}",
        lead=f"{len(findings):,} of {len(result.ids):,} rows reach a score of {threshold:g}, "
        f"judged on {len(result.columns):,} columns.",
        sections=[Section("Unusual rows", blocks)],
    )
