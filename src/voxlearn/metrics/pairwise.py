"""Distances and similarities between rows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voxlearn.algorithms.pairwise.distances import all_distances, space_of, vectors_of
from voxlearn.runtime.errors import InputError


def pairwise_distances(
    X: ArrayLike, Y: ArrayLike | None = None, metric: str = "euclidean"
) -> NDArray[np.float64]:
    """Compute the distance from each row of X to each row of Y.

    Parameters
    ----------
    X
        A row for each sample and a column for each feature.
    Y
        Other samples with the same features. By default `X` itself.
    metric
        "euclidean", "manhattan" or "cosine".

    Returns
    -------
    ndarray
        Shaped (rows of X, rows of Y).

    Examples
    --------
    >>> pairwise_distances([[0, 0]], [[3, 4], [0, 0]])
    array([[5., 0.]])
    """
    rows = float_rows(X)
    if Y is None:
        return all_distances(space_of(rows, metric))
    if metric == "precomputed":
        raise InputError("Distances between X and Y need features, not a precomputed matrix.")
    others = float_rows(Y, "Y")
    if rows.shape[1] != others.shape[1]:
        raise InputError(f"X has {rows.shape[1]} columns and Y has {others.shape[1]}; they must match.")
    targets = vectors_of(others, metric)
    return all_distances(targets.alike(rows), targets)


def pairwise_similarities(
    X: ArrayLike, Y: ArrayLike | None = None, metric: str = "euclidean"
) -> NDArray[np.float64]:
    """Compute 1 / distance from each row of X to each row of Y. It is infinite between equal rows.

    Parameters
    ----------
    X, Y, metric
        As for `pairwise_distances`.

    Returns
    -------
    ndarray
        Shaped (rows of X, rows of Y).

    Examples
    --------
    >>> pairwise_similarities([[0, 0]], [[3, 4]])
    array([[0.2]])
    """
    distances = pairwise_distances(X, Y, metric)
    with np.errstate(divide="ignore"):
        return np.reciprocal(distances, out=distances)


def float_rows(values: ArrayLike, name: str = "X") -> NDArray[np.floating]:
    """`values` as a table of floats, or an error that says what is wrong with it."""
    try:
        rows = np.asarray(values)
        rows = rows if rows.dtype == np.float32 else rows.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a table of numbers: {error}.") from error
    if rows.ndim != 2 or not rows.size:
        raise InputError(
            f"{name} must have a row per sample and a column per feature; got shape {rows.shape}."
        )
    return rows
