"""The report of a job that ran by chunk."""

from voxlearn.cases.chunk_summary import Chunked
from voxlearn.report.page import Block, Page, Section, Table
from voxlearn.report.viewer import view_image, view_labels


def build(result: Chunked) -> Page:
    rows, scan = result.rows(), result.scan
    thinned = f"Thinned to {'x'.join(map(str, scan.shape))} voxels." * (scan.shape != result.shape)
    views: list[Block]
    if segmented := "label" in rows[0]:
        names = {row["label"]: row.get("name") or f"class {row['label']}" for row in rows if row["label"]}
        views = [view_labels(scan, result.output, names, thinned)]
    else:
        views = [view_image(scan, f"Before. {thinned}"), view_image(result.output, "After.", window_of=scan)]
    return Page(
        title=f"{'Segmentation' if segmented else 'Denoising'} of {scan.name}",
        lead=f"{'x'.join(map(str, result.shape))} voxels, worked through in {result.chunks:,} chunks.",
        sections=[Section("Labels" if segmented else "Noise", [*views, Table(rows)])],
    )
