"""Intraclass correlation of single readings, for absolute agreement (Shrout and Fleiss, 1979)."""

import numpy as np
from scipy.special import fdtri

from voxlearn.algorithms.arrays import Floats

_UPPER = 0.975


def intraclass_correlation(ratings: Floats, *, same_readers: bool) -> tuple[float, float, float]:
    """The ICC of [subject, reading] and its 95% interval.

    It is ICC(2,1) if each column is one reader's, and ICC(1,1) if the columns are interchangeable.
    """
    n, k = ratings.shape
    if n < 3 or np.ptp(ratings) <= 1e-12 * np.abs(ratings).max():
        return np.nan, np.nan, np.nan
    ratings = (ratings - ratings.mean()) / ratings.std()
    between = k * ratings.mean(1).var(ddof=1)
    within = ratings.var(1, ddof=1).mean()
    if within < 1e-15:
        return 1.0, 1.0, 1.0
    if not same_readers:
        factors = np.array([1, 1 / fdtri(n - 1, n * (k - 1), _UPPER), fdtri(n * (k - 1), n - 1, _UPPER)])
        return tuple(((between * factors - within) / (between * factors + (k - 1) * within)).tolist())

    readers = n * ratings.mean(0).var(ddof=1)
    error = max(n * within - readers, 0) / (n - 1)
    rest = (k * readers + (k * n - k - n) * error) / n
    icc = (between - error) / (between + rest)
    # Satterthwaite's degrees of freedom for the mixture of the readers' and the error's mean squares.
    of_readers, of_error = k * icc * readers, (n * (1 + (k - 1) * icc) - k * icc) * error
    with np.errstate(all="ignore"):
        freedom = (k - 1) * (n - 1) * (of_readers + of_error) ** 2 / ((n - 1) * of_readers**2 + of_error**2)
        factors = np.array([1, 1 / fdtri(n - 1, freedom, _UPPER), fdtri(freedom, n - 1, _UPPER)])
        return tuple(((between * factors - error) / (between * factors + rest)).tolist())
