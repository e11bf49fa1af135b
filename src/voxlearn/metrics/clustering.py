"""How good a clustering is: by its own geometry, or against known classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.pairwise.cluster_sums import silhouettes, sums_of_squares
from voxlearn.algorithms.pairwise.distances import Space, space_of
from voxlearn.metrics.pairwise import float_rows
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.memory import require_memory
from voxlearn.runtime.messages import warn

NOISE = -1


@dataclass(frozen=True, eq=False)
class Variation:
    """Sums of squares for each cluster. Together they make up the total about the overall mean.

    Attributes
    ----------
    clusters, sizes
        Each cluster's label and number of samples.
    within, between
        Each cluster's part of the sums of squares within and between clusters.
    compactness, separation
        The totals of those two. Good clusters have a low compactness and a high separation.
    """

    clusters: NDArray[Any]
    sizes: NDArray[np.intp]
    within: NDArray[np.float64]  # squared distances from the members to their centroid
    between: NDArray[np.float64]  # size times the squared distance from the centroid to the overall mean

    @property
    def compactness(self) -> float:
        """The sum of squared errors: lower is tighter. NaN if all is noise."""
        return float(self.within.sum()) if len(self.sizes) else np.nan

    @property
    def separation(self) -> float:
        """The between-cluster sum of squares: higher is further apart. NaN if all is noise."""
        return float(self.between.sum()) if len(self.sizes) else np.nan


@dataclass(frozen=True, eq=False)
class MatchedConfusion:
    """A confusion matrix of classes against clusters, with the best one-to-one matching on the diagonal.

    Unmatched classes or clusters follow the matched ones, and noise comes last.

    Attributes
    ----------
    classes, clusters
        The labels of the rows and of the columns.
    counts
        The number of samples in each cell.
    matched
        How many of the first rows and columns are matched.
    accuracy
        The share of all samples that lie in the cluster matched to their class.
    """

    classes: NDArray[Any]
    clusters: NDArray[Any]
    counts: NDArray[np.intp]
    matched: int

    @property
    def accuracy(self) -> float:
        """The share of all samples that lie in their class's own cluster."""
        return float(self.counts.diagonal()[: self.matched].sum() / self.counts.sum())


def silhouette(X: ArrayLike, labels: ArrayLike, metric: str = "euclidean", *, noise: Any = None) -> float:
    """Compute the mean silhouette width of a clustering.

    Every label is a cluster, as in scikit-learn. Give `noise=-1` to leave DBSCAN's noise out. With fewer than
    two clusters the result is NaN, with a warning.

    Parameters
    ----------
    X
        A row for each sample and a column for each feature.
    labels
        The cluster of each sample.
    metric
        "euclidean", "manhattan", "cosine", or "precomputed" if `X` holds distances.
    noise
        The label of samples that belong to no cluster.

    Returns
    -------
    float
        From -1 to 1. Higher means tighter and better separated clusters.

    References
    ----------
    Rousseeuw, Silhouettes: a graphical aid to the interpretation and validation of cluster analysis, Journal
    of Computational and Applied Mathematics 20, 1987.

    Examples
    --------
    >>> silhouette([[0], [0], [5], [5]], ["a", "a", "b", "b"])
    1.0
    """
    widths = silhouette_samples(X, labels, metric, noise=noise)
    return float(np.nan if np.isnan(widths).all() else np.nanmean(widths))


def silhouette_samples(
    X: ArrayLike, labels: ArrayLike, metric: str = "euclidean", *, noise: Any = None
) -> NDArray[np.float64]:
    """Compute the silhouette width of each sample.

    The width is (b - a) / max(a, b), where a is the sample's mean distance to its own cluster and b that to
    the nearest other cluster. A sample alone in its cluster has 0, and noise has NaN.

    Parameters
    ----------
    X, labels, metric, noise
        As for `silhouette`.

    Returns
    -------
    ndarray
        One width for each sample, from -1 to 1.

    Examples
    --------
    >>> silhouette_samples([[0], [0], [5]], ["a", "a", "b"]).tolist()
    [1.0, 1.0, 0.0]
    """
    space, names, groups, kept = _clustered(X, labels, metric, noise)
    if not 1 < len(names) < len(groups):
        warn(
            "The silhouette is undefined: it needs at least 2 clusters, and fewer clusters than samples; "
            f"got {len(names)} for {len(groups)}."
        )
    widths = np.full(len(kept), np.nan)
    widths[kept] = silhouettes(space, groups)
    return widths


def variation(X: ArrayLike, labels: ArrayLike, metric: str = "euclidean", *, noise: Any = NOISE) -> Variation:
    """Compute the sums of squares within and between clusters. Noise is left out.

    With a metric other than the Euclidean one, a cluster's sum is that of its squared pairwise distances,
    divided by its size.

    Parameters
    ----------
    X, labels, metric, noise
        As for `silhouette`.

    Returns
    -------
    Variation
        Its `compactness` and `separation`, and each cluster's sums of squares.

    Examples
    --------
    >>> variation([[0], [2], [10], [12]], ["a", "a", "b", "b"]).within.round(6).tolist()
    [2.0, 2.0]
    """
    space, names, groups, _ = _clustered(X, labels, metric, noise)
    within, between = sums_of_squares(space, groups) if len(groups) else np.zeros((2, 0))
    return Variation(names, np.bincount(groups), within, between)


def matched_confusion(truth: ArrayLike, labels: ArrayLike, *, noise: Any = NOISE) -> MatchedConfusion:
    """Match clusters to classes one to one, so that the most samples agree. Noise is matched to no class.

    Parameters
    ----------
    truth
        The true class of each case.
    labels
        The cluster of each sample.
    noise
        The label of samples that belong to no cluster.

    Returns
    -------
    MatchedConfusion
        Its `counts` have the best matching on the diagonal.

    Examples
    --------
    >>> matched_confusion(["a", "a", "b", "b"], [1, 1, 0, 1]).counts.tolist()
    [[2, 0], [1, 1]]
    """
    from scipy.optimize import linear_sum_assignment

    classes, rows = _encoded(truth, "truth")
    clusters, columns = _encoded(labels, "labels", len(rows))
    require_memory(
        32 * len(classes) * len(clusters),
        purpose=f"Matching {len(classes):,} classes with {len(clusters):,} clusters",
        instead="Check that the truth is a column of classes, not of ids or measurements.",
    )
    counts = np.bincount(rows * len(clusters) + columns, minlength=len(classes) * len(clusters))
    counts = counts.reshape(len(classes), -1)
    is_noise = _is_noise(clusters, noise)
    real = np.flatnonzero(~is_noise)
    paired_rows, paired = linear_sum_assignment(counts[:, real], maximize=True)
    row_order = np.concatenate([paired_rows, np.setdiff1d(np.arange(len(classes)), paired_rows)])
    order = np.concatenate([real[paired], np.delete(real, paired), np.flatnonzero(is_noise)])
    counts = counts[np.ix_(row_order, order)]
    return MatchedConfusion(classes[row_order], clusters[order], counts, len(paired))


def clustering_accuracy(truth: ArrayLike, labels: ArrayLike, *, noise: Any = NOISE) -> float:
    """Compute the accuracy after matching clusters to classes one to one. Noise counts as wrong.

    Parameters
    ----------
    truth, labels, noise
        As for `matched_confusion`.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> clustering_accuracy(["a", "a", "b", "b"], [1, 1, 0, -1])
    0.75
    """
    return matched_confusion(truth, labels, noise=noise).accuracy


def adjusted_rand(truth: ArrayLike, labels: ArrayLike) -> float:
    """Compute the adjusted Rand index, which measures how well two groupings of the same samples agree.

    Every label counts as a group, including that of noise.

    Parameters
    ----------
    truth
        The true class of each case.
    labels
        The cluster of each sample.

    Returns
    -------
    float
        1 for equal groupings, and about 0 for unrelated ones.

    References
    ----------
    Hubert and Arabie, Comparing partitions, Journal of Classification 2, 1985.

    Examples
    --------
    >>> adjusted_rand(["a", "a", "b", "b"], [1, 1, 0, 0])
    1.0
    """
    _, rows = _encoded(truth, "truth")
    clusters, columns = _encoded(labels, "labels", len(rows))

    def pairs(groups: NDArray[np.intp]) -> int:  # a Python integer, so that products cannot overflow
        sizes = np.unique_counts(groups).counts
        return int((sizes * (sizes - 1) // 2).sum())

    both, in_truth, in_labels = pairs(rows * len(clusters) + columns), pairs(rows), pairs(columns)
    if both == in_truth == in_labels:
        return 1.0
    total = len(rows) * (len(rows) - 1) // 2
    chance = in_truth * in_labels
    return 2 * (both * total - chance) / ((in_truth + in_labels) * total - 2 * chance)


def _encoded(
    labels: ArrayLike, name: str, length: int | None = None
) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The sorted distinct labels, and each sample's place among them."""
    values = np.asarray(labels)
    if values.ndim != 1 or not len(values) or length not in (None, len(values)):
        wanted = "each sample" if length is None else f"each of {length:,} samples"
        raise InputError(f"{name} must hold one value for {wanted}; got shape {values.shape}.")
    try:
        names, codes = np.unique(values, return_inverse=True)
        if (names == names).all():
            return names, codes
    except TypeError:
        pass
    raise InputError(f"{name} has missing values, or mixes text with numbers. Leave those samples out.")


def _clustered(
    X: ArrayLike, labels: ArrayLike, metric: str, noise: Any
) -> tuple[Space, NDArray[Any], NDArray[np.intp], NDArray[np.bool_]]:
    """The samples that are not noise, the clusters' names, each one's cluster, and which rows they are."""
    space = space_of(float_rows(X), metric)
    names, codes = _encoded(labels, "labels", len(space))
    real = ~_is_noise(names, noise)
    kept = real[codes]
    groups = (np.cumsum(real) - 1)[codes[kept]]
    return space if real.all() else space[np.flatnonzero(kept)], names[real], groups, kept


def _is_noise(names: NDArray[Any], noise: Any) -> NDArray[np.bool_]:
    return names.astype(object) == noise
