"""The report of `cluster`."""

from typing import Any

import numpy as np
import pandas as pd

from voxlearn.algorithms.dbscan import k_distances
from voxlearn.algorithms.pairwise.distances import space_of
from voxlearn.exploration.clustering import Agreement, Clustering
from voxlearn.exploration.embedding import natural_method, reduce_rows
from voxlearn.exploration.observations import Observations
from voxlearn.report.dendrogram import dendrogram
from voxlearn.report.group_plots import (
    Scatter,
    count_plots,
    draw_counts,
    draw_ellipses,
    draw_map,
    k_distance_plot,
    shortened,
)
from voxlearn.report.page import Block, Page, Plot, Section, Table
from voxlearn.report.pages.embedding import labelled_map
from voxlearn.report.plots import plot
from voxlearn.report.som import som_plots
from voxlearn.runtime.formatting import counted
from voxlearn.runtime.messages import gather_messages, private_name

_NAMES = {
    "kmeans": "k-means",
    "kmedoids": "k-medoids",
    "gmm": "a Gaussian mixture",
    "hierarchical": "hierarchical clustering",
    "dbscan": "DBSCAN",
    "meanshift": "mean shift",
    "som": "a self-organising map",
}
_METHOD_TITLES = {"hierarchical": "Dendrogram", "dbscan": "Density", "som": "The map", "gmm": "Fit"}
_MOST_CLUSTERS = 12
_MOST_COLUMNS = 20
_MOST_LISTED = 60
_MOST_MATRIX_COLUMNS = 8


def build(result: Clustering) -> Page:
    data, count = result.data, result.n_clusters
    method = result.settings["method"]
    lead = f"{counted(count, 'cluster')} among {len(data):,} rows, found by {_NAMES[method]}."
    if result.agreement and data.labels is not None:
        lead += f" They match {data.labels.name} for {result.agreement.confusion.accuracy:.0%} of the rows."
    quality = (
        "Compactness is the sum of the rows' squared distances to their cluster's centroid. Separation is "
        "the squared distance from that centroid to the overall mean, times the rows. Both are after scaling."
    )
    overview = [*_maps(result), Table([result.scores()]), Table(result.rows(), quality), *_members(result)]
    sections = [
        Section("Clusters", overview),
        Section(
            "Number of clusters", count_plots(result.grouping.curve, count) if result.grouping.curve else []
        ),
        Section(_METHOD_TITLES.get(method, ""), _method(result)),
        Section("Against the labels", [_confusion(result.agreement)] if result.agreement and count else []),
        Section("What sets them apart", _profiles(result)),
    ]
    filled = [section for section in sections if section.blocks]
    return Page(f"Clusters in {private_name(data.source)}", lead, filled)


def _view(data: Observations) -> tuple[Scatter, str]:
    """The columns themselves if there are at most two, else a map in two dimensions."""
    if data.embedded:
        names = ["Component 1", "Component 2"]
        return Scatter(data.points[:, :2], names, data.names), f"The first {data.embedded} components."
    if data.values is not None and (data.values.shape[1] <= 2 or not np.ptp(data.points, axis=0).any()):
        view = Scatter(
            data.values[:, :2], data.preparation.columns, data.names, to_scale=data.scale == "none"
        )
        return view, "The rows."
    with gather_messages(private=True):
        reduction = reduce_rows(data, natural_method(data), 2)
    method = reduction.method.upper()
    caption = f"A map by {method}. Clusters that overlap here may be apart in other directions."
    return Scatter(reduction.coordinates, reduction.axis_names, data.names), caption


def _maps(result: Clustering) -> list[Block]:
    data, labels, mixture = result.data, result.grouping.labels, result.mixture
    view, caption = _view(data)
    legend = {-1: "noise"} if labels.min() < 0 else {}
    legend |= {row["cluster"] - 1: str(row["cluster"]) for row in result.cluster_quality}
    outlined = mixture is not None and data.has_columns and data.points.shape[1] == 2
    ringed = result.grouping.medoids is not None and view.points.shape[1] == 2
    caption += " Medoids are ringed." * ringed + " Outlines lie at two standard deviations." * outlined

    def draw(axes: Any) -> None:
        draw_map(axes, view, labels, legend, "Cluster")
        if mixture and outlined:
            draw_ellipses(axes, mixture.means, mixture.matrices)
        if ringed:
            axes.scatter(*view.points[result.grouping.medoids].T, 110, facecolors="none", edgecolors="black")

    if data.labels is None:
        return [plot(draw, caption, wide=True, height=5.8)]
    return [plot(draw, caption, height=4.2), labelled_map(data, view)]


def _members(result: Clustering) -> list[Block]:
    if len(result.data) > _MOST_LISTED:
        return []
    members = pd.Series(result.data.names).groupby(result.grouping.labels + 1).agg(list)
    return [Table([{"cluster": number, "members": names} for number, names in members.items()])]


def _method(result: Clustering) -> list[Block]:
    data, grouping = result.data, result.grouping
    if grouping.merges is not None:
        return [dendrogram(grouping.merges, grouping.labels, data.names)]
    if grouping.roles is not None:
        neighbours = result.settings["min_samples"]
        curve = k_distances(space_of(data.points, data.metric), neighbours, np.ones(len(data)))[0]
        return [k_distance_plot(curve, result.settings["eps"], neighbours)]
    if grouping.chart is not None:
        components = [f"component {index + 1}" for index in range(data.points.shape[1])]
        return som_plots(grouping.chart, components if data.embedded else data.preparation.columns)
    if grouping.mixtures:
        compared = " Agreement is with the kept mixture's clusters, under the best matching."
        return [Table(grouping.mixtures, "A lower BIC is better." + compared * (len(grouping.mixtures) > 1))]
    return []


def _confusion(agreement: Agreement) -> Plot:
    confusion = agreement.confusion
    clusters = [str(cluster + 1) if cluster >= 0 else "noise" for cluster in confusion.clusters]

    counts = pd.DataFrame(confusion.counts, agreement.classes, clusters)
    layout = "The best one-to-one matching is on the diagonal: accuracy"
    if len(clusters) < len(agreement.classes):  # such as wells or patients, which nobody hopes to match
        counts = counts.iloc[:, np.argsort(confusion.clusters)].sort_index()
        layout = "The rows of each class in each cluster. The best one-to-one matching has an accuracy of"

    def draw(axes: Any) -> None:
        draw_counts(axes, counts.to_numpy(), list(counts.index), list(counts.columns))
        axes.set(xlabel="Cluster", ylabel="Class")

    return plot(
        draw,
        f"{layout} {confusion.accuracy:.3f}, with noise counted as wrong. "
        f"Adjusted Rand index {agreement.adjusted_rand:.3f}.",
    )


def _profiles(result: Clustering) -> list[Block]:
    """The centres of the largest clusters, in the columns that differ most between them."""
    centres, values = result.centres, result.data.values
    if centres is None or values is None or centres.empty:
        return []
    sizes = pd.Series([row["rows"] for row in result.cluster_quality], centres.index)
    shown = sizes.nlargest(_MOST_CLUSTERS).index.sort_values()
    spreads = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)
    standard = (centres.loc[shown] - values.mean(axis=0)) / spreads
    telling = (standard**2).mul(sizes[shown], axis=0).sum().sort_values(ascending=False, kind="stable").index
    rows = [{"column": name} | {f"cluster {k}": centres.at[k, name] for k in shown} for name in telling[:200]]
    noun = "Centres" if result.grouping.medoids is None else "Medoids"
    caption = f"{noun} in the input's units, the columns that differ most first."
    if len(shown) < len(centres):
        caption += f" These are the {len(shown)} largest clusters."
    blocks: list[Block] = [Table(rows, caption, most_rows=2 * _MOST_COLUMNS), *_covariances(result)]
    return [_profile_plot(standard[telling[:_MOST_COLUMNS]].T), *blocks] if len(telling) > 2 else blocks


def _profile_plot(standard: pd.DataFrame) -> Plot:
    def draw(axes: Any) -> None:
        reach = float(np.clip(standard.abs().to_numpy().max(), 0.5, 3))
        cells = axes.imshow(standard, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto")
        axes.set_xticks(range(standard.shape[1]), standard.columns)
        axes.set_yticks(range(len(standard)), [shortened(name, 28) for name in standard.index], size=8)
        axes.set(xlabel="Cluster")
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        axes.figure.colorbar(cells)

    caption = "How many standard deviations each centre lies from the column's mean."
    return plot(draw, caption, height=1.6 + 0.15 * len(standard))


def _covariances(result: Clustering) -> list[Block]:
    mixture, columns = result.mixture, result.data.preparation.columns
    if mixture is None or len(columns) > _MOST_MATRIX_COLUMNS:
        return []
    rows = [
        {"cluster": number, "covariance with": name}
        | dict(zip((f"{other} " for other in columns), row, strict=True))
        for number, matrix in enumerate(mixture.matrices.tolist(), 1)
        for name, row in zip(columns, matrix, strict=True)
    ]
    return [Table(rows, "Covariances in the input's units.")]
