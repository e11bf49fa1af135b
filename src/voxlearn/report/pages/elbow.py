"""The report of `elbow`."""

from voxlearn.cluster.elbow_curve import Elbow
from voxlearn.report.group_plots import count_plots
from voxlearn.report.page import Block, Page, Section, Table


def build(result: Elbow) -> Page:
    lead = f"The elbow is at {result.n_clusters} clusters." if result.n_clusters else "No elbow."
    blocks: list[Block] = [
        *count_plots(result.rows(), result.n_clusters),
        Table(result.rows(), "Sums of squares."),
    ]
    return Page("How many clusters", lead, [Section("Variation", blocks)])
